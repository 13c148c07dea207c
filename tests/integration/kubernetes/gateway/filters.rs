//! Filters as Flagger writes them, and beside a route's annotations.

use http::Method;
use serde_json::{Value, json};

use super::site::*;
use crate::support::*;

const APP: &str = "https://eu.app.shop.test";

fn filtered(name: &str, filters: &[Value]) -> Value {
    let rule = json!({"filters": filters, "backendRefs": [backend("v1", 1)]});
    route(name, &[]).with("spec/rules", json!([rule]))
}

fn cors(settings: Value) -> Value {
    json!({"type": "CORS", "cors": settings})
}

fn options(host: &str, origin: &str) -> Call {
    Call::new(Method::OPTIONS, "/", full("")).host(host).header("origin", origin)
}

fn preflight(host: &str, origin: &str) -> Call {
    options(host, origin)
        .header("access-control-request-method", "PUT")
        .header("access-control-request-headers", "x-cart")
}

fn grants(answer: &Answer) -> [Option<&str>; 5] {
    ["allow-origin", "allow-credentials", "allow-methods", "allow-headers", "expose-headers"]
        .map(|name| answer.header(&format!("access-control-{name}")))
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_cors_filter_answers_preflights_and_leaves_the_routes_guards_in_force() {
    let site = Site::start(1, &["v1"]).await;
    let listed = cors(json!({"allowOrigins": ["https://*.shop.test"], "allowMethods": ["GET"]}));
    let open = cors(json!({
        "allowOrigins": ["*"], "allowMethods": ["*"], "allowHeaders": ["*"],
        "exposeHeaders": ["*"], "allowCredentials": true,
    }));
    let on_backend = json!([{"backendRefs": [backend("v1", 1).with("filters", json!([open]))]}]);
    site.apply_json(route("backend", &[]).with("spec/rules", on_backend)).await;
    site.apply_json(filtered("open", std::slice::from_ref(&open))).await;
    site.apply_json(filtered("staff", &[open]).setting("allow", "192.0.2.1")).await;
    site.apply_json(filtered("shop", &[listed]).setting("cors", "{origins: '*'}")).await;
    let door = site.doors[0];
    for (host, outcome) in
        [("backend.test", "500"), ("open.test", "v1"), ("staff.test", "403"), (HOST, "v1")]
    {
        door.leads_to(host, outcome).await;
    }

    let answer = door.send(preflight(HOST, APP)).await;
    assert_eq!((answer.status, grants(&answer)), (204, [Some(APP), None, Some("GET"), None, None]));
    assert_eq!(answer.header("access-control-max-age"), Some("5"));
    let answer = door.send(preflight(HOST, "https://other.test")).await;
    assert_eq!((answer.status, grants(&answer)), (204, [None; 5]));
    let answer = door.send(options(HOST, APP)).await;
    assert_eq!((answer.backend(), grants(&answer)[0]), ("v1", Some(APP)));

    let answer = door.send(preflight("open.test", APP)).await;
    assert_eq!(grants(&answer), [Some(APP), Some("true"), Some("PUT"), Some("x-cart"), None]);
    assert_eq!(answer.header("vary"), Some("Origin"));
}
