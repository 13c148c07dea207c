//! Which pod of a Service gets a request.

use std::collections::BTreeSet;

use super::*;
use crate::kubernetes::visits::*;
use crate::support::cluster::pod;

const VISITORS: usize = 40;

/// From a key and the number of a round.
type KeyedCall = fn(usize, u8) -> Call;

async fn pods(tenant: &Tenant) -> [Backend; 3] {
    let pods = [pod("a").await, pod("b").await, pod("c").await];
    tenant.service_of("v1", &pods.each_ref()).await;
    pods
}

fn distinct(pods: &[String]) -> usize {
    BTreeSet::from_iter(pods).len()
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_hash_of_the_request_picks_the_pod() {
    let tenant = Tenant::with(&[]).await;
    let _pods = pods(&tenant).await;
    let by = |name, key| site(name, &[("upstream-hash-by", key)]);
    tenant
        .apply([
            by("uri", "$request_uri"),
            by("text", "${request_uri}-text-value$host"),
            by("header", "$http_x_user"),
            own_site("header", &[("balance", "hash: ${header:x-user}")]),
            by("cookie", "$cookie_user"),
            by("query", "$arg_user"),
            by("address", "$remote_addr"),
            by("binary", "$binary_remote_addr"),
            site("even", &[("load-balance", "round_robin")]),
        ])
        .await;
    let proxy = serve(&tenant).await;
    // Only the key is the same in both rounds.
    let cases: [(_, KeyedCall); 6] = [
        ("uri.test", |key, _| get(&format!("/{key}"))),
        ("text.test", |key, _| get(&format!("/?{key}"))),
        ("header.test", |key, round| get(&format!("/{round}")).header("x-user", &key.to_string())),
        ("own-header.test", |key, round| {
            get(&format!("/{round}")).header("x-user", &key.to_string())
        }),
        ("cookie.test", |key, round| get("/").header("cookie", &format!("a={round}; user={key}"))),
        ("query.test", |key, round| get(&format!("/?a={round}&user={key}"))),
    ];
    for (host, call) in cases {
        let round = async |round| {
            proxy.client().await.sample(VISITORS, |key| call(key, round).host(host)).await
        };
        let first = round(1).await;
        assert_eq!(first, round(2).await, "{host}");
        assert!(distinct(&first) > 1, "{host}");
    }
    for url in ["address.test/", "binary.test/"] {
        let mut chosen = Vec::new();
        for last in 1..=VISITORS as u8 {
            let source = [127, 0, 0, last].into();
            let mut client =
                Client::plain_from(source, proxy.address("http"), Protocol::Http1).await;
            let pods = client.sample(3, |_| visit(url)).await;
            assert_eq!(distinct(&pods), 1, "{url}");
            chosen.extend(pods);
        }
        assert!(distinct(&chosen) > 1, "{url}");
    }
    assert!(distinct(&sample(&proxy, "even.test/", VISITORS).await) > 1);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_cookie_keeps_a_visitor_on_one_pod() {
    let tenant = Tenant::with(&[]).await;
    let [a, b, c] = &pods(&tenant).await;
    let affinity = ("affinity", "cookie");
    let dressed = [
        affinity,
        ("session-cookie-name", "route"),
        ("session-cookie-path", "/app"),
        ("session-cookie-domain", "dressed.test"),
        ("session-cookie-samesite", "Strict"),
        ("session-cookie-secure", "true"),
        ("session-cookie-max-age", "600"),
    ];
    tenant
        .apply([
            site("balanced", &[affinity]),
            site("persistent", &[affinity, ("affinity-mode", "persistent")]),
            own_site("persistent", &[("balance", "affinity: persistent")]),
            site("dressed", &dressed),
            site("expiring", &[affinity, ("session-cookie-expires", "172800")]),
            site("changing", &[affinity, ("session-cookie-change-on-failure", "true")]),
            routes("scoped", &["scoped.test/app v1"], &[affinity]),
        ])
        .await;
    let proxy = serve(&tenant).await;
    let dressed = ["route=", "Path=/app", "Domain=dressed.test", "SameSite=Strict", "Secure"];
    for (url, parts) in [
        ("balanced.test/", &["INGRESSCOOKIE=", "Path=/", "HttpOnly"][..]),
        ("dressed.test/app", &dressed),
        ("dressed.test/app", &["Max-Age=600"]),
        ("expiring.test/", &["Max-Age=172800"]),
    ] {
        let answer = proxy.send(visit(url)).await;
        let cookie = answer.header("set-cookie").unwrap();
        assert!(parts.iter().all(|part| cookie.contains(part)), "{url}: {cookie}");
    }

    let again = async |url: &str, cookies: &[String]| {
        let call = |index: usize| visit(url).header("cookie", &cookies[index]);
        proxy.client().await.sample(VISITORS, call).await
    };
    let mut crowds = Vec::new();
    for url in [
        "balanced.test/",
        "changing.test/",
        "scoped.test/app",
        "persistent.test/",
        "own-persistent.test/",
    ] {
        let (mut cookies, mut pods) = (Vec::new(), Vec::new());
        for _ in 0..VISITORS {
            let answer = proxy.send(visit(url)).await;
            cookies.push(cookie_of(&answer));
            pods.push(answer.backend().to_owned());
        }
        assert!(distinct(&pods) > 1, "{url}");
        assert_eq!(again(url, &cookies).await, pods, "{url}");
        crowds.push((url, cookies, pods));
    }

    let added = [pod("new").await, pod("new").await, pod("new").await];
    tenant.service_of("v1", &[a, b, c, &added[0], &added[1], &added[2]]).await;
    until_outcome(&proxy, "balanced.test/", "new").await;
    for (url, cookies, before) in &crowds {
        let after = again(url, cookies).await;
        assert_eq!(after == *before, url.contains("persistent"), "{url}");
        assert!(after.iter().zip(before).all(|(now, old)| now == old || now == "new"), "{url}");
    }

    tenant.service_of("v1", &added.each_ref()).await;
    for (url, cookies, _) in &crowds {
        until("all to move", async || count(&again(url, cookies).await, "new") == VISITORS).await;
    }
}
