//! The visitor's cookie, and the one from which scripts read the arm.

use super::*;

fn set<'a>(answer: &'a Answer, name: &str) -> Option<&'a str> {
    answer.all("set-cookie").into_iter().find(|it| it.starts_with(&format!("{name}=")))
}

#[tokio::test]
async fn the_first_request_has_the_id_and_the_arm_that_the_cookies_then_keep() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, "")).await;
    let mut client = proxy.client().await;
    for _ in 0..20 {
        let mut jar = Jar::default();
        let first = jar.send(&mut client, page("/")).await;
        assert_eq!(first.echoed("x-splitway-visitor"), Some(&*jar.0["splitway"]));
        assert_eq!(first.echoed("x-splitway-variant"), Some(&*jar.0["splitway.checkout"]));
        assert!(set(&first, "splitway").unwrap().contains("HttpOnly"));
        assert!(!set(&first, "splitway.checkout").unwrap().contains("HttpOnly"));
        let again = jar.send(&mut client, get("/api")).await;
        assert_eq!((again.backend(), again.all("set-cookie")), (first.backend(), Vec::new()));
    }
}

#[tokio::test]
async fn the_cookie_reaches_all_the_hosts_of_an_experiment_and_no_further() {
    let backends = backends().await;
    let route = |name, host| {
        format!("[routes.{name}]\nhost = '{host}'\nbackend = 'v1'\nexperiment = 'checkout'\n")
    };
    let config = file(&backends, "")
        + "host = 'www.shop.example.co.uk'\n"
        + &route("api", "api.shop.example.co.uk")
        + &route("partner", "partner.co.uk");
    let proxy = Proxy::start(&config).await;
    for (host, domain) in [
        ("www.shop.example.co.uk", Some("shop.example.co.uk")),
        ("API.shop.example.co.uk:80", Some("shop.example.co.uk")),
        ("partner.co.uk", None),
    ] {
        let answer = proxy.send(page("/").host(host)).await;
        let cookie = set(&answer, "splitway").unwrap();
        assert_eq!(cookie.split("; ").find_map(|it| it.strip_prefix("Domain=")), domain, "{host}");
    }
}

#[tokio::test]
async fn a_cookie_in_use_is_renewed_with_the_same_id_and_not_on_every_request() {
    let backends = backends().await;
    for config in [file(&backends, ""), backends.split(1, 1, "")] {
        let (mut jar, earlier) = (Jar::default(), Proxy::start(&config).await);
        let first = jar.send(&mut earlier.client().await, page("/")).await;
        // Another process knows as little of the cookie's age as this one does a day later.
        let later = Proxy::start(&config).await;
        let mut client = later.client().await;
        let renewed = jar.send(&mut client, page("/")).await;
        assert_eq!(renewed.all("set-cookie"), first.all("set-cookie"));
        assert!(set(&renewed, "splitway").unwrap().contains("Max-Age=2592000"));
        assert_eq!(jar.send(&mut client, page("/")).await.header("set-cookie"), None);
    }
}

#[tokio::test]
async fn a_short_cookie_is_renewed_within_its_life() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, "cookie = { max_age = '6s' }")).await;
    let (mut client, mut jar) = (proxy.client().await, Jar::default());
    let first = jar.send(&mut client, page("/")).await;
    let is_renewed = async || {
        set(&jar.send(&mut client, page("/")).await, "splitway") == set(&first, "splitway")
    };
    until_within(std::time::Duration::from_secs(5), "the renewal", is_renewed).await;
}

#[tokio::test]
async fn nothing_is_set_told_or_counted_until_consent() {
    let backends = backends().await;
    let proxy =
        Proxy::start(&file(&backends, "audience = [{ cookie = 'consent', equals = 'yes' }]")).await;
    let (mut client, mut jar) = (proxy.client().await, Jar::default());
    for _ in 0..20 {
        let answer = jar.send(&mut client, page("/")).await;
        assert_eq!(
            (answer.backend(), answer.echoed("x-splitway-variant")),
            ("v1", Some("control"))
        );
        assert_eq!(
            (answer.header("set-cookie"), answer.echoed("x-splitway-visitor")),
            (None, None)
        );
    }
    jar.0.insert("consent".to_owned(), "yes".to_owned());
    let mut truth = Table::default();
    truth[arm_of(&jar.send(&mut client, page("/")).await)][0] = 1;
    assert!(jar.0.contains_key("splitway") && jar.0.contains_key("splitway.checkout"));

    jar.0.remove("consent");
    assert_eq!(jar.send(&mut client, order()).await.backend(), "v1");
    assert!(!jar.0.contains_key("splitway.checkout"));
    counted(&proxy, truth).await;
}

