//! A variant with no usable endpoint gives its share to the others.

use crate::support::*;

const FAILOVERS: &str = r#"splitway_failovers_total{route="shop",variant="down"}"#;

/// The route `shop`, where `v1` and `v2` work and the variant `down` is at `port`.
fn config(backends: &Pair, port: &Port, route: &str) -> String {
    let down = backend_at("down", &[port.address]);
    format!("{}{down}[routes.shop]\n{route}\n", backends.toml())
}

#[tokio::test]
async fn a_dead_variants_share_goes_to_the_others_by_their_weights() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let route = "split = { v1 = 3, v2 = 1, down = 96 }\nsticky = 'none'";
    let proxy = Proxy::start(&config(&backends, &port, route)).await;
    let answers = proxy.client().await.sample(600, |_| post("/", full("order"))).await;
    assert_share(&answers, "v1", 0.75);
}

#[tokio::test]
async fn each_request_that_fails_over_is_counted_and_told_its_real_variant() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let route = "split = { v1 = 1e-9, v2 = 0, down = 1e9 }";
    let proxy = Proxy::start(&config(&backends, &port, route)).await;
    for _ in 0..10 {
        let answer = proxy.send(post("/", full("order"))).await;
        assert_eq!((answer.backend(), answer.text()), ("v1", "order"));
        assert_eq!(answer.echoed("x-splitway-variant"), Some("v1"));
    }
    proxy.metric_becomes(FAILOVERS, 10.0).await;
    proxy.metric_becomes(r#"splitway_requests_total{variant="v1",code="200"}"#, 10.0).await;
}

#[tokio::test]
async fn only_the_dead_variants_users_move_and_they_come_back() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let third = port.echo("down").await;
    let route = "split = { v1 = 1, v2 = 1, down = 1 }\nsticky = 'header:x-user'";
    let proxy = Proxy::start(&config(&backends, &port, route)).await;
    let mut client = proxy.client().await;
    let mut users = async || client.sample(60, |i| get("/").header("x-user", &i.to_string())).await;
    let before = users().await;
    assert!(count(&before, "down") > 0);

    drop(third);
    until_refused(port.address).await;
    let during = users().await;
    for (before, during) in before.iter().zip(&during) {
        assert_eq!(before == during, before != "down", "{before} became {during}");
    }
    assert_eq!(users().await, during);

    let _third = port.echo("down").await;
    until("the users to come back", async || users().await == before).await;
}

#[tokio::test]
async fn a_variant_of_weight_zero_never_takes_over() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let proxy = Proxy::start(&config(&backends, &port, "split = { v1 = 0, down = 1 }")).await;
    for _ in 0..3 {
        assert_eq!(proxy.send(get("/")).await.status, 502);
    }
    assert_eq!(backends.v1.requests(), 0);
}

#[tokio::test]
async fn an_override_never_fails_over() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let route = "split = { v1 = 1, down = 1 }\noverrides = [{ header = 'x-beta', to = 'down' }]";
    let proxy = Proxy::start(&config(&backends, &port, route)).await;
    for _ in 0..3 {
        assert_eq!(proxy.send(get("/").header("x-beta", "1")).await.status, 502);
    }
    assert_eq!(backends.v1.requests(), 0);
}

#[tokio::test]
async fn without_failover_a_dead_variant_answers_503() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let route = "split = { v1 = 1e-9, down = 1e9 }\nfailover = false";
    let proxy = Proxy::start(&config(&backends, &port, route)).await;
    for _ in 0..3 {
        assert_eq!(proxy.send(get("/")).await.status, 503);
    }
    assert_eq!(backends.v1.requests(), 0);
    assert_eq!(proxy.metrics().await.sum(FAILOVERS), 0.0);
}

#[tokio::test]
async fn a_variant_with_one_endpoint_left_keeps_its_requests() {
    let (backends, port) = (Pair::start().await, Port::closed());
    let half = backend_at("half", &[port.address, backends.v2.address]);
    let route = "[routes.shop]\nsplit = { v1 = 1e-9, half = 1e9 }";
    let proxy = Proxy::start(&(backends.toml() + &half + route)).await;
    assert_eq!(proxy.client().await.sample(30, |_| get("/")).await, ["v2"; 30]);
    assert_eq!(proxy.metrics().await.sum("splitway_failovers_total"), 0.0);
}
