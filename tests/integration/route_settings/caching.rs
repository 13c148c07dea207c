//! Which answers `private_while_split` marks. `shared_cache` shows what a real cache makes of it.

use crate::support::*;

const PUBLIC: &str = "public, max-age=60";
const PRIVATE: &str = "private, max-age=60";
const SETTINGS: &str = "sticky = 'none'\nprivate_while_split = true\n\
                        overrides = [{ header = 'x-beta', to = 'v2' }]";

async fn backends(headers: &'static [(&str, &str)]) -> Pair {
    let v1 = Backend::with_headers("v1", headers).await;
    Pair { v1, v2: Backend::with_headers("v2", headers).await }
}

#[tokio::test]
async fn answers_are_private_only_while_several_variants_have_weight() {
    let backends = backends(&[("cache-control", PUBLIC)]).await;
    let proxy = Proxy::start(&backends.split(99, 1, SETTINGS)).await;
    assert_eq!(proxy.send(get("/")).await.header("cache-control"), Some(PRIVATE));
    proxy.edit(&backends.split(100, 0, SETTINGS)).await;
    assert_eq!(proxy.send(get("/")).await.header("cache-control"), Some(PUBLIC));
}

#[tokio::test]
async fn an_answer_chosen_by_an_override_is_private_even_at_weight_zero() {
    let backends = backends(&[("cache-control", PUBLIC)]).await;
    let proxy = Proxy::start(&backends.split(100, 0, SETTINGS)).await;
    let answer = proxy.send(get("/").header("x-beta", "1")).await;
    assert_eq!(answer.header("cache-control"), Some(PRIVATE));
}

#[tokio::test]
async fn a_header_set_by_the_route_does_not_make_a_split_answer_public() {
    let backends = Pair::start().await;
    let settings = format!("{SETTINGS}\nresponse_headers.set.cache-control = '{PUBLIC}'");
    let proxy = Proxy::start(&backends.split(1, 1, &settings)).await;
    assert_eq!(proxy.send(get("/")).await.header("cache-control"), Some(PRIVATE));
}
