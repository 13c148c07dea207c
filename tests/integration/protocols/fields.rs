//! Which headers cross the proxy, and in what form.

use super::server::*;
use crate::support::*;

#[tokio::test]
async fn hop_by_hop_headers_of_a_request_are_removed() {
    for back in Protocol::ALL {
        let (_backend, proxy) = proxied(back, report).await;
        let request = "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, X-One\r\n\
                       Connection: x-two\r\nX-One: 1\r\nX-Two: 2\r\nKeep-Alive: timeout=5\r\n\
                       Proxy-Connection: keep-alive\r\nTE: gzip\r\nUpgrade: other\r\n\
                       X-Kept: yes\r\n\r\n";
        let answer = Wire::ask(proxy.address("http"), request).await;
        assert_eq!(answer.echoed("x-kept"), Some("yes"));
        for name in "connection x-one x-two keep-alive proxy-connection te upgrade via".split(' ') {
            assert_eq!(answer.echoed(name), None, "{name} to {back:?}");
        }
    }
}

#[tokio::test]
async fn hop_by_hop_headers_of_an_answer_are_removed() {
    let backend = RawBackend::answering(
        "HTTP/1.1 200 OK\r\nX-One: 1\r\nConnection: close, X-One\r\nKeep-Alive: timeout=5\r\n\
         Proxy-Connection: close\r\nUpgrade: h2\r\nX-Kept: yes\r\nContent-Length: 0\r\n\r\n",
    )
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    for front in Protocol::ALL {
        let answer = client(&proxy, front).await.send(get("/")).await;
        assert_eq!(answer.header("x-kept"), Some("yes"));
        for name in ["connection", "x-one", "keep-alive", "proxy-connection", "upgrade"] {
            assert_eq!(answer.header(name), None, "{name} to {front:?}");
        }
    }
}

#[tokio::test]
async fn connection_cannot_remove_the_framing_or_the_host() {
    let (_backend, proxy) = proxied(Protocol::Http1, report).await;
    let request = "POST / HTTP/1.1\r\nHost: shop.test\r\nConnection: content-length, host\r\n\
                   Content-Length: 5\r\n\r\nhello";
    let answer = Wire::ask(proxy.address("http"), request).await;
    assert_eq!((answer.echoed("host"), &*answer.body), (Some("shop.test"), "hello"));
}

#[tokio::test]
async fn the_host_is_a_header_in_http1_and_the_authority_in_http2() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, report).await;
        let answer = client(&proxy, front).await.send(get("/a?b").host("shop.test:81")).await;
        let expected = match back {
            Protocol::Http1 => (Some("/a?b"), Some("shop.test:81")),
            Protocol::Http2 => (Some("http://shop.test:81/a?b"), None),
        };
        assert_eq!((answer.echoed("target"), answer.echoed("host")), expected, "from {front:?}");
    }
}

#[tokio::test]
async fn split_cookies_are_joined_for_http1_and_set_cookies_never_are() {
    let backend =
        Backend::with_headers("v1", &[("set-cookie", "a=1"), ("set-cookie", "b=2")]).await;
    let proxy = Proxy::start(&backend.config()).await;
    let call = get("/").header("cookie", "a=1").header("x-other", "1").header("cookie", "b=2");
    let answer = client(&proxy, Protocol::Http2).await.send(call).await;
    assert_eq!(answer.echoed("cookie"), Some("a=1; b=2"));
    assert_eq!(answer.all("set-cookie"), ["a=1", "b=2"]);
    assert_eq!(proxy.send(get("/")).await.all("set-cookie"), ["a=1", "b=2"]);
}

#[tokio::test]
async fn repeated_and_empty_headers_keep_their_order() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, report).await;
        let call = get("/").header("x-list", "b").header("x-list", "").header("x-list", "a");
        assert_eq!(
            client(&proxy, front).await.send(call).await.all("x-echo-x-list"),
            ["b", "", "a"]
        );
    }
}

#[tokio::test]
async fn max_forwards_counts_down_on_options_and_stops_at_zero() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let call = |method: &str, hops| {
        Call::new(method.parse().unwrap(), "/", full("")).header("max-forwards", hops)
    };
    for (method, sent, seen) in [("OPTIONS", "3", "2"), ("TRACE", "1", "0"), ("GET", "0", "0")] {
        assert_eq!(proxy.send(call(method, sent)).await.echoed("max-forwards"), Some(seen));
    }
    for method in ["OPTIONS", "TRACE"] {
        assert_eq!(proxy.send(call(method, "0")).await.header("x-backend"), None);
    }
}

#[tokio::test]
async fn options_may_ask_about_the_whole_server() {
    let (_backend, proxy) = proxied(Protocol::Http1, report).await;
    let answer = Wire::ask(proxy.address("http"), "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_eq!(answer.echoed("target"), Some("*"), "{answer:?}");
}
