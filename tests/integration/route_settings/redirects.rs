//! Routes that answer with a redirect.

use crate::support::*;

async fn start(settings: &str) -> Proxy {
    Proxy::start(&format!("[routes.moved]\n{settings}")).await
}

#[tokio::test]
async fn a_redirect_changes_what_it_names_and_keeps_the_rest() {
    let cases = [
        ("scheme = 'https'", 302, "https://shop.test/old/a%20b?c=%2F"),
        ("scheme = 'https', port = 8443", 302, "https://shop.test:8443/old/a%20b?c=%2F"),
        ("host = 'new.test', status = 301", 301, "http://new.test:8080/old/a%20b?c=%2F"),
        ("port = 80, status = 307", 307, "http://shop.test/old/a%20b?c=%2F"),
        ("prefix = '/new', status = 308", 308, "http://shop.test:8080/new/a%20b?c=%2F"),
        ("path = '/new', status = 303", 303, "http://shop.test:8080/new?c=%2F"),
    ];
    for (redirect, status, location) in cases {
        let proxy = start(&format!("path = '/old'\nredirect = {{ {redirect} }}")).await;
        for protocol in Protocol::ALL {
            let mut client = Client::plain(proxy.address("http"), protocol).await;
            let answer = client.send(get("/old/a%20b?c=%2F").host("shop.test:8080")).await;
            assert_eq!((answer.status, answer.header("location")), (status, Some(location)));
        }
    }
}

#[tokio::test]
async fn a_stripped_prefix_cannot_lead_to_another_site() {
    let proxy = start("path = '/old'\nredirect = { prefix = '/' }").await;
    let answer = proxy.send(get("/old//other.test/").host("shop.test")).await;
    assert!(answer.header("location").unwrap().starts_with("http://shop.test/"), "{answer:?}");
}

#[tokio::test]
async fn a_redirect_to_https_lets_secure_requests_through_to_the_backend() {
    let (dir, backend) = (Dir::new(), Backend::echo("v1").await);
    let config = Certificate::new(&["shop.test"]).write(&dir, "shop")
        + "[trust]\nproxies = ['127.0.0.2']\n"
        + &backend.config()
        + "redirect = { scheme = 'https' }";
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    let claims_tls = || get("/").host("shop.test").header("x-forwarded-proto", "https");

    let answer = proxy.send(claims_tls()).await;
    assert_eq!((answer.status, answer.header("location")), (302, Some("https://shop.test/")));
    assert_eq!(backend.requests(), 0);

    let mut secure = Client::tls(proxy.address("https"), "shop.test", Protocol::Http2).await;
    assert_eq!(secure.send(get("/")).await.backend(), "v1");
    let mut balancer =
        Client::plain_from([127, 0, 0, 2].into(), proxy.address("http"), Protocol::Http1).await;
    assert_eq!(balancer.send(claims_tls()).await.backend(), "v1");
}

#[tokio::test]
async fn a_redirect_that_would_loop_and_has_no_backend_gets_404() {
    let proxy = start("redirect = { host = 'shop.test' }").await;
    assert_eq!(proxy.send(get("/").host("www.shop.test")).await.status, 302);
    assert_eq!(proxy.send(get("/").host("shop.test")).await.status, 404);
}

#[tokio::test]
async fn a_redirect_carries_the_routes_response_headers() {
    let proxy = start("redirect = { path = '/new' }\nresponse_headers.set.x-note = 'moved'").await;
    assert_eq!(proxy.send(get("/")).await.header("x-note"), Some("moved"));
}

#[tokio::test]
async fn a_www_twin_is_redirected_unless_it_has_routes_of_its_own() {
    let backend = Backend::echo("v1").await;
    let config = backend.config()
        + "host = ['a.test', 'www.b.test', 'c.test']\naliases = 'd.test'\nwww_redirect = true\n"
        + "[routes.api]\nhost = 'a.test'\npath = '/api'\nbackend = 'v1'\nwww_redirect = true\n"
        + "[routes.own]\nhost = 'www.c.test'\npath = '/own'\nbackend = 'v1'";
    let proxy = Proxy::start(&config).await;
    for (host, status, location) in [
        ("www.a.test", 308, Some("http://a.test/x?y")),
        ("b.test", 308, Some("http://www.b.test/x?y")),
        ("www.c.test", 404, None),
        ("d.test", 200, None),
    ] {
        let answer = proxy.send(get("/x?y").host(host)).await;
        assert_eq!((answer.status, answer.header("location")), (status, location), "{host}");
    }
}

#[tokio::test]
async fn https_is_demanded_for_hosts_with_a_certificate_and_hsts_is_sent_only_over_it() {
    let (dir, backend) = (Dir::new(), Backend::echo("v1").await);
    let config = Certificate::new(&["shop.test"]).write(&dir, "shop")
        + &backend.config()
        + "https_redirect = 'with_certificate'\nhsts = true";
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    for (host, status) in [("shop.test", 308), ("other.test", 200)] {
        let answer = proxy.send(get("/").host(host)).await;
        assert_eq!((answer.status, answer.header("strict-transport-security")), (status, None));
    }
    let mut secure = Client::tls(proxy.address("https"), "shop.test", Protocol::Http2).await;
    let answer = secure.send(get("/")).await;
    assert_eq!(answer.header("strict-transport-security"), Some("max-age=31536000"));
}
