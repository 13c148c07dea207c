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
}
