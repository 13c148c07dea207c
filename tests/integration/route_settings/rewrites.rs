//! Changing the path or host that the backend sees.

use crate::support::*;

async fn assert_rewrites(path: &str, rewrite: &str, cases: &[(&str, &str)]) {
    let backend = Backend::echo("v1").await;
    let proxy =
        Proxy::start(&format!("{}path = '{path}'\nrewrite = {rewrite}", backend.config())).await;
    for protocol in Protocol::ALL {
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        for (sent, seen) in cases {
            let answer = client.send(get(sent).host("shop.test")).await;
            assert_eq!(answer.echoed("target"), Some(*seen), "{sent}");
            assert_eq!(answer.echoed("host"), Some("shop.test"));
        }
    }
}

#[tokio::test]
async fn a_prefix_is_replaced_and_the_rest_kept_byte_for_byte() {
    let cases = [
        ("/api", "/v2"),
        ("/api/", "/v2/"),
        ("/api?a=%2F", "/v2?a=%2F"),
        ("/api/api/a%20b//c?d", "/v2/api/a%20b//c?d"),
        ("/%61pi/users", "/v2/users"),
        ("//api/users", "/v2/users"),
    ];
    assert_rewrites("/api", "{ prefix = '/v2' }", &cases).await;
}

#[tokio::test]
async fn a_stripped_prefix_leaves_one_slash() {
    let cases = [("/api", "/"), ("/api/", "/"), ("/api?a", "/?a"), ("/api/users", "/users")];
    assert_rewrites("/api", "{ prefix = '/' }", &cases).await;
}

#[tokio::test]
async fn a_prefix_is_put_before_every_path_of_a_root_route() {
    assert_rewrites("/", "{ prefix = '/v2' }", &[("/users", "/v2/users"), ("/", "/v2/")]).await;
}

#[tokio::test]
async fn dot_segments_cannot_climb_out_of_the_new_prefix() {
    let cases = [("/../admin", "/public/admin"), ("/a/%2e%2e/%2E%2E/admin", "/public/admin")];
    assert_rewrites("/", "{ prefix = '/public/' }", &cases).await;
}

#[tokio::test]
async fn a_whole_path_is_replaced_and_the_query_kept() {
    let cases = [("/api", "/index"), ("/api/users?a=b", "/index?a=b")];
    assert_rewrites("/api", "{ path = '/index' }", &cases).await;
}

#[tokio::test]
async fn a_rewritten_host_leaves_the_clients_in_x_forwarded_host() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + "rewrite = { host = 'inner.test' }")).await;
    for protocol in Protocol::ALL {
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        let answer = client.send(get("/a?b").host("shop.test")).await;
        assert_eq!(answer.echoed("host"), Some("inner.test"));
        assert_eq!(answer.echoed("x-forwarded-host"), Some("shop.test"));
        assert_eq!(answer.echoed("target"), Some("/a?b"));
    }
}
