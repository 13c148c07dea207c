//! Requests and answers cross the proxy whole, in every protocol.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{Method, Response, Version};
use tokio::sync::Barrier;

use crate::support::*;

/// A proxy in front of `backend`, and a client for each protocol, plain and over TLS.
async fn every_way(backend: &Backend) -> (Proxy, Vec<Client>) {
    let dir = Dir::new();
    let config = Certificate::new(&["shop.test"]).write(&dir, "shop") + &backend.config();
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    let mut clients = Vec::new();
    for protocol in Protocol::ALL {
        clients.push(Client::plain(proxy.address("http"), protocol).await);
        clients.push(Client::tls(proxy.address("https"), "shop.test", protocol).await);
    }
    (proxy, clients)
}

#[tokio::test]
async fn a_request_reaches_the_backend_as_it_was_sent() {
    let backend = Backend::echo("v1").await;
    let (_proxy, clients) = every_way(&backend).await;
    let mut versions = Vec::new();
    for mut client in clients {
        let call = Call::new(Method::PUT, "/a%20b/c?d=e&f=%2F", full("payload"));
        let answer = client.send(call.host("shop.test").header("x-own", "kept")).await;
        assert_eq!(answer.echoed("method"), Some("PUT"));
        assert_eq!(answer.echoed("target"), Some("/a%20b/c?d=e&f=%2F"));
        assert_eq!(answer.echoed("host"), Some("shop.test"));
        assert_eq!(answer.echoed("x-own"), Some("kept"));
        assert_eq!(answer.text(), "payload");
        versions.push(answer.version);
    }
    assert_eq!(versions, [Version::HTTP_11, Version::HTTP_11, Version::HTTP_2, Version::HTTP_2]);
}

#[tokio::test]
async fn an_answer_reaches_the_client_as_it_was_sent() {
    let backend = Backend::start("v1", |_| async {
        let head = Response::builder().status(418).header("x-twice", "a").header("x-twice", "b");
        head.body(full("teapot")).unwrap()
    })
    .await;
    let (_proxy, clients) = every_way(&backend).await;
    for mut client in clients {
        let answer = client.send(get("/")).await;
        assert_eq!((answer.status, answer.text()), (418, "teapot"));
        assert_eq!(answer.all("x-twice"), ["a", "b"]);

        let answer = client.send(Call::new(Method::HEAD, "/", full(""))).await;
        assert_eq!((answer.header("content-length"), answer.text()), (Some("6"), ""));
    }
}

#[tokio::test]
async fn bodies_stream_both_ways_at_once() {
    let backend = Backend::echo("v1").await;
    let (_proxy, clients) = every_way(&backend).await;
    for mut client in clients {
        // Each part is sent only when the last has come back, so any buffering would hang.
        let (feed, body) = channel();
        feed.send("a");
        let mut answer = client.open(post("/", body)).await.unwrap().into_body();
        assert_eq!(next_chunk(&mut answer).await.unwrap(), "a");
        for part in ["b", "c", "d"] {
            feed.send(part);
            assert_eq!(next_chunk(&mut answer).await.unwrap(), part);
        }
        drop(feed);
        assert_eq!(next_chunk(&mut answer).await, None);
    }
}

#[tokio::test]
async fn a_body_larger_than_any_buffer_arrives_intact() {
    let backend = Backend::echo("v1").await;
    let (_proxy, clients) = every_way(&backend).await;
    let data: Bytes = (0..2u32 << 20).flat_map(u32::to_le_bytes).collect();
    for mut client in clients {
        let answer = client.send(post("/", full(data.clone()))).await;
        assert!(answer.body == data, "{} of {} bytes came back", answer.body.len(), data.len());
    }
}

#[tokio::test]
async fn streams_of_one_http2_connection_are_served_side_by_side() {
    const STREAMS: usize = 20;
    let all_arrived = Arc::new(Barrier::new(STREAMS));
    let backend = Backend::start("v1", move |request| {
        let all_arrived = all_arrived.clone();
        async move {
            all_arrived.wait().await;
            echo(request).await
        }
    })
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    let client = &Client::plain(proxy.address("http"), Protocol::Http2).await;
    join_all((0..STREAMS).map(|index| async move {
        let answer = client.share().send(post("/", full(index.to_string()))).await;
        assert_eq!(answer.text(), index.to_string());
    }))
    .await;
}

#[tokio::test]
async fn an_interrupt_ends_the_proxy_cleanly_despite_an_idle_client() {
    let backend = Backend::echo("v1").await;
    let (mut proxy, mut clients) = every_way(&backend).await;
    for client in &mut clients {
        client.send(get("/")).await;
    }
    proxy.process.signal("INT").await;
    proxy.process.finish().await.success();
}