#[tokio::test]
async fn a_payment_providers_post_back_does_not_replace_the_cookie_that_the_browser_withheld() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, "")).await;
    let back = order().header("sec-fetch-site", "cross-site").header("sec-fetch-mode", "navigate");
    assert_eq!(proxy.send(back).await.header("set-cookie"), None);

    // Over plain HTTP only `Origin` tells.
    for (origin, is_issued) in
        [("http://pay.test", false), ("http://myshop.test", false), ("http://shop.test", true)]
    {
        let form = order().host("shop.test").header("upgrade-insecure-requests", "1");
        let answer = proxy.send(form.header("origin", origin)).await;
        assert_eq!(set(&answer, "splitway").is_some(), is_issued, "{origin}");
    }
}

#[tokio::test]
async fn a_secure_cookie_comes_along_on_such_a_post_unless_it_is_set_not_to() {
    let backends = backends().await;
    for (settings, same_site) in
        [("", "Lax"), ("secure = true", "None"), ("secure = true, same_site = 'lax'", "Lax")]
    {
        let proxy = Proxy::start(&file(&backends, &format!("cookie = {{ {settings} }}"))).await;
        let answer = proxy.send(page("/")).await;
        let has_it = |name| set(&answer, name).unwrap().contains(&format!("SameSite={same_site}"));
        assert!(has_it("splitway") && has_it("splitway.checkout"), "{answer:?}");
    }
}

#[tokio::test]
async fn a_rollout_in_an_arm_waits_for_consent_too() {
    let (backends, fix) = (backends().await, Backend::echo("fix").await);
    let more = "path = '/shop'\nrollout = { from = 'control', to = 'fix', steps = [{ weight = 50, approve = true }] }\n\
                [routes.site]\nbackend = 'v1'\n";
    let proxy = Proxy::start(
        &(fix.toml() + &file(&backends, "audience = [{ cookie = 'consent' }]") + more),
    )
    .await;
    until("the canary to get traffic", async || proxy.send(page("/shop")).await.backend() == "fix")
        .await;
    let withdrawn = format!("splitway={}", "a".repeat(32));
    for call in [page("/"), page("/shop"), page("/shop").header("cookie", &withdrawn)] {
        assert_eq!(proxy.send(call).await.header("set-cookie"), None);
    }
    let (mut client, mut jar) =
        (proxy.client().await, Jar([("consent".into(), "1".into())].into()));
    let first = jar.send(&mut client, page("/shop")).await;
    for _ in 0..20 {
        assert_eq!(jar.send(&mut client, page("/shop")).await.backend(), first.backend());
    }
}

#[tokio::test]
async fn an_unsplit_page_gives_out_a_plain_splits_cookie_unless_a_shared_cache_may_serve_it() {
    let backends = backends().await;
    let cases: [(&'static [_], _); 5] = [
        (&[("cache-control", "public, max-age=0, must-revalidate")], true),
        (&[("cache-control", "public, no-cache")], true),
        (&[("cache-control", "max-age=0, s-maxage=60")], false),
        (&[("cache-control", "public, max-age=60")], false),
        (&[("cache-control", "no-cache"), ("cdn-cache-control", "max-age=60")], false),
    ];
    for (headers, is_issued) in cases {
        let site = Backend::with_headers("site", headers).await;
        let routes = backends.split(1, 1, "") + "path = '/api'\n[routes.site]\nbackend = 'site'\n";
        let answer = Proxy::start(&(routes + &site.toml())).await.send(page("/")).await;
        let is_private = answer.header("cache-control").unwrap().contains("private");
        assert_eq!([set(&answer, "splitway").is_some(), is_private], [is_issued; 2], "{headers:?}");
    }
}
