//! Requests that skip the draw.

use crate::support::*;

/// Checks where requests go when only this override can reach `v2`.
async fn assert_override(condition: &str, to_v2: Vec<Call>, to_v1: Vec<Call>) {
    let backends = Pair::start().await;
    let overrides = format!("overrides = [{{ {condition}, to = 'v2' }}]");
    let proxy = Proxy::start(&backends.split(1, 0, &overrides)).await;
    for (expected, calls) in [("v2", to_v2), ("v1", to_v1)] {
        for (index, call) in calls.into_iter().enumerate() {
            assert_eq!(proxy.send(call).await.backend(), expected, "call {index}");
        }
    }
}

#[tokio::test]
async fn equals_takes_the_whole_value() {
    let beta = |value| get("/").header("x-beta", value);
    let misses = vec![beta("yes!"), beta("YES"), get("/")];
    assert_override("header = 'X-Beta', equals = 'yes'", vec![beta("yes")], misses).await;
}

#[tokio::test]
async fn matches_takes_a_regular_expression() {
    let cookie = |value| get("/").header("cookie", value);
    let misses = vec![cookie("team=qa-x"), cookie("myteam=qa-1")];
    assert_override(
        "cookie = 'team', matches = '^qa-[0-9]+$'",
        vec![cookie("a=b; team=qa-12")],
        misses,
    )
    .await;
}

#[tokio::test]
async fn a_name_alone_asks_for_presence() {
    let hits = vec![get("/?preview"), get("/?a=b&preview=0")];
    assert_override("query = 'preview'", hits, vec![get("/?previews"), get("/?a=preview")]).await;
}

#[tokio::test]
async fn a_range_goes_by_the_peer_and_not_by_what_it_claims() {
    let backends = Pair::start().await;
    let overrides = "overrides = [{ cidr = '127.0.2.0/24', to = 'v2' }]";
    let proxy = Proxy::start(&backends.split(1, 0, overrides)).await;
    for (source, expected) in [([127, 0, 2, 9], "v2"), ([127, 0, 3, 9], "v1")] {
        let mut client =
            Client::plain_from(source.into(), proxy.address("http"), Protocol::Http1).await;
        let answer = client.send(get("/").header("x-forwarded-for", "127.0.2.1")).await;
        assert_eq!(answer.backend(), expected);
    }
}

#[tokio::test]
async fn overrides_are_tried_in_order_before_stickiness_and_may_leave_the_split() {
    let (backends, preview) = (Pair::start().await, Backend::echo("preview").await);
    let settings = "sticky = 'header:x-user'\n\
                    overrides = [{ header = 'x-a', to = 'preview' }, { header = 'x-b', to = 'v2' }]";
    let proxy = Proxy::start(&(preview.toml() + &backends.split(1, 1, settings))).await;
    let mut client = proxy.client().await;
    let user = |id: usize| get("/").header("x-user", &id.to_string());
    assert_eq!(count(&client.sample(40, user).await, "preview"), 0);
    assert_eq!(client.sample(20, |id| user(id).header("x-b", "1")).await, ["v2"; 20]);
    let both = |id| user(id).header("x-b", "1").header("x-a", "1");
    assert_eq!(client.sample(20, both).await, ["preview"; 20]);
}
