//! The size of a request's body.

use tokio::io::AsyncWriteExt;

use crate::support::*;

const LIMIT: &str = "[limits]\nbody_size = '1KiB'\n";

#[tokio::test]
async fn a_declared_excess_gets_413_before_it_is_sent_or_a_backend_is_asked() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + LIMIT)).await;
    for expect in ["", "expect: 100-continue\r\n"] {
        let head = format!("POST / HTTP/1.1\r\nhost: a\r\n{expect}content-length: 1025\r\n\r\n");
        assert_eq!(Wire::ask(proxy.address("http"), head).await.status(), 413);
    }
    assert_eq!(backend.connections_opened(), 0);
    proxy.counted_errors("body_too_large", 2).await;
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_still_gets_its_413() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + LIMIT)).await;
    let mut wire = Wire::connect(proxy.address("http")).await;
    wire.send(format!("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n", 8 << 20)).await;
    // Such a client reports a failed write and never looks for the answer (RFC 9112, section 9.6).
    within("the upload", wire.0.write_all(&vec![b'x'; 8 << 20])).await.unwrap();
    assert_eq!(wire.message().await.status(), 413);
}

#[tokio::test]
async fn a_streamed_excess_gets_413_and_never_reaches_the_backend_as_complete() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&(backend.config() + LIMIT)).await;
    for protocol in Protocol::ALL {
        let (feed, body) = channel();
        feed.send("x".repeat(1024));
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        let (answer, ()) = tokio::join!(client.send(post("/", body)), async {
            let mut server = backend.accept().await;
            let head = server.head().await;
            feed.send("x");
            drop(feed);
            assert!(server.body_of(head).await.is_none());
        });
        assert_eq!(answer.status, 413);
    }
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.sum("splitway_backend_failures_total"), 0.0);
}

#[tokio::test]
async fn a_body_of_exactly_the_limit_passes() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + LIMIT)).await;
    let (feed, streamed) = channel();
    feed.send(vec![0; 1024]);
    drop(feed);
    for body in [full(vec![0; 1024]), streamed] {
        assert_eq!(proxy.send(post("/", body)).await.body, vec![0; 1024]);
    }
}

#[tokio::test]
async fn a_routes_own_limit_beats_the_general_one() {
    let backend = Backend::echo("v1").await;
    let route = |name: &str, size: &str| {
        format!("[routes.{name}]\npath = '/{name}'\nbackend = 'v1'\nmax_body_size = {size}\n")
    };
    let routes = route("small", "10") + &route("large", "'2kB'") + &route("any", "'unlimited'");
    let proxy = Proxy::start(&(backend.config() + &routes + LIMIT)).await;
    let mut client = Client::plain(proxy.address("http"), Protocol::Http2).await;
    for (path, size, status) in
        [("/small", 11, 413), ("/large", 2000, 200), ("/large", 2001, 413), ("/any", 9999, 200)]
    {
        assert_eq!(client.send(post(path, full(vec![0; size]))).await.status, status, "{path}");
    }
}
