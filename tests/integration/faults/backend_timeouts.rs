//! No backend can hold a request for ever by doing nothing.

use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;

use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";

#[tokio::test]
async fn a_connect_that_hangs_gets_504() {
    let hole = BlackHole::new().await;
    let proxy = Proxy::start(&(shop_at(&[hole.address]) + "timeouts.connect = '100ms'")).await;
    assert_eq!(proxy.send(get("/")).await.status, 504);
    proxy.counted_errors("connect_timeout", 1).await;
}

#[tokio::test]
async fn a_tls_handshake_that_hangs_gets_504() {
    let (silent, dir) = (RawBackend::start().await, Dir::new());
    dir.write("ca.crt", &Certificate::authority_pem());
    let rest = "tls.ca = 'ca.crt'\n[routes.shop]\nbackend = 'v1'\ntimeouts.connect = '100ms'";
    let proxy = Proxy::launch_in(dir).start(&(silent.toml("v1") + rest)).await;
    assert_eq!(proxy.send(get("/")).await.status, 504);
    proxy.counted_errors("connect_timeout", 1).await;
}

#[tokio::test]
async fn a_late_answer_gets_504_and_is_not_asked_for_again() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&(backend.config() + "[timeouts]\nresponse = '100ms'")).await;
    assert_eq!(proxy.send(get("/")).await.status, 504);
    assert!(backend.accept().await.rest().await.starts_with("GET / "));
    assert_eq!(proxy.metrics().await.sum("splitway_backend_retries_total"), 0.0);
}

#[tokio::test]
async fn an_http2_backend_that_says_nothing_gets_504() {
    let silent = RawBackend::start().await;
    let rest = "protocol = 'http2'\n[routes.shop]\nbackend = 'v1'\n\
                timeouts = { connect = '100ms', response = '100ms' }";
    let proxy = Proxy::start(&(silent.toml("v1") + rest)).await;
    assert_eq!(proxy.send(get("/")).await.status, 504);
}

#[tokio::test]
async fn a_routes_own_timeout_beats_the_general_one() {
    let (backend, gate) = Backend::gated("v1").await;
    let patient = "[routes.slow]\npath = '/slow'\nbackend = 'v1'\ntimeouts.response = '1h'\n";
    let proxy =
        Proxy::start(&(backend.config() + patient + "[timeouts]\nresponse = '200ms'")).await;
    let (slow, ()) = tokio::join!(proxy.send(get("/slow")), async {
        until("the patient request", async || backend.requests() == 1).await;
        assert_eq!(proxy.send(get("/")).await.status, 504);
        gate.open();
    });
    assert_eq!(slow.status, 200);
}

#[tokio::test]
async fn an_answer_that_stops_flowing_is_cut_short() {
    for (timeout, start) in [
        ("stall", "HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nhalf"),
        ("stream_idle", "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n"),
    ] {
        let backend = RawBackend::start().await;
        let proxy =
            Proxy::start(&format!("{}timeouts.{timeout} = '200ms'", backend.config())).await;
        let mut client = Wire::connect(proxy.address("http")).await;
        client.send(GET).await;
        let mut server = backend.accept().await;
        server.head().await;
        server.send(start).await;
        let head = client.head().await;
        assert_eq!(head.status(), 200);
        assert!(client.body_of(head).await.is_none());
        server.rest().await;
        proxy.counted_errors("backend_stalled", 1).await;
    }
}

#[tokio::test]
async fn the_total_time_ends_a_late_answer_and_one_that_keeps_flowing() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&(backend.config() + "timeouts.total = '500ms'")).await;
    assert_eq!(proxy.send(get("/")).await.status, 504);
    backend.accept().await.rest().await;

    let endless = RawBackend::scripted(async |mut wire: Wire| {
        wire.head().await;
        let mut next = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
        while wire.0.write_all(next.as_bytes()).await.is_ok() {
            next = "4\r\nmore\r\n";
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
    proxy.edit(&(endless.config() + "timeouts.total = '500ms'")).await;
    let start = Instant::now();
    let answer = proxy.client().await.open(get("/")).await.unwrap();
    assert_eq!(answer.status(), 200);
    assert!(within("the answer's end", answer.into_body().collect()).await.is_err());
    assert!(start.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
async fn a_backend_that_stops_reading_an_upload_gets_the_blame() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&(backend.config() + "timeouts.stall = '500ms'")).await;
    let mut client = Client::plain(proxy.address("http"), Protocol::Http2).await;
    assert_eq!(client.send(post("/", full(vec![0; 64 << 20]))).await.status, 504);
    proxy.counted_errors("backend_stalled", 1).await;
}

#[tokio::test]
async fn a_silent_tunnel_is_closed_on_both_sides() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&(backend.config() + "timeouts.stream_idle = '200ms'")).await;
    let (mut client, mut server) = super::tunnel(&proxy, &backend).await;
    assert_eq!([client.rest().await, server.rest().await], ["", ""]);
    proxy.metric_becomes("splitway_tunnels_open", 0.0).await;
}
