//! Each hop has its own version of HTTP, and its own framing.

use http::Method;

use super::server::*;
use crate::support::*;

fn name(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Http2 { "HTTP/2.0" } else { "HTTP/1.1" }
}

#[tokio::test]
async fn every_pairing_carries_bodies_of_known_and_unknown_length() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, report).await;
        let mut client = client(&proxy, front).await;
        let (feed, unknown) = channel();
        feed.send("hel");
        feed.send("lo");
        drop(feed);
        for (body, length) in [(full("hello"), Some("5")), (unknown, None)] {
            let answer = client.send(post("/a?b", body)).await;
            assert_eq!(answer.text(), "hello", "{front:?} to {back:?}");
            assert_eq!(answer.echoed("content-length"), length, "{front:?} to {back:?}");
            assert_eq!(answer.echoed("version"), Some(name(back)));
            assert_eq!(format!("{:?}", answer.version), name(front));
        }
    }
}

#[tokio::test]
async fn a_backend_of_http2_takes_and_gives_a_body_larger_than_any_window() {
    let data: bytes::Bytes = (0..3u32 << 19).flat_map(u32::to_le_bytes).collect();
    for front in Protocol::ALL {
        let (_backend, proxy) = proxied(Protocol::Http2, echo).await;
        let answer = client(&proxy, front).await.send(post("/", full(data.clone()))).await;
        assert!(answer.body == data, "{} of {} bytes came back", answer.body.len(), data.len());
    }
}

#[tokio::test]
async fn a_request_in_http10_goes_on_in_the_version_of_the_backend() {
    for back in Protocol::ALL {
        let (_backend, proxy) = proxied(back, report).await;
        // Both later versions need a host, even where the client named none.
        for host in ["Host: shop.test\r\n", ""] {
            let mut client = Wire::connect(proxy.address("http")).await;
            client.send(format!("POST / HTTP/1.0\r\n{host}Content-Length: 5\r\n\r\nhello")).await;
            let answer = client.message().await;
            assert_eq!((answer.status(), &*answer.body), (200, "hello"), "{back:?} {host:?}");
            assert_eq!(answer.echoed("version"), Some(name(back)));
            assert!(back == Protocol::Http2 || answer.echoed("host").is_some(), "{answer:?}");
            assert_eq!(client.rest().await, "");
        }
    }
}

#[tokio::test]
async fn a_client_of_http10_never_gets_chunks() {
    for back in Protocol::ALL {
        let (_backend, proxy) = proxied(back, |_| async {
            let (feed, body) = channel();
            feed.send("hello");
            http::Response::new(body)
        })
        .await;
        let request = "GET / HTTP/1.0\r\nHost: a\r\nConnection: keep-alive\r\n\r\n";
        let answer = Wire::ask(proxy.address("http"), request).await;
        assert_eq!((answer.header("transfer-encoding"), &*answer.body), (None, "hello"));
    }
}

#[tokio::test]
async fn a_client_of_http10_may_keep_its_connection() {
    let (_backend, proxy) = proxied(Protocol::Http1, report).await;
    let mut client = Wire::connect(proxy.address("http")).await;
    for _ in 0..2 {
        client.send("GET / HTTP/1.0\r\nHost: a\r\nConnection: keep-alive\r\n\r\n").await;
        assert_eq!(client.message().await.header("connection"), Some("keep-alive"));
    }
}

#[tokio::test]
async fn a_backend_of_http10_ends_its_answer_by_closing_and_the_client_stays_connected() {
    let backend = RawBackend::answering("HTTP/1.0 200 OK\r\n\r\nhello").await;
    let proxy = Proxy::start(&backend.config()).await;
    for front in Protocol::ALL {
        let mut client = client(&proxy, front).await;
        for _ in 0..2 {
            let answer = client.send(post("/", full("x"))).await;
            assert_eq!((answer.text(), &*format!("{:?}", answer.version)), ("hello", name(front)));
        }
    }
    assert_eq!(Wire::ask(proxy.address("http"), "GET / HTTP/1.0\r\n\r\n").await.body, "hello");
}

