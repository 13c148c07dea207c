//! A request is sent again only where that is safe, and only so often.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use http::{Method, Response};
use tokio::net::TcpListener;

use crate::support::*;

const RETRIES: &str = "splitway_backend_retries_total";
const DENIED: &str = "splitway_backend_retries_denied_total";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

/// Answers the first request of each connection with its body, and dies on reading the second.
async fn dying_on_reuse() -> RawBackend {
    RawBackend::scripted(|mut wire| async move {
        let Some(Message { body, .. }) = wire.try_message().await else { return };
        wire.send(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())).await;
        wire.try_message().await;
    })
    .await
}

#[tokio::test]
async fn a_post_that_never_left_goes_to_another_endpoint_with_its_whole_body() {
    let (port, hole) = (Port::closed(), BlackHole::new().await);
    for unreachable in [port.address, hole.address] {
        let backend = Backend::echo("v1").await;
        let config = shop_at(&[unreachable, backend.address]) + "timeouts.connect = '500ms'";
        let proxy = Proxy::start(&config).await;
        let body = "x".repeat(200_000);
        until("a retry", async || {
            assert!(proxy.send(post("/", full(body.clone()))).await.text() == body);
            proxy.metrics().await.sum(RETRIES) > 0.0
        })
        .await;
    }
}

#[tokio::test]
async fn a_post_whose_stream_is_refused_is_sent_again() {
    let listener = TcpListener::bind(Proxy::ANY_PORT).await.unwrap();
    let backend = backend_at("v1", &[listener.local_addr().unwrap()]);
    let proxy =
        Proxy::start(&(backend + "protocol = 'http2'\n[routes.shop]\nbackend = 'v1'")).await;
    let streams = Arc::new(AtomicUsize::new(0));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let streams = streams.clone();
            tokio::spawn(async move {
                let mut connection = h2::server::handshake(socket).await.unwrap();
                while let Some(Ok((request, mut reply))) = connection.accept().await {
                    if streams.fetch_add(1, SeqCst) == 0 {
                        reply.send_reset(h2::Reason::REFUSED_STREAM);
                        continue;
                    }
                    tokio::spawn(async move {
                        let data = request.into_body().data().await.unwrap().unwrap();
                        let mut body = reply.send_response(Response::new(()), false).unwrap();
                        body.send_data(data, true).unwrap();
                    });
                }
            });
        }
    });
    assert_eq!(proxy.send(post("/", full("order"))).await.text(), "order");
    proxy.metric_becomes(RETRIES, 1.0).await;
}

#[tokio::test]
async fn after_a_dead_connection_only_a_small_idempotent_request_is_sent_again() {
    let backend = dying_on_reuse().await;
    let proxy =
        Proxy::with_one_worker(&(backend.config() + "[timeouts]\nbackend_idle = '1h'")).await;
    let mut client = proxy.client().await;
    // Each answered request leaves a connection for the next to die on.
    client.send(get("/")).await;
    for (method, size) in [(Method::GET, 0), (Method::DELETE, 0), (Method::PUT, 64 << 10)] {
        let body = "x".repeat(size);
        let answer = client.send(Call::new(method.clone(), "/", full(body.clone()))).await;
        assert_eq!((answer.status, answer.body.len()), (200, size), "{method}");
    }
    for (method, size) in [(Method::POST, 0), (Method::PATCH, 5), (Method::PUT, (64 << 10) + 1)] {
        let answer = proxy.send(Call::new(method.clone(), "/", full("x".repeat(size)))).await;
        assert_eq!(answer.status, 502, "{method}");
        assert_eq!(client.send(get("/")).await.status, 200);
    }
    proxy.metric_becomes(RETRIES, 3.0).await;
    proxy.counted_errors("connection_lost", 3).await;
}

#[tokio::test]
async fn a_post_is_not_sent_on_a_pooled_connection_that_the_backend_has_closed() {
    let backend = RawBackend::start().await;
    let proxy =
        Proxy::with_one_worker(&(backend.config() + "[timeouts]\nbackend_idle = '1h'")).await;
    for _ in 0..3 {
        let (answer, mut server) = tokio::join!(proxy.send(post("/", full("order"))), async {
            let mut server = backend.accept().await;
            assert_eq!(server.message().await.body, "order");
            server.send(OK).await;
            server
        });
        assert_eq!(answer.status, 200);
        server.finish().await;
    }
}

#[tokio::test]
async fn a_request_that_was_sent_is_tried_three_times_and_stays_in_its_variant() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let mut broken = Vec::new();
    for _ in 0..4 {
        let attempts = attempts.clone();
        let script = move |mut wire: Wire| {
            let attempts = attempts.clone();
            async move {
                wire.head().await;
                attempts.fetch_add(1, SeqCst);
            }
        };
        broken.push(RawBackend::scripted(script).await);
    }
    let other = Backend::echo("v2").await;
    let addresses: Vec<_> = broken.iter().map(|backend| backend.address).collect();
    let route = "[routes.shop]\nsplit = { v1 = 1e9, v2 = 1e-9 }";
    let proxy = Proxy::start(&(backend_at("v1", &addresses) + &other.toml() + route)).await;
    assert_eq!(proxy.send(get("/")).await.status, 502);
    assert_eq!((attempts.load(SeqCst), other.requests()), (3, 0));
}

#[tokio::test]
async fn retries_stop_when_their_budget_is_spent() {
    const REQUESTS: usize = 600;
    let backend = dying_on_reuse().await;
    let proxy =
        Proxy::with_one_worker(&(backend.config() + "[timeouts]\nbackend_idle = '1h'")).await;
    let (mut client, mut failed) = (proxy.client().await, 0);
    for _ in 0..REQUESTS {
        failed += usize::from(client.send(get("/")).await.status == 502);
    }
    assert!(failed > 0);
    let retries = proxy.metric_becomes(DENIED, failed as f64).await.sum(RETRIES) as usize;
    let budget = 256 + REQUESTS / 5;
    assert!((budget - 5..=budget).contains(&retries), "{retries} retries");
}

#[tokio::test]
async fn a_dropped_idle_connection_beside_a_dead_endpoint_fails_no_request() {
    let backend = RawBackend::scripted(|mut wire| async move {
        wire.head().await;
        wire.send("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
        wire.try_head().await;
    })
    .await;
    // Nothing listens on the same port of another loopback address.
    let (alive, port) = (backend.address, backend.address.port());
    let config = format!(
        "backends.v1.endpoints = ['{alive}', '127.0.0.2:{port}']\nroutes.shop.backend = 'v1'"
    );
    let proxy = Proxy::start(&config).await;
    let mut client = proxy.client().await;
    for _ in 0..30 {
        assert_eq!(client.send(get("/")).await.status, 200);
    }
}
