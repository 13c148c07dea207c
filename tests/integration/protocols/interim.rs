//! `Expect: 100-continue`, and other answers below 200.

use super::server::*;
use crate::support::*;

const ASKING: &str =
    "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

#[tokio::test]
async fn the_body_follows_a_100_whether_or_not_the_backend_sends_one() {
    for approval in ["HTTP/1.1 100 Continue\r\n\r\n", ""] {
        let (backend, proxy) = by_hand(Protocol::Http1).await;
        let (mut client, mut server) = both_ends(&backend, &proxy, ASKING).await;
        let head = server.head().await;
        assert_eq!(head.header("expect"), Some("100-continue"));
        server.send(approval).await;
        assert_eq!(client.head().await.status(), 100);
        client.send("hello").await;
        assert_eq!(server.body_of(head).await.unwrap().body, "hello");
        server.send(OK).await;
        assert_eq!(client.message().await.body, "ok");
    }
}

#[tokio::test]
async fn a_refusal_comes_instead_of_the_100() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let (mut client, mut server) = both_ends(&backend, &proxy, ASKING).await;
    server.head().await;
    server.send("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").await;
    assert_eq!(client.head().await.status(), 401);
    // The backend still expects a body, so the connection is of no further use.
    assert_eq!(server.rest().await, "");
}

#[tokio::test]
async fn a_client_gets_its_100_when_the_backend_speaks_http2() {
    let (_backend, proxy) = proxied(Protocol::Http2, report).await;
    let mut client = Wire::connect(proxy.address("http")).await;
    client.send(ASKING).await;
    assert_eq!(client.head().await.status(), 100);
    client.send("hello").await;
    assert_eq!(client.message().await.body, "hello");
}

#[tokio::test]
async fn a_client_that_does_not_wait_for_the_100_is_served() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, report).await;
        let call = post("/", full("hello")).header("expect", "100-continue");
        assert_eq!(client(&proxy, front).await.send(call).await.text(), "hello");
    }
}

/// RFC 9110, section 15.2.
#[tokio::test]
async fn a_client_of_http10_gets_no_100() {
    let (_backend, proxy) = proxied(Protocol::Http1, report).await;
    let answer = Wire::ask(proxy.address("http"), ASKING.replace("1.1", "1.0") + "hello").await;
    assert_eq!((answer.status(), &*answer.body), (200, "hello"));
}

#[tokio::test]
async fn other_interim_answers_are_dropped_with_their_headers() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let (mut client, mut server) =
        both_ends(&backend, &proxy, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    server.head().await;
    server
        .send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
        .await;
    server.send(OK).await;
    let answer = client.message().await;
    assert_eq!((answer.status(), answer.header("link"), &*answer.body), (200, None, "ok"));
}
