//! Paths that are regular expressions.

use crate::support::*;

#[tokio::test]
async fn an_exact_path_wins_and_then_the_longer_of_a_prefix_and_an_expression() {
    let backend = Backend::echo("v1").await;
    let routes = [
        ("prefix", "/"),
        ("prefix", "/api"),
        ("regex", "/ap."),
        ("regex", "/api/v[0-9]"),
        ("prefix", "/api/v1/orders"),
        ("exact", "/api/v2"),
        ("regex", "(?i)/Shop$"),
    ];
    let sections = routes.iter().enumerate().map(|(index, (kind, path))| {
        format!(
            "[routes.r{index}]\nbackend = 'v1'\npath_type = '{kind}'\npath = '{path}'\n\
             response_headers.set.x-path = '{path}'\n"
        )
    });
    let proxy = Proxy::start(&(backend.toml() + &sections.collect::<String>())).await;
    for (target, path) in [
        ("/api/users", "/api"),
        ("/apiary", "/ap."),
        ("/api/v1/users", "/api/v[0-9]"),
        ("//api/%761", "/api/v[0-9]"),
        ("/api/v1/orders/7", "/api/v1/orders"),
        ("/api/v2", "/api/v2"),
        ("/old/api/v1", "/"),
        ("/sHOP?a", "(?i)/Shop$"),
        ("/shop/a", "/"),
    ] {
        assert_eq!(proxy.send(get(target)).await.header("x-path"), Some(path), "{target}");
    }
}

#[tokio::test]
async fn a_capture_cannot_climb_out_of_its_directory() {
    let backend = Backend::echo("v1").await;
    let keys = "path_type = 'regex'\npath = '/static(.*)'\nrewrite.path = '/files/$1?from=static'";
    let proxy = Proxy::start(&(backend.config() + keys)).await;
    for target in [
        "/static../secret",
        "/static%2e%2e/secret",
        "/static..%2Fsecret",
        "/static..;/secret",
        "/static..",
    ] {
        assert_eq!(proxy.send(get(target)).await.status, 400, "{target}");
    }
    let answer = proxy.send(get("/static..a%3Fb?c=../d")).await;
    assert_eq!(answer.echoed("target"), Some("/files/..a%3Fb?from=static&c=../d"));
}
