//! Each answer of the proxy's own says why in the logs and the metrics.

use serde_json::Value;

use crate::support::*;

const ACCESS: &str = "[log]\naccess = true\n";

async fn assert_explained(proxy: &Proxy, status: u16, reason: &str) {
    assert_eq!(proxy.send(get("/cart")).await.status, status, "{reason}");
    let event = proxy.logged("request failed").await;
    assert_eq!([&event["reason"], &event["route"], &event["variant"]], [reason, "shop", "v1"]);
    let line: Value =
        serde_json::from_str(&proxy.process.stdout.containing("/cart").await).unwrap();
    assert_eq!(line["reason"], reason);
    assert_eq!(line["status"], status);
    let labels = r#"route="shop",variant="v1""#;
    proxy
        .metric_becomes(&format!("splitway_proxy_errors_total{{{labels},reason={reason:?}}}"), 1.0)
        .await;
    proxy
        .metric_becomes(&format!(r#"splitway_requests_total{{{labels},code="{status}"}}"#), 1.0)
        .await;
}

#[tokio::test]
async fn a_502_names_its_cause_and_the_endpoint() {
    let port = Port::closed();
    let (mute, garbled) =
        (RawBackend::answering("").await, RawBackend::answering("hello\r\n\r\n").await);
    for (address, reason) in [
        (port.address, "connect_failed"),
        (mute.address, "connection_lost"),
        (garbled.address, "invalid_response"),
    ] {
        let proxy = Proxy::start(&(shop_at(&[address]) + ACCESS)).await;
        assert_explained(&proxy, 502, reason).await;
        assert_eq!(proxy.logged("request failed").await["endpoint"], address.to_string());
    }
}

#[tokio::test]
async fn a_503_names_its_cause() {
    let port = Port::closed();
    let rest = "health_check = {}\n[routes.shop]\nbackend = 'v1'\n";
    let proxy = Proxy::start(&(backend_at("v1", &[port.address]) + rest + ACCESS)).await;
    proxy.metric_becomes(r#"splitway_backend_endpoints{state="unusable"}"#, 1.0).await;
    assert_explained(&proxy, 503, "no_endpoint").await;
}

#[tokio::test]
async fn a_504_names_its_cause() {
    let silent = RawBackend::start().await;
    let config = shop_at(&[silent.address]) + "timeouts.response = '50ms'\n" + ACCESS;
    assert_explained(&Proxy::start(&config).await, 504, "response_timeout").await;
}

#[tokio::test]
async fn a_clients_mistake_is_counted_but_stays_out_of_the_log() {
    let port = Port::closed();
    let proxy = Proxy::start(&(shop_at(&[port.address]) + "path = '/shop'")).await;
    assert_eq!(proxy.send(get("/other")).await.status, 404);
    let selector = r#"splitway_proxy_errors_total{route="",variant="",reason="no_route"}"#;
    proxy.metric_becomes(selector, 1.0).await;
    proxy.send(get("/shop")).await;
    assert_eq!(proxy.logged("request failed").await["reason"], "connect_failed");
}