#[tokio::test]
async fn a_get_keeps_its_chunked_body() {
    for back in Protocol::ALL {
        let (_backend, proxy) = proxied(back, report).await;
        let request = "GET / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n\
                       3;name=value\r\nhel\r\n2\r\nlo\r\n0\r\n\r\n";
        assert_eq!(Wire::ask(proxy.address("http"), request).await.body, "hello", "{back:?}");

        let (feed, body) = channel();
        feed.send("hello");
        drop(feed);
        let call = Call::new(Method::GET, "/", body);
        assert_eq!(client(&proxy, Protocol::Http2).await.send(call).await.text(), "hello");
    }
}

#[tokio::test]
async fn a_request_without_a_body_gains_none() {
    let (_backend, proxy) = proxied(Protocol::Http1, report).await;
    for front in Protocol::ALL {
        let answer = client(&proxy, front).await.send(get("/")).await;
        assert_eq!(answer.echoed("transfer-encoding"), None);
        assert_eq!(answer.echoed("content-length"), None);
    }
}

#[tokio::test]
async fn head_204_and_304_have_no_body_and_keep_both_connections() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let request = |method| format!("{method} / HTTP/1.1\r\nHost: a\r\n\r\n");
    let (mut client, mut server) = both_ends(&backend, &proxy, &request("HEAD")).await;
    // Each line names the next request, whose head would be spoilt by any stray byte.
    for (status, framing, length, next) in [
        ("200 OK", "Content-Length: 5\r\n", Some("5"), "HEAD"),
        ("200 OK", "Transfer-Encoding: chunked\r\n", None, "HEAD"),
        ("200 OK", "", None, "GET"),
        ("204 No Content", "", None, "GET"),
        ("304 Not Modified", "", None, "GET"),
    ] {
        server.head().await;
        server.send(format!("HTTP/1.1 {status}\r\n{framing}\r\n")).await;
        let answer = client.head().await;
        assert_eq!(answer.start, format!("HTTP/1.1 {status}"));
        assert_eq!(answer.header("content-length"), length, "{status} {framing}");
        client.send(request(next)).await;
    }
    server.head().await;
    server.send("HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n").await;
    let answer = client.head().await;
    assert_eq!(answer.start, "HTTP/1.1 304 Not Modified");
    // RFC 9110, section 8.6: the length of the 200, or none.
    assert!(matches!(answer.header("content-length"), None | Some("5")), "{answer:?}");
    client.send(request("GET")).await;
    server.head().await;
    server.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").await;
    let answer = client.message().await;
    assert_eq!((&*answer.start, &*answer.body), ("HTTP/1.1 200 OK", "ok"));
}

#[tokio::test]
async fn head_204_and_304_cross_every_pairing() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, |request| async move {
            let head = http::Response::builder().status(&request.uri().path()[1..]);
            let is_head = request.method() == Method::HEAD;
            let head = if is_head { head.header("content-length", 5) } else { head };
            head.body(full("")).unwrap()
        })
        .await;
        let mut client = client(&proxy, front).await;
        let answer = client.send(Call::new(Method::HEAD, "/200", full(""))).await;
        assert_eq!((answer.header("content-length"), answer.text()), (Some("5"), ""));
        for status in [204, 304] {
            let answer = client.send(get(&format!("/{status}"))).await;
            assert_eq!((answer.status, answer.header("content-length")), (status, None));
        }
    }
}

#[tokio::test]
async fn pipelined_requests_are_answered_in_order() {
    let (_backend, proxy) = proxied(Protocol::Http1, report).await;
    let mut client = Wire::connect(proxy.address("http")).await;
    let request = |n| format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n{n}");
    client.send((0..5).map(request).collect::<String>()).await;
    for n in 0..5 {
        assert_eq!(client.message().await.body, n.to_string());
    }
}
