//! Answers that come before the upload has ended.

use super::frames::{self, DATA, END_STREAM, NO_ERROR};
use super::server::*;
use crate::support::*;

const REFUSAL: &str = "HTTP/1.1 413 Content Too Large\r\nContent-Length: 2\r\n\r\nno";

#[tokio::test]
async fn an_early_answer_reaches_a_client_that_has_paused() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    for front in Protocol::ALL {
        let mut client = client(&proxy, front).await;
        let (feed, body) = channel();
        feed.send("hello");
        let (answer, _server) = tokio::join!(client.send(post("/", body)), async {
            let mut server = backend.accept().await;
            server.head().await;
            server.send(REFUSAL).await;
            server
        });
        assert_eq!((answer.status, answer.text()), (413, "no"));
    }
}

#[tokio::test]
async fn an_early_answer_survives_a_backend_that_closes_on_a_flowing_upload() {
    let backend = RawBackend::scripted(|mut wire| async move {
        wire.head().await;
        wire.send(REFUSAL).await;
    })
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    let size = 8 << 20;
    let answer = client(&proxy, Protocol::Http2).await.send(post("/", full(vec![0; size]))).await;
    assert_eq!((answer.status, answer.text()), (413, "no"));

    // Like many clients, this one reads nothing until it has written everything.
    let head = format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n");
    let answer = Wire::ask(proxy.address("http"), head + &"x".repeat(size)).await;
    assert_eq!((answer.status(), &*answer.body), (413, "no"));
}

#[tokio::test]
async fn an_upload_goes_on_after_the_head_of_its_answer() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let request = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhel";
    let (mut client, mut server) = both_ends(&backend, &proxy, request).await;
    let upload = server.head().await;
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n").await;
    let answer = client.head().await;
    client.send("lo").await;
    assert_eq!(server.body_of(upload).await.unwrap().body, "hello");
    server.send("ok").await;
    assert_eq!(client.body_of(answer).await.unwrap().body, "ok");
}

#[tokio::test]
async fn nothing_is_written_into_an_early_answer_that_waits_for_its_client() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let request = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhel";
    let body = "x".repeat(300 << 10);
    for next in ["GET / HTTP/1.1\r\nHost: a\r\n\r\n", "not a request\r\n\r\n"] {
        let (mut client, mut server) = both_ends(&backend, &proxy, request).await;
        let upload = server.head().await;
        let head =
            format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", body.len());
        server.send(format!("{head}\r\n\r\n{body}")).await;
        let answer = client.head().await;
        assert_eq!(answer.header("connection"), Some("close"));
        client.send(format!("lo{next}")).await;
        assert_eq!(server.body_of(upload).await.unwrap().body, "hello");
        assert!(client.body_of(answer).await.unwrap().body == body);
        assert_eq!(client.rest().await, "");
    }
}

/// RFC 9113, section 8.1: such an answer must not be discarded.
#[tokio::test]
async fn a_whole_answer_stands_when_a_backend_of_http2_then_resets_without_error() {
    for front in Protocol::ALL {
        let (backend, proxy) = by_hand(Protocol::Http2).await;
        let mut client = client(&proxy, front).await;
        let (feed, body) = channel();
        feed.send("hello");
        let (answer, _server) = tokio::join!(client.send(post("/", body)), async {
            let mut server = frames::accept(&backend).await;
            let (head, data) =
                (frames::head(&[(":status", "413")]), frames::frame(DATA, END_STREAM, b"no"));
            server.send([head, data, frames::reset(NO_ERROR)].concat()).await;
            server
        });
        assert_eq!((answer.status, answer.text()), (413, "no"), "{front:?}");
    }
}
