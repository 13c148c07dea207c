//! A request names one host (RFC 9112, section 3.2; RFC 9113, section 8.3.1).

use crate::support::*;

#[tokio::test]
async fn a_missing_double_malformed_or_contradictory_host_gets_400() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    for head in [
        "GET / HTTP/1.1",
        "GET http://a.test/ HTTP/1.1",
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test",
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost: a.test",
        "GET / HTTP/1.0\r\nHost: a.test\r\nHost: b.test",
        "GET / HTTP/1.1\r\nHost: a.test, b.test",
        "GET / HTTP/1.1\r\nHost: a.test/b",
        "GET / HTTP/1.1\r\nHost: b.test@a.test",
        "GET / HTTP/1.1\r\nHost: a.test:b.test",
        "GET / HTTP/1.1\r\nHost: [::1",
        "GET http://a.test/ HTTP/1.1\r\nHost: b.test",
        "GET http://b.test@a.test/ HTTP/1.1\r\nHost: a.test",
    ] {
        let answer = Wire::ask(proxy.address("http"), format!("{head}\r\n\r\n")).await;
        assert_eq!(answer.status(), 400, "{head:?}");
    }
    assert_eq!(backend.requests(), 0);
}

#[tokio::test]
async fn an_absolute_target_that_agrees_with_the_host_goes_on_as_a_path() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + "host = 'a.test'")).await;
    for (url, target) in
        [("http://a.test/b?c", "/b?c"), ("http://A.test", "/"), ("http://a.test?c", "/?c")]
    {
        let request = format!("GET {url} HTTP/1.1\r\nHost: a.test\r\n\r\n");
        let answer = Wire::ask(proxy.address("http"), request).await;
        assert_eq!(answer.echoed("target"), Some(target), "{url}");
        assert_eq!(answer.echoed("host").unwrap().to_lowercase(), "a.test");
    }
}

#[tokio::test]
async fn in_http2_a_host_header_must_agree_with_the_authority() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let mut client = Client::plain(proxy.address("http"), Protocol::Http2).await;
    let call = |host| get("/").host("a.test").header("host", host);
    assert_eq!(client.send(call("b.test")).await.status, 400);
    assert_eq!(client.send(call("a.test").header("host", "b.test")).await.status, 400);
    assert_eq!(client.send(call("a.test")).await.echoed("host"), Some("a.test"));
}
