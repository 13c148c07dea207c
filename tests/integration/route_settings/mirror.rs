//! Copies of requests go to another backend, and whatever it does leaves the originals alone.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::mpsc;

use crate::support::*;

fn mirrored(result: &str) -> String {
    format!(r#"splitway_mirrored_requests_total{{backend="shadow",result="{result}"}}"#)
}

async fn start(backend: &Backend, shadow: SocketAddr, percent: u32) -> Proxy {
    let mirror = format!("mirror = {{ to = 'shadow', percent = {percent} }}");
    Proxy::with_one_worker(&(backend_at("shadow", &[shadow]) + &backend.config() + &mirror)).await
}

/// Hands over each request as it arrives, unread and never answered.
async fn hanging() -> (Backend, mpsc::UnboundedReceiver<Request<Incoming>>) {
    let (sender, requests) = mpsc::unbounded_channel();
    let handler = move |request| {
        let _ = sender.send(request);
        std::future::pending()
    };
    (Backend::start("shadow", handler).await, requests)
}

#[tokio::test]
async fn a_mirror_gets_a_marked_copy_of_the_whole_request() {
    let (backend, (shadow, mut copies)) = (Backend::echo("v1").await, hanging().await);
    let proxy = start(&backend, shadow.address, 100).await;
    let (feed, streamed) = channel();
    feed.send("or");
    feed.send("der");
    drop(feed);
    for body in [full("order"), streamed] {
        let answer = proxy.send(post("/cart?a=b", body).host("shop.test").header("x-a", "b")).await;
        assert_eq!((answer.text(), answer.echoed("x-splitway-mirror")), ("order", None));

        let (head, body) = within("the copy", copies.recv()).await.unwrap().into_parts();
        assert_eq!(format!("{} {}", head.method, head.uri), "POST /cart?a=b");
        let headers = ["host", "x-a", "x-splitway-mirror"].map(|name| &head.headers[name]);
        assert_eq!(headers, ["shop.test", "b", "true"]);
        assert_eq!(within("its body", body.collect()).await.unwrap().to_bytes(), "order");
    }
}

#[tokio::test]
async fn a_mirror_gets_its_percentage_and_its_answers_count_for_nothing() {
    let backend = Backend::echo("v1").await;
    let shadow = Backend::start("shadow", |_| async {
        Response::builder().status(500).body(full("")).unwrap()
    })
    .await;
    let proxy = start(&backend, shadow.address, 25).await;
    assert_eq!(proxy.client().await.sample(600, |_| get("/")).await, ["v1"; 600]);
    until("the copies to be answered", async || {
        let answered = proxy.metrics().await.sum(&mirrored("answered"));
        // 150, within six standard deviations.
        answered == shadow.requests() as f64 && (86.0..=214.0).contains(&answered)
    })
    .await;
    proxy.metric_becomes("splitway_requests_total", 600.0).await;
    for series in [
        r#"splitway_mirror_responses_total{backend="shadow",code="500"}"#,
        r#"splitway_mirror_duration_seconds_count{backend="shadow"}"#,
    ] {
        let copies = async || proxy.metrics().await.sum(series);
        until(series, async || copies().await == shadow.requests() as f64).await;
    }
}

#[tokio::test]
async fn a_dead_mirror_fails_no_request() {
    let (backend, shadow) = (Backend::echo("v1").await, Port::closed());
    let proxy = start(&backend, shadow.address, 100).await;
    for _ in 0..10 {
        assert_eq!(proxy.send(post("/", full("order"))).await.text(), "order");
    }
    let metrics = proxy.metric_becomes(&mirrored("failed"), 10.0).await;
    assert_eq!(metrics.sum("splitway_proxy_errors_total"), 0.0);
    proxy.metric_becomes(r#"splitway_mirror_responses_total{code="502"}"#, 10.0).await;
}

#[tokio::test]
async fn a_hanging_mirror_holds_256_copies_and_no_request() {
    let (backend, (shadow, _copies)) = (Backend::echo("v1").await, hanging().await);
    let proxy = start(&backend, shadow.address, 100).await;
    assert_eq!(proxy.client().await.sample(300, |_| get("/")).await, ["v1"; 300]);
    proxy.metric_becomes(&mirrored("dropped"), 44.0).await;
    until("the other copies", async || shadow.requests() == 256).await;
}

#[tokio::test]
async fn a_mirror_that_falls_behind_an_upload_is_cut_off_and_later_copies_go_through() {
    let (backend, (shadow, mut copies)) = (Backend::echo("v1").await, hanging().await);
    let proxy = start(&backend, shadow.address, 100).await;
    let (feed, body) = channel();
    let part = Bytes::from(vec![b'x'; 1 << 20]);
    feed.send("first");
    let mut client = proxy.client().await;
    let mut echoed = client.open(post("/", body)).await.unwrap().into_body();
    assert_eq!(next_chunk(&mut echoed).await.unwrap(), "first");
    let copy = within("the copy", copies.recv()).await.unwrap();

    // More than the proxy's allowance and the kernel's buffers together.
    (0..32).for_each(|_| feed.send(part.clone()));
    drop(feed);
    assert_eq!(within("the echo", echoed.collect()).await.unwrap().to_bytes().len(), 32 << 20);
    assert!(within("the copy to end", copy.collect()).await.is_err());
    proxy.metric_becomes(&mirrored("dropped"), 1.0).await;

    proxy.send(post("/", full(part.clone()))).await;
    let copy = within("the next copy", copies.recv()).await.unwrap();
    assert!(within("its body", copy.collect()).await.unwrap().to_bytes() == part);
}

#[tokio::test]
async fn an_upload_that_is_given_up_does_not_reach_the_mirror_as_complete() {
    let (backend, (shadow, mut copies)) = (Backend::echo("v1").await, hanging().await);
    let proxy = start(&backend, shadow.address, 100).await;
    let (feed, body) = channel();
    feed.send("half");
    let mut client = proxy.client().await;
    let answer = client.open(post("/", body)).await.unwrap();
    let copy = within("the copy", copies.recv()).await.unwrap();
    drop((client, answer));
    assert!(within("the copy to end", copy.collect()).await.is_err());
}
