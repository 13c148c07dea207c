//! The proxy and the backend agree on the path, so that no spelling gets past a route.

use crate::support::*;

/// `/admin` goes to `v2`, and everything else to `v1`.
async fn start() -> (Pair, Proxy) {
    let backends = Pair::start().await;
    let routes = "[routes.shop]\nbackend = 'v1'\n[routes.admin]\npath = '/admin'\nbackend = 'v2'\n";
    let proxy = Proxy::start(&(backends.toml() + routes)).await;
    (backends, proxy)
}

async fn ask(proxy: &Proxy, target: &str) -> Message {
    Wire::ask(proxy.address("http"), format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n")).await
}

/// Each case is what is sent, where it goes, and what arrives there.
async fn assert_forwarded(cases: &[(&str, &str, &str)]) {
    let (_backends, proxy) = start().await;
    let mut http2 = Client::plain(proxy.address("http"), Protocol::Http2).await;
    for &(sent, backend, seen) in cases {
        let expected = (Some(backend), Some(seen));
        let answer = ask(&proxy, sent).await;
        assert_eq!((answer.header("x-backend"), answer.echoed("target")), expected, "{sent}");
        let answer = http2.send(get(sent)).await;
        assert_eq!((answer.header("x-backend"), answer.echoed("target")), expected, "{sent}");
    }
}

#[tokio::test]
async fn dot_segments_are_resolved_before_matching_and_forwarding() {
    assert_forwarded(&[
        ("/shop/../admin/users", "v2", "/admin/users"),
        ("/shop/%2e%2E/admin", "v2", "/admin"),
        ("/shop/.%2e/admin?a=/../b", "v2", "/admin?a=/../b"),
        ("/./admin/.", "v2", "/admin/"),
        ("/../../admin", "v2", "/admin"),
        ("/admin/../shop", "v1", "/shop"),
        ("/admin/..", "v1", "/"),
    ])
    .await;
}

#[tokio::test]
async fn no_path_goes_on_with_a_start_that_url_parsers_take_for_a_host() {
    assert_forwarded(&[
        ("//x/admin", "v1", "/x/admin"),
        ("/.//x/admin", "v1", "/x/admin"),
        ("/\\x/admin", "v1", "/%5Cx/admin"),
    ])
    .await;
}

#[tokio::test]
async fn another_spelling_of_a_prefix_matches_and_goes_on_in_the_spelling_of_the_route() {
    assert_forwarded(&[
        ("//admin/users", "v2", "/admin/users"),
        ("/%61dmin/%75sers", "v2", "/admin/%75sers"),
        ("/ad%6Din//users", "v2", "/admin//users"),
    ])
    .await;
}

#[tokio::test]
async fn harmless_oddities_pass_byte_for_byte() {
    let same = |target| (target, "v1", target);
    assert_forwarded(&[
        same("/files/a%2Fb%2fc"),
        same("/files//a/https://b"),
        same("/files/a;v=1/b"),
        same("/.well-known/.../a..b"),
        same("/caf%C3%A9/%7e%ff"),
        same("/%2561dmin"),
        same("/ADMIN"),
        same("/a?b=%zz&c=%00//"),
        same("/a?"),
    ])
    .await;
}

#[tokio::test]
async fn a_path_that_a_backend_could_read_as_another_gets_400() {
    let (backends, proxy) = start().await;
    for target in [
        "/admin%2Fusers",
        "/%2fadmin",
        "/admin%5Cusers",
        "/admin\\users",
        "/admin;a=b/users",
        "/;a/admin",
        "/shop/..%2Fadmin",
        "/shop%2f%2e%2e%2fadmin",
        "/shop\\..\\admin",
        "/shop/..;/admin",
        "/admin/..%2fshop",
        "/admin%00",
        "/a%zz",
        "/a%2",
    ] {
        assert_eq!(ask(&proxy, target).await.status(), 400, "{target}");
    }
    assert_eq!((backends.v1.requests(), backends.v2.requests()), (0, 0));
}
