//! What the admin API says of expressions, redirects, guards and the fallback.

use serde_json::{Value, json};

use crate::support::*;

async fn explain(proxy: &Proxy, url: &str) -> Value {
    proxy.fetch("admin", &format!("/api/v1/explain?url={url}")).await.json()
}

#[tokio::test]
async fn what_stands_before_a_variant_is_told() {
    let backend = Backend::echo("v1").await;
    let keys = "path_type = 'regex'\npath = '/s?(.*)'\nrewrite.path = '/files/$1'\n\
                https_redirect = true\nroot_redirect = '/app'\n\
                allow = '192.0.2.0/24'\nclient_limits.connections = 1";
    let proxy = Proxy::start(&(backend.config() + keys)).await;
    let rule = &proxy.routes().await["routes"][0]["rules"][0];
    assert_eq!(rule["matches"], json!([{ "host": "*", "path": "/s?(.*)", "path_type": "regex" }]));
    assert_eq!(rule["redirects"], json!(["https_redirect", "root_redirect"]));
    assert_eq!(rule["guards"], json!(["allow", "client_limits"]));

    for (url, variant, start) in [
        (
            "https://a/x&ip=192.0.2.1",
            Some("v1"),
            "the route is guarded by `allow`, `client_limits`; no",
        ),
        (
            "https://a/x",
            Some("v1"),
            "the route is guarded by `allow`, `client_limits`, and the address",
        ),
        ("http://a/x", Some("v1"), "the route redirects to HTTPS"),
        ("http://a/.well-known/acme-challenge/x", Some("v1"), "the route is guarded"),
        ("https://a/x/..", None, "the route redirects `/`"),
        ("https://a/s../x", None, "the rewritten path \"/files/../x\""),
    ] {
        let answer = explain(&proxy, url).await;
        assert_eq!(answer["variant"].as_str(), variant, "{answer}");
        assert!(answer["reason"].as_str().unwrap().starts_with(start), "{answer}");
    }
}

#[tokio::test]
async fn the_fallback_serves_and_is_told_once_every_variant_is_down() {
    let (sorry, closed) = (Backend::echo("sorry").await, Port::closed());
    let config = ["v1", "v2"].map(|name| backend_at(name, &[closed.address])).concat()
        + &sorry.toml()
        + "[routes.shop]\nsplit = 'v1=1, v2=1'\nfallback = 'sorry'";
    let proxy = Proxy::start(&config).await;
    let answer = eventually("the fallback to be told", async || {
        assert_eq!(proxy.send(get("/")).await.backend(), "sorry");
        Some(explain(&proxy, "/").await).filter(|answer| answer["variant"] == "sorry")
    })
    .await;
    assert!(answer["reason"].as_str().unwrap().ends_with("so the fallback serves"), "{answer}");
}
