//! Filters as Flagger writes them, and beside a route's annotations.

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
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

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn each_mirror_gets_the_whole_body_and_has_its_statuses_counted() {
    let site = Site::start(1, &["v1"]).await;
    let answering = |status: u16| {
        move |request: Request<Incoming>| async move {
            let is_whole = request.collect().await.is_ok_and(|body| body.to_bytes() == "order");
            Response::builder().status(if is_whole { status } else { 400 }).body(full("")).unwrap()
        }
    };
    let _good = site.service_with("good", answering(201)).await;
    let _bad = site.service_with("bad", answering(500)).await;
    let never = site.service("never", 1).await;
    site.service_of("empty", &[]).await;
    let mirror = |name, percent| {
        let to = json!({"backendRef": {"name": name, "port": 80}, "percent": percent});
        json!({"type": "RequestMirror", "requestMirror": to})
    };
    let shares = [("empty", 100), ("good", 100), ("missing", 100), ("never", 0), ("bad", 100)];
    site.apply_json(filtered("shop", &shares.map(|(name, percent)| mirror(name, percent)))).await;
    let (door, replica) = (site.doors[0], &site.fleet.replicas[0]);
    replica.metric_becomes(r#"splitway_backend_endpoints{state="usable"}"#, 4.0).await;

    for _ in 0..10 {
        assert_eq!(door.send(post("/", full("order")).host(HOST)).await.text(), "order");
    }
    for (name, code) in [("good", 201), ("bad", 500), ("empty", 503)] {
        let labels = format!(r#"backend="{}/{name}:80",code="{code}""#, site.name);
        replica.metric_becomes(&format!("splitway_mirror_responses_total{{{labels}}}"), 10.0).await;
    }
    assert_eq!(never[0].requests(), 0);
}
