//! The annotations that are served only in ingress-nginx's class.

use http::Response;

use super::class::unverified;
use super::forward_auth::oauth2_proxy;
use super::passwords::{ANN, users};
use super::*;
use crate::kubernetes::visits::*;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn with_satisfy_any_one_guard_is_enough() {
    let tenant = Tenant::with(&["v1"]).await;
    let _auth = tenant.service_with("auth", oauth2_proxy).await;
    let guards = |satisfy, range| {
        vec![
            ("satisfy", satisfy),
            ("allowlist-source-range", range),
            ("auth-type", "basic"),
            ("auth-secret", "users"),
            ("auth-url", "http://auth/oauth2/auth"),
            ("auth-response-headers", "x-auth-request-user, x-user"),
        ]
    };
    tenant
        .apply([
            users("users"),
            site("inside", &guards("any", "127.0.0.0/8")),
            site("outside", &guards("any", "10.0.0.0/8")),
            site("all", &guards("all", "10.0.0.0/8")),
            site("alone", &guards("any", "10.0.0.0/8")[..2]),
        ])
        .await;
    let proxy = serve_cleanly(&tenant).await;
    let (password, session) = (("authorization", ANN), ("cookie", "session=ann"));
    for (host, (name, value), wanted) in [
        ("inside.test", ("x-none", "1"), "v1"),
        ("outside.test", ("x-none", "1"), "401"),
        ("outside.test", ("cookie", "session=banned"), "401"),
        ("outside.test", password, "v1"),
        ("outside.test", session, "v1"),
        ("all.test", password, "403"),
        ("alone.test", password, "403"),
    ] {
        assert_eq!(
            outcome(&proxy, get("/").host(host).header(name, value)).await,
            wanted,
            "{host} {value}"
        );
    }
    let forged = proxy.send(visit("inside.test/").header("x-user", "root")).await;
    assert_eq!((forged.backend(), forged.echoed("x-user")), ("v1", None));
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn an_error_gets_the_page_of_a_default_backend_and_a_secret_may_be_shared() {
    let tenant = Tenant::with(&["v1", "pages"]).await;
    let neighbour = tenant.neighbour_with(&["common"]).await;
    let failing = async |request: http::Request<hyper::body::Incoming>| {
        Response::builder().status(&request.uri().path()[1..]).body(full("raw")).unwrap()
    };
    let _failing = tenant.service_with("failing", failing).await;
    tenant.apply(service_at("empty", &[])).await;
    let refusing = std::net::SocketAddr::new(tenant.pod("v1").address.ip(), 1);
    tenant.apply(service_at("dead", &[refusing])).await;
    let (pages, denied) = (("default-backend", "pages"), ("denylist-source-range", "127.0.0.0/8"));
    neighbour.apply([users("users"), users("others")]).await;
    let errors = ("custom-http-errors", "404, 503");
    let guarded = |name| {
        let secret = neighbour.key(name);
        site(name, &[("auth-type", "basic"), ("auth-secret", &secret)])
    };
    tenant
        .apply([
            site_of("own", "failing", &[errors, ("default-backend", "pages")]),
            site_of("shared", "failing", &[errors]),
            site_of("empty", "empty", &[errors]),
            site_of("down", "empty", &[("default-backend", "pages")]),
            site_of("dead", "dead", &[("custom-http-errors", "502"), pages]),
            site_of("dead-alone", "dead", &[pages]),
            site("denied", &[("custom-http-errors", "403"), pages, denied]),
            site("small", &[("custom-http-errors", "413"), pages, ("proxy-body-size", "1")]),
            guarded("users"),
            guarded("others"),
        ])
        .await;
    let flags = [
        format!("--error-backend={}", neighbour.key("common")),
        format!("--allow-secret={}", neighbour.key("users")),
    ];
    let proxy = tenant.serve_with(&neighbour, &["--ingress-nginx", &flags[0], &flags[1]]).await;
    let page = proxy.send(visit("own.test/404?a=b").header("accept", "text/html")).await;
    let told =
        ["target", "x-code", "x-format", "x-original-uri", "x-ingress-name", "x-service-name"];
    let wanted = ["/?a=b", "404", "text/html", "/404?a=b", "own", "failing"].map(Some);
    assert_eq!((page.backend(), told.map(|name| page.echoed(name))), ("pages", wanted));
    assert_eq!(proxy.send(visit("down.test/")).await.echoed("x-code"), Some("503"));
    for (host, code) in [("dead", "502"), ("dead", "502"), ("denied", "403"), ("small", "413")] {
        let page = proxy.send(post("/orders", full("order")).host(&format!("{host}.test"))).await;
        let told = ["method", "target", "x-code"].map(|name| page.echoed(name));
        assert_eq!((page.backend(), told), ("pages", ["GET", "/", code].map(Some)), "{host}");
    }
    assert_eq!(proxy.send(visit("others.test/")).await.text().trim(), "The route is closed.");
    let outcomes = [
        ("dead-alone.test/", "502"),
        ("dead-alone.test/", "502"),
        ("own.test/500", "failing"),
        ("shared.test/503", "common"),
        ("empty.test/", "common"),
        ("users.test/", "401"),
        ("others.test/", "503"),
    ];
    assert_outcomes(&proxy, &outcomes).await;
    assert_eq!(outcome(&proxy, visit("users.test/").header("authorization", ANN)).await, "v1");
    neighbour.delete("Secret", "users").await;
    until_outcome(&proxy, "users.test/", "503").await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn tls_is_passed_through_to_a_backend_that_checks_its_own_clients() {
    let (tenant, staff) = (Tenant::with(&["v1"]).await, tls::Authority::new("Staff"));
    let (own, ours) = (Certificate::new(&["*.raw.test"]), Certificate::new(&["shop.test"]));
    let pod = tls::strict_pod("raw", Protocol::Http1, Some(tls::server(&own, Some(&staff)))).await;
    tenant.apply(service_at("raw", &[pod])).await;
    let raw = |name: &str, more: Annotations| {
        let annotations = [&[("ssl-passthrough", "true")], more].concat();
        routes(name, &[&format!("{name}.raw.test/ raw")], &annotations)
    };
    tenant
        .apply([
            raw("open", &[]),
            raw("office", &[("allowlist-source-range", "10.0.0.0/8")]),
            raw("asks", &[("auth-type", "basic"), ("auth-secret", "users")]),
            users("users"),
            secret("ours", &ours),
            site("shop", &[]).tls("shop.test", "ours"),
        ])
        .await;
    let proxy = serve(&tenant).await;
    let mut client = tls::connect_as(&proxy, "open.raw.test", Some(&staff.issue("ann"))).await;
    let answer = client.send(get("/")).await;
    assert_eq!((answer.backend(), answer.echoed("x-forwarded-for")), ("raw", None));
    assert_eq!(over_https(&proxy, "shop.test/").await.backend(), "v1");
    assert_eq!(unverified(&proxy, "office.raw.test").await.trim(), "000");
    assert!(unverified(&proxy, "asks.raw.test").await.starts_with("503 "));
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_mirror_target_gets_copies_where_the_policy_allows() {
    let tenant = Tenant::with(&["v1"]).await;
    let (sender, mut copies) = tokio::sync::mpsc::unbounded_channel();
    let note = move |request: http::Request<hyper::body::Incoming>| {
        let sender = sender.clone();
        async move {
            let head = format!("{:?} {}", request.headers()["host"], request.uri());
            let body = http_body_util::BodyExt::collect(request.into_body()).await.unwrap();
            sender.send(format!("{head} {:?}", body.to_bytes())).unwrap();
            Response::new(full(""))
        }
    };
    let _copy = tenant.service_with("copy", note).await;
    let bare = [
        ("mirror-target", "http://copy/seen$request_uri"),
        ("mirror-host", "other.test"),
        ("mirror-request-body", "off"),
    ];
    tenant
        .apply([
            site("whole", &[("mirror-target", "http://copy$request_uri")]),
            site("bare", &bare),
            site("refused", &[("mirror-target", "http://copy.other.svc$request_uri")]),
        ])
        .await;
    let proxy = serve(&tenant).await;
    for (host, wanted) in
        [("whole.test", r#""copy" /a?b b"text""#), ("bare.test", r#""other.test" /seen/a?b b"""#)]
    {
        assert_eq!(proxy.send(post("/a?b", full("text")).host(host)).await.text(), "text");
        assert_eq!(within("the copy", copies.recv()).await.unwrap(), wanted);
    }
    assert_outcomes(&proxy, &[("refused.test/", "v1")]).await;
    tenant.warned("refused", "InvalidSetting", "--allow-destination other/copy").await;
}
