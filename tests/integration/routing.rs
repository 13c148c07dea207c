//! Which route takes a request.

use crate::support::*;

/// Serves routes that each have a variant of their own name, and checks who takes each URL.
async fn assert_routes(routes: &[(&str, &str)], cases: &[(&str, Option<&str>)]) {
    let server = Backend::echo("any").await;
    let mut config = String::new();
    for (name, matching) in routes {
        config += &Backend::group(name, &[&server]);
        config += &format!("[routes.{name}]\nbackend = {name:?}\n{matching}\n");
    }
    let proxy = Proxy::start(&config).await;
    for protocol in Protocol::ALL {
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        for (url, route) in cases {
            let (host, target) = url.split_at(url.find('/').unwrap());
            let answer = client.send(get(target).host(host)).await;
            assert_eq!(answer.echoed("x-splitway-variant"), *route, "{url} by {protocol:?}");
            assert_eq!(answer.status, if route.is_some() { 200 } else { 404 }, "{url}");
        }
    }
}

#[tokio::test]
async fn an_exact_host_beats_a_wildcard_of_one_label_which_beats_any_host() {
    assert_routes(
        &[("any", ""), ("wild", "host = '*.shop.test'"), ("exact", "host = 'www.shop.test'")],
        &[
            ("www.shop.test/", Some("exact")),
            ("eu.shop.test/", Some("wild")),
            ("a.eu.shop.test/", Some("any")),
            ("shop.test/", Some("any")),
            ("myshop.test/", Some("any")),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_host_matches_in_any_case_and_on_any_port() {
    assert_routes(
        &[("shop", "host = ['Shop.Test', '*.CDN.test']")],
        &[
            ("shop.test/", Some("shop")),
            ("SHOP.test:8080/", Some("shop")),
            ("Eu.cdn.TEST:1/", Some("shop")),
            ("other.test/", None),
        ],
    )
    .await;
}

#[tokio::test]
async fn an_exact_path_beats_the_longest_prefix_of_whole_segments() {
    assert_routes(
        &[
            ("root", ""),
            ("api", "path = '/api'"),
            ("users", "path = '/api/users/'"),
            ("exact", "path = '/api'\npath_type = 'exact'"),
        ],
        &[
            ("h/api", Some("exact")),
            ("h/api?page=2", Some("exact")),
            ("h/api/", Some("api")),
            ("h/api/users", Some("users")),
            ("h/api/users/7", Some("users")),
            ("h/api/users2", Some("api")),
            ("h/apiary", Some("root")),
            ("h/API", Some("root")),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_host_without_the_path_falls_through_to_wider_hosts() {
    assert_routes(
        &[
            ("exact", "host = 'www.shop.test'\npath = '/a'"),
            ("wild", "host = '*.shop.test'\npath = '/b'"),
            ("any", "path = '/c'"),
            ("deeper", "path = '/a/deeper'"),
        ],
        &[
            ("www.shop.test/a/deeper", Some("exact")),
            ("www.shop.test/b", Some("wild")),
            ("www.shop.test/c", Some("any")),
            ("www.shop.test/d", None),
        ],
    )
    .await;
}
