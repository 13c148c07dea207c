//! WebSocket, and other protocols that take a connection over.

use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::server::*;
use crate::support::*;

const ASKING: &str =
    "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: chat\r\n\r\n";
const AGREEING: &str =
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n";

async fn chat(stream: impl AsyncRead + AsyncWrite + Unpin) {
    let (mut socket, _) = tokio_tungstenite::client_async("ws://shop.test/", stream).await.unwrap();
    for frame in [Frame::text("hello"), Frame::binary(vec![7; 300_000])] {
        socket.send(frame.clone()).await.unwrap();
        assert!(socket.next().await.unwrap().unwrap() == frame);
    }
    socket.send(Frame::Ping("there?".into())).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Frame::Pong("there?".into()));
    socket.close(None).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Frame::Close(None));
}

#[tokio::test]
async fn a_websocket_library_talks_through_the_proxy_even_to_a_backend_set_to_http2() {
    let backend = RawBackend::scripted(|wire| async {
        let mut socket = tokio_tungstenite::accept_async(wire.0).await.unwrap();
        while let Some(Ok(frame)) = socket.next().await {
            if frame.is_text() || frame.is_binary() {
                socket.send(frame).await.unwrap();
            }
        }
    })
    .await;
    for back in Protocol::ALL {
        let dir = Dir::new();
        let certificate = Certificate::new(&["shop.test"]).write(&dir, "shop");
        let config = config(backend.address, back, &certificate);
        let proxy = Proxy::launch_in(dir).https().start(&config).await;
        within("a chat", chat(Wire::connect(proxy.address("http")).await.0)).await;
        let secure = handshake(proxy.address("https"), "shop.test", &["http/1.1"]).await;
        within("a chat over TLS", chat(secure)).await;
    }
}

#[tokio::test]
async fn a_tunnel_keeps_bytes_that_came_with_the_heads_and_closes_one_half_at_a_time() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let (mut client, mut server) = both_ends(&backend, &proxy, &format!("{ASKING}early")).await;
    let request = server.head().await;
    server.send(format!("{AGREEING}hello")).await;
    let answer = client.head().await;
    assert_eq!(answer.status(), 101);
    for head in [request, answer] {
        assert_eq!(head.header("upgrade"), Some("chat"));
        assert_eq!(head.header("connection").unwrap().to_lowercase(), "upgrade");
    }
    assert_eq!(client.take(5).await.unwrap(), "hello");
    proxy.metric_becomes("splitway_tunnels_open", 1.0).await;

    client.finish().await;
    assert_eq!(server.rest().await, "early");
    server.send("bye").await;
    drop(server);
    assert_eq!(client.rest().await, "bye");
    proxy.metric_becomes("splitway_tunnels_open", 0.0).await;
}

#[tokio::test]
async fn a_declined_upgrade_opens_no_tunnel() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let mut client = Wire::connect(proxy.address("http")).await;
    client.send(format!("{ASKING}GET / HTTP/1.1\r\nHost: a\r\nX-Real-IP: 192.0.2.1\r\n\r\n")).await;
    assert_eq!(client.message().await.echoed("upgrade"), Some("chat"));
    assert_eq!(client.message().await.echoed("x-real-ip"), Some("127.0.0.1"));
}

#[tokio::test]
async fn h2c_and_upgrades_from_http10_are_not_offered_to_the_backend() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    for request in [
        ASKING.replace("chat", "h2c"),
        ASKING.replace("chat", "chat, H2C"),
        ASKING.replace("chat", "chat\r\nUpgrade: h2c"),
        ASKING.replace("1.1", "1.0"),
    ] {
        let answer = Wire::ask(proxy.address("http"), &request).await;
        let offered = answer.all("x-echo-upgrade");
        let may_offer_chat = request.contains("1.1") && request.contains("chat");
        assert_eq!(answer.status(), 200);
        assert!(offered.is_empty() || may_offer_chat && offered == ["chat"], "{request}");
    }
}

#[tokio::test]
async fn a_switch_that_nobody_asked_for_is_a_502() {
    let backend = RawBackend::answering(AGREEING).await;
    let proxy = Proxy::start(&backend.config()).await;
    for front in Protocol::ALL {
        assert_eq!(client(&proxy, front).await.send(get("/")).await.status, 502);
    }
}

#[tokio::test]
async fn connect_is_not_allowed() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let request = format!("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n", backend.address);
    assert_eq!(Wire::ask(proxy.address("http"), request).await.status(), 405);
    assert_eq!(backend.connections_opened(), 0);
}
