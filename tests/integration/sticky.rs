//! Where a user's key comes from.

use crate::support::*;

const USERS: usize = 200;

async fn start(sticky: &str) -> (Pair, Proxy, Client) {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.split(1, 1, &format!("sticky = {sticky}"))).await;
    let client = proxy.client().await;
    (backends, proxy, client)
}

fn by_header(id: usize) -> Call {
    get("/").header("x-user", &id.to_string())
}

#[tokio::test]
async fn a_key_gets_the_same_variant_from_a_header_a_cookie_or_the_query() {
    let (_backends, _proxy, mut client) = start("['header:X-User', 'cookie:uid', 'query:u']").await;
    let expected = client.sample(USERS, by_header).await;
    assert_share(&expected, "v2", 0.5);

    let by_cookie = |id| get("/").header("cookie", &format!("xuid=0; uid={id}; theme=dark"));
    assert_eq!(client.sample(USERS, by_cookie).await, expected);
    assert_eq!(client.sample(USERS, |id| get(&format!("/p?uu=0&u={id}&v=1"))).await, expected);
}

#[tokio::test]
async fn the_first_source_that_is_present_wins() {
    let (_backends, _proxy, mut client) = start("['header:x-user', 'cookie:uid']").await;
    let expected = client.sample(USERS, by_header).await;
    assert_eq!(client.sample(USERS, |id| by_header(id).header("cookie", "uid=0")).await, expected);
}

#[tokio::test]
async fn a_cookie_is_found_in_any_of_the_headers_that_http2_splits_it_into() {
    let (_backends, proxy, mut client) = start("'cookie:uid'").await;
    let expected = client.sample(USERS, |id| get("/").header("cookie", &format!("uid={id}"))).await;
    let mut http2 = Client::plain(proxy.address("http"), Protocol::Http2).await;
    let crumbs = |id| get("/").header("cookie", "a=b").header("cookie", &format!("uid={id}"));
    assert_eq!(http2.sample(USERS, crumbs).await, expected);
    assert_eq!(http2.send(crumbs(7)).await.echoed("cookie"), Some("a=b; uid=7"));
}

#[tokio::test]
async fn a_request_without_a_key_is_drawn_afresh() {
    let (_backends, _proxy, mut client) = start("'header:x-user'").await;
    assert_share(&client.sample(USERS, |_| get("/")).await, "v2", 0.5);
    assert_eq!(client.send(get("/")).await.header("set-cookie"), None);
}

#[tokio::test]
async fn an_address_keeps_its_variant_across_connections() {
    let (_backends, proxy, _) = start("'ip'").await;
    let mut rounds = [Vec::new(), Vec::new()];
    for round in &mut rounds {
        for last in 1..=100 {
            let source = [127, 0, 1, last].into();
            let mut client =
                Client::plain_from(source, proxy.address("http"), Protocol::Http1).await;
            round.push(client.send(get("/")).await.backend().to_owned());
        }
    }
    assert_eq!(rounds[0], rounds[1]);
    assert_share(&rounds[0], "v2", 0.5);
}
