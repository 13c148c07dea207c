//! Endpoints that fail are left alone for a while, and then brought back.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use http::Response;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::support::*;

const EJECTIONS: &str = "splitway_backend_ejections_total";
const UNUSABLE: &str = r#"splitway_backend_endpoints{state="unusable"}"#;

#[tokio::test]
async fn an_endpoint_that_refuses_is_ejected_and_returns_once_it_listens() {
    let (port, steady) = (Port::closed(), Backend::echo("steady").await);
    let proxy = Proxy::start(&shop_at(&[port.address, steady.address])).await;
    let mut client = proxy.client().await;
    until("the endpoint to be ejected", async || {
        assert_eq!(client.send(get("/")).await.backend(), "steady");
        let metrics = proxy.metrics().await;
        metrics.sum(EJECTIONS) >= 1.0 && metrics.sum(UNUSABLE) == 1.0
    })
    .await;

    let _back = port.echo("back").await;
    until("it to serve again", async || client.send(get("/")).await.backend() == "back").await;
    proxy.metric_becomes(UNUSABLE, 0.0).await;
    assert_share(&client.sample(200, |_| get("/")).await, "back", 0.5);
}

#[tokio::test]
async fn an_endpoint_is_ejected_at_its_fifth_broken_exchange() {
    let listener = TcpListener::bind(Proxy::ANY_PORT).await.unwrap();
    let steady = Backend::echo("steady").await;
    let proxy = Proxy::start(&shop_at(&[listener.local_addr().unwrap(), steady.address])).await;
    let broken = Arc::new(AtomicUsize::new(0));
    let counter = broken.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let _ = socket.read(&mut [0; 4096]).await;
            counter.fetch_add(1, SeqCst);
        }
    });

    let mut client = proxy.client().await;
    until("the endpoint to be ejected", async || {
        assert_eq!(client.send(get("/")).await.backend(), "steady");
        proxy.metrics().await.sum(EJECTIONS) == 1.0
    })
    .await;
    assert_eq!(broken.load(SeqCst), 5);
}

#[tokio::test]
async fn an_endpoint_that_answers_with_errors_is_neither_ejected_nor_retried() {
    let failing = Backend::start("failing", |_| async {
        Response::builder().status(503).body(full("")).unwrap()
    })
    .await;
    let steady = Backend::echo("steady").await;
    let proxy = Proxy::start(&shop_at(&[failing.address, steady.address])).await;
    assert_share(&proxy.client().await.sample(200, |_| get("/")).await, "failing", 0.5);
    assert_eq!(failing.requests() + steady.requests(), 200);
    let metrics = proxy.metrics().await;
    assert_eq!([metrics.sum(EJECTIONS), metrics.sum("splitway_proxy_errors_total")], [0.0; 2]);
}

#[tokio::test]
async fn an_only_endpoint_is_tried_even_while_ejected() {
    let port = Port::closed();
    let proxy = Proxy::start(&shop_at(&[port.address])).await;
    for _ in 0..3 {
        assert_eq!(proxy.send(get("/")).await.status, 502);
    }
    let _back = port.echo("back").await;
    assert_eq!(proxy.send(get("/")).await.backend(), "back");
}

#[tokio::test]
async fn no_get_fails_when_one_of_two_endpoints_dies_under_load() {
    let port = Port::closed();
    let (doomed, steady) = (port.echo("doomed").await, Backend::echo("steady").await);
    let proxy = Proxy::start(&shop_at(&[port.address, steady.address])).await;
    let clients = (0..8).map(|_| async {
        let mut client = proxy.client().await;
        while proxy.metrics().await.sum(EJECTIONS) == 0.0 {
            client.sample(20, |_| get("/")).await;
        }
    });
    let kill = async move { until("load", async || doomed.requests() >= 50).await };
    within("the load", async { tokio::join!(futures_util::future::join_all(clients), kill) }).await;
}
