//! The size and number of a request's headers, alike in HTTP/1.1 and HTTP/2.

use http::Response;

use crate::support::*;

async fn start(limits: &str) -> (Backend, Proxy) {
    let backend = Backend::start("v1", |_| async { Response::new(full("")) }).await;
    let proxy = Proxy::start(&format!("{}[limits]\n{limits}", backend.config())).await;
    (backend, proxy)
}

async fn statuses(proxy: &Proxy, call: impl Fn() -> Call) -> Vec<u16> {
    let mut statuses = Vec::new();
    for protocol in Protocol::ALL {
        statuses
            .push(Client::plain(proxy.address("http"), protocol).await.send(call()).await.status);
    }
    statuses
}

fn sized(bytes: usize) -> Call {
    get("/").header("x-big", &"x".repeat(bytes))
}

fn numbered(count: usize) -> Call {
    (0..count).fold(get("/"), |call, index| call.header(&format!("x-{index}"), "x"))
}

#[tokio::test]
async fn by_default_a_head_may_have_32_kib() {
    let (backend, proxy) = start("").await;
    assert_eq!(statuses(&proxy, || sized(31 << 10)).await, [200, 200]);
    assert_eq!(statuses(&proxy, || sized(33 << 10)).await, [431, 431]);
    assert_eq!(backend.requests(), 2);
}

#[tokio::test]
async fn the_size_of_a_head_can_be_set_lower_or_higher() {
    for kib in [2, 100] {
        let (_backend, proxy) = start(&format!("header_size = '{kib}KiB'")).await;
        assert_eq!(statuses(&proxy, || sized((kib - 1) << 10)).await, [200, 200], "{kib}");
        assert_eq!(statuses(&proxy, || sized((kib + 1) << 10)).await, [431, 431], "{kib}");
    }
}

#[tokio::test]
async fn a_head_that_never_ends_gets_431_at_the_limit() {
    let (_backend, proxy) = start("header_size = '16KiB'").await;
    let head = format!("GET / HTTP/1.1\r\nhost: a\r\nx-big: {}", "x".repeat(17 << 10));
    assert_eq!(Wire::ask(proxy.address("http"), head).await.status(), 431);
    proxy.counted_errors("headers_too_large", 1).await;
}

#[tokio::test]
async fn the_number_of_headers_is_limited() {
    let backend =
        RawBackend::answering("HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").await;
    for (setting, limit) in [("", 100), ("header_count = 10", 10), ("header_count = 150", 150)] {
        let proxy = Proxy::start(&format!("{}[limits]\n{setting}", backend.config())).await;
        // HTTP/1.1 also has `Host`.
        assert_eq!(statuses(&proxy, || numbered(limit - 1)).await, [204, 204], "{limit}");
        assert_eq!(statuses(&proxy, || numbered(limit + 1)).await, [431, 431], "{limit}");
        proxy.counted_errors("headers_too_large", 2).await;
    }
}

#[tokio::test]
async fn a_cookie_that_http2_has_split_counts_as_one_header() {
    let (_backend, proxy) = start("header_count = 10").await;
    let call = (0..20).fold(get("/"), |call, index| call.header("cookie", &format!("c{index}=x")));
    assert_eq!(
        Client::plain(proxy.address("http"), Protocol::Http2).await.send(call).await.status,
        200
    );
}
