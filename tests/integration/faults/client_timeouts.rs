//! No client can hold a connection or a request for ever by doing nothing.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::*;

/// Every timeout but the given ones outlasts the test, so only those can end a wait.
async fn start(backend: &Backend, short: &[&str], more: &str) -> Proxy {
    let dir = Dir::new();
    let mut config =
        Certificate::new(&["shop.test"]).write(&dir, "shop") + &backend.config() + more;
    config += "\n[timeouts]\n";
    for name in ["handshake", "request_header", "client_idle", "stall"] {
        config += &format!("{name} = '{}'\n", if short.contains(&name) { "500ms" } else { "1h" });
    }
    Proxy::launch_in(dir).https().start(&config).await
}

#[tokio::test]
async fn an_unfinished_tls_handshake_is_closed() {
    let proxy = start(&Backend::echo("v1").await, &["handshake"], "").await;
    let mut silent = Wire::connect(proxy.address("https")).await;
    let mut partial = Wire::connect(proxy.address("https")).await;
    partial.send([0x16, 3, 1, 2, 0, 1]).await;
    silent.rest().await;
    partial.rest().await;
    // A client that never spoke is a port check, and no failure.
    proxy.metric_becomes("splitway_handshake_failures_total", 1.0).await;
}

#[tokio::test]
async fn an_unfinished_proxy_header_is_closed() {
    let trust = "[trust]\nproxies = ['127.0.0.1']\nproxy_protocol = true";
    let proxy = start(&Backend::echo("v1").await, &["handshake", "request_header"], trust).await;
    let mut wire = Wire::connect(proxy.address("http")).await;
    wire.send("PROXY TCP4 192.0.").await;
    assert_eq!(wire.rest().await, "");
}

#[tokio::test]
async fn a_connection_that_never_gets_to_a_request_is_closed() {
    let proxy = start(&Backend::echo("v1").await, &["handshake", "request_header"], "").await;
    let mut wires = Vec::new();
    for opening in [0, 10, 24].map(|length| &HTTP2_OPENING[..length]) {
        let mut wire = Wire::connect(proxy.address("http")).await;
        wire.send(opening).await;
        wires.push(wire);
    }
    for wire in &mut wires {
        wire.rest().await;
    }
}

#[tokio::test]
async fn a_trickled_head_gets_408_first_or_later_on_a_connection() {
    let backend = Backend::echo("v1").await;
    let proxy = start(&backend, &["request_header"], "").await;
    for earlier in [false, true] {
        let mut wire = Wire::connect(proxy.address("http")).await;
        if earlier {
            wire.send("GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
            assert_eq!(wire.message().await.status(), 200);
        }
        wire.send("GET / HTTP/1.1\r\nhost: a\r\nx-slow: ").await;
        until("an answer", async || {
            wire.send("a").await;
            timeout(Duration::from_millis(20), wire.0.fill_buf()).await.is_ok()
        })
        .await;
        assert_eq!(wire.message().await.status(), 408);
        assert_eq!(wire.rest().await, "");
    }
    proxy.counted_errors("header_timeout", 2).await;
}

#[tokio::test]
async fn an_idle_connection_outlives_the_header_timeout() {
    let backend = Backend::echo("v1").await;
    let proxy = start(&backend, &["request_header", "stall"], "").await;
    let mut clients = Vec::new();
    for protocol in Protocol::ALL {
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        client.send(get("/")).await;
        clients.push(client);
    }
    throughout(Duration::from_secs(1), async || {
        assert_eq!(proxy.metrics().await.sum("splitway_connections_open"), 2.0);
    })
    .await;
    for client in &mut clients {
        assert_eq!(client.send(get("/")).await.status, 200);
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_even_if_it_ignores_goaway() {
    let backend = Backend::echo("v1").await;
    // The last HTTP/2 answer gets `stall` to be taken.
    let proxy = start(&backend, &["client_idle", "stall"], "").await;
    let mut http2 = Wire::connect(proxy.address("http")).await;
    http2.send([HTTP2_OPENING, &http2_get(1)].concat()).await;
    let mut http1 = Wire::connect(proxy.address("http")).await;
    http1.send("GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    assert_eq!(http1.message().await.status(), 200);
    assert_eq!(http1.rest().await, "");
    http2.rest().await;
    assert_eq!(backend.requests(), 2);
}

#[tokio::test]
async fn a_stalled_upload_gets_408_and_frees_the_backend() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&(backend.config() + "timeouts.stall = '300ms'")).await;
    for protocol in Protocol::ALL {
        let (feed, body) = channel();
        feed.send("half");
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        let answer = client.send(post("/", body).header("content-length", "8")).await;
        assert_eq!(answer.status, 408);
        assert!(backend.accept().await.try_message().await.is_none());
    }
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.sum("splitway_backend_failures_total"), 0.0);
    proxy.counted_errors("client_stalled", 2).await;
}

/// Answers with more than the kernel's buffers can hold.
async fn flooding() -> Backend {
    let data = Bytes::from(vec![0; 64 << 20]);
    Backend::start("v1", move |_| std::future::ready(Response::new(full(data.clone())))).await
}

#[tokio::test]
async fn a_client_that_stops_reading_frees_the_backend() {
    let backend = flooding().await;
    let proxy = start(&backend, &["stall"], "").await;
    let mut wire = Wire::connect(proxy.address("http")).await;
    wire.send("GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    until("the backend to be let go", async || backend.connections_closed() == 1).await;
    proxy.metric_becomes("splitway_connections_open", 0.0).await;
}

#[tokio::test]
async fn an_http2_client_that_keeps_its_window_shut_frees_the_backend() {
    let backend = flooding().await;
    let proxy = start(&backend, &["stall"], "").await;
    let socket = TcpStream::connect(proxy.address("http")).await.unwrap();
    let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let _unread = client.send_request(Request::get("http://a/").body(()).unwrap(), true).unwrap();
    until("the backend to be let go", async || backend.connections_closed() == 1).await;
    proxy.metric_becomes("splitway_requests_in_flight", 0.0).await;
}
