//! When a connection to a backend may carry another request, and when a request may go again.

use super::server::*;
use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const POST: &str = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhello";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Both ends after one exchange. A client's connection stays with one worker, and so one pool.
async fn after(answer: &str) -> (RawBackend, Proxy, Wire, Wire) {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let (mut client, mut server) = both_ends(&backend, &proxy, GET).await;
    server.head().await;
    server.send(answer).await;
    assert_eq!(client.message().await.body, "ok");
    (backend, proxy, client, server)
}

#[tokio::test]
async fn an_idempotent_request_goes_again_when_a_kept_connection_dies_under_it() {
    let (backend, _proxy, mut client, mut server) = after(OK).await;
    client.send(POST.replace("POST", "PUT")).await;
    server.message().await;
    drop(server);
    let mut server = backend.accept().await;
    assert_eq!(server.message().await.body, "hello");
    server.send(OK).await;
    assert_eq!(client.message().await.body, "ok");
}

#[tokio::test]
async fn a_post_that_was_sent_never_goes_again() {
    let (_backend, _proxy, mut client, mut server) = after(OK).await;
    client.send(POST).await;
    server.message().await;
    drop(server);
    assert_eq!(client.message().await.status(), 502);
}

#[tokio::test]
async fn a_connection_that_is_closing_or_out_of_step_is_not_used_again() {
    for answer in [
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
        &format!("{OK}HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"),
    ] {
        let (backend, _proxy, mut client, mut old) = after(answer).await;
        client.send(POST).await;
        assert_eq!(old.rest().await, "", "{answer:?}");
        let mut server = backend.accept().await;
        server.message().await;
        server.send(OK).await;
        assert_eq!(client.message().await.body, "ok");
    }
}

#[tokio::test]
async fn a_client_that_leaves_ends_the_exchange_with_the_backend() {
    for begun in ["", "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhello"] {
        let (backend, proxy) = by_hand(Protocol::Http1).await;
        let (mut client, mut server) = both_ends(&backend, &proxy, GET).await;
        server.head().await;
        if !begun.is_empty() {
            server.send(begun).await;
            client.head().await;
        }
        drop(client);
        assert_eq!(server.rest().await, "");
        proxy.metric_becomes(r#"splitway_requests_total{route="shop"}"#, 1.0).await;
    }
}
