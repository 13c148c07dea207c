//! Splits behind nginx's cache, which stands for a CDN.

use crate::support::*;

const PAGE: &[(&str, &str)] = &[("cache-control", "public, max-age=600, s-maxage=600")];
const ASSET: &[(&str, &str)] = &[("cache-control", "public, max-age=600, immutable")];
const PRIVATE: &str = "sticky = 'header:x-user'";

struct Site {
    backends: Pair,
    proxy: Proxy,
    visitor: Client,
    _cache: Nginx,
}

impl Site {
    async fn start(headers: &'static [(&str, &str)], settings: &str) -> Self {
        let v1 = Backend::with_headers("v1", headers).await;
        let backends = Pair { v1, v2: Backend::with_headers("v2", headers).await };
        let proxy = Proxy::start(&backends.split(1, 1, settings)).await;
        // It ignores `Set-Cookie` as some CDNs do, so that only what the proxy says keeps an answer out.
        let cache = Nginx::start(&format!(
            "proxy_cache_path {{root}}/cache keys_zone=pages:1m;
             server {{
               {{listen}}
               location / {{
                 proxy_pass http://{}; proxy_cache pages; proxy_ignore_headers Set-Cookie;
               }}
             }}",
            proxy.address("http")
        ));
        let visitor =
            Client::over(cache.connect().await, Protocol::Http1, "http", "shop.test").await;
        Self { backends, proxy, visitor, _cache: cache }
    }

    async fn forty_users(&mut self) -> Vec<String> {
        self.visitor.sample(40, |user| get("/").header("x-user", &user.to_string())).await
    }

    fn origin_requests(&self) -> usize {
        self.backends.v1.requests() + self.backends.v2.requests()
    }
}

#[tokio::test]
#[ignore = "needs nginx; tests/run installs it"]
async fn with_privacy_off_a_cache_gives_one_variants_page_to_everyone() {
    let mut site = Site::start(PAGE, "sticky = 'header:x-user'\nprivate_while_split = false").await;
    site.forty_users().await;
    assert_eq!(site.origin_requests(), 1);
}

#[tokio::test]
#[ignore = "needs nginx; tests/run installs it"]
async fn a_private_canary_page_neither_spreads_nor_outlives_a_rollback() {
    let mut site = Site::start(PAGE, PRIVATE).await;
    assert!(count(&site.forty_users().await, "v2") > 0);
    assert_eq!(site.origin_requests(), 40);

    site.proxy.edit(&site.backends.split(1, 0, PRIVATE)).await;
    assert_eq!(site.forty_users().await, ["v1"; 40]);
    assert_eq!(site.origin_requests(), 41);
}

#[tokio::test]
#[ignore = "needs nginx; tests/run installs it"]
async fn an_immutable_answer_is_cached_during_a_split() {
    let mut site = Site::start(ASSET, PRIVATE).await;
    site.forty_users().await;
    assert_eq!(site.origin_requests(), 1);
}

#[tokio::test]
#[ignore = "needs nginx; tests/run installs it"]
async fn a_cache_never_hands_one_visitors_cookie_to_another() {
    for (headers, settings) in [(PAGE, "private_while_split = false"), (ASSET, "")] {
        let mut site = Site::start(headers, settings).await;
        let (first, second) =
            (site.visitor.send(get("/")).await, site.visitor.send(get("/")).await);
        assert_ne!(first.header("set-cookie").unwrap(), second.header("set-cookie").unwrap());
    }
}
