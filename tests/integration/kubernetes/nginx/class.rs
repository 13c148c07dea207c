//! What an Ingress gets by being of ingress-nginx's class, and one of Splitway's own does not.

use http::Response;

use super::*;
use crate::kubernetes::visits::*;

/// The head of the answer over HTTPS, whatever certificate the host shows.
async fn curl_head(proxy: &Proxy, host: &str) -> String {
    let (to, url) = (format!("::{}", proxy.address("https")), format!("https://{host}/"));
    run(std::process::Command::new("curl").args(["-skI", "--connect-to", &to, &url]))
        .await
        .success()
}

/// What curl is shown and answered, when it checks no certificate.
pub(super) async fn unverified(proxy: &Proxy, host: &str) -> String {
    let address = proxy.address("https");
    let url =
        if host.is_empty() { format!("https://{address}/") } else { format!("https://{host}/") };
    let mut curl = std::process::Command::new("curl");
    let format = "%{http_code} %{certs}";
    curl.args([
        "-sk",
        "-o",
        "/dev/null",
        "-w",
        format,
        "--connect-to",
        &format!("::{address}"),
        &url,
    ]);
    run(&mut curl).await.stdout
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_host_gets_the_certificate_and_the_redirect_that_ingress_nginx_gives_it() {
    let tenant = Tenant::with(&["v1"]).await;
    let both = Certificate::new(&["shop.test", "www.shop.test"]);
    let (wide, usual) = (Certificate::new(&["*.wide.test"]), Certificate::new(&["*.usual.test"]));
    let at = |host: &str| routes(host, &[&format!("{host}/ v1")], &[]);
    tenant
        .apply([
            secret("both", &both),
            secret("wide", &wide),
            secret("usual", &usual),
            at("www.shop.test").tls("shop.test", "both"),
            at("late.test").tls("late.test", "late"),
            at("nameless.test").tls("nameless.test", ""),
            at("plain.test"),
            at("a.wide.test").tls("*.wide.test", "wide"),
            at("b.wide.test"),
            routes("any", &["*.any.test/ v1"], &[]).tls("*.any.test", "any"),
            at("a.any.test"),
            routes("off", &["off.test/ v1"], &[("ssl-redirect", "off")]).tls("off.test", "off"),
            at("a.usual.test").tls("a.usual.test", "both"),
            ingress("own", &["own.test/ v1"])
                .tls("own.test", "late")
                .setting("https_redirect", "with_certificate"),
        ])
        .await;
    let proxy = serve(&tenant).await;
    assert_eq!(presented(&proxy, "www.shop.test").await, both.der);
    assert_eq!(presented(&proxy, "a.wide.test").await, wide.der);
    let outcomes = [
        ("www.shop.test/", "308"),
        ("late.test/", "308"),
        ("nameless.test/", "308"),
        ("a.wide.test/", "308"),
        ("plain.test/", "v1"),
        ("b.wide.test/", "v1"),
        ("a.any.test/", "308"),
        ("off.test/", "308"),
        ("own.test/", "v1"),
    ];
    assert_outcomes(&proxy, &outcomes).await;
    for (host, status) in
        [("late.test", 200), ("nameless.test", 200), ("plain.test", 200), ("", 404)]
    {
        let seen = unverified(&proxy, host).await;
        assert!(
            seen.starts_with(&format!("{status} ")) && seen.contains("ingress.local"),
            "{seen}"
        );
    }
    let late = Certificate::new(&["late.test"]);
    tenant.apply([secret("late", &late)]).await;
    until("the certificate", async || {
        !unverified(&proxy, "late.test").await.contains("ingress.local")
    })
    .await;
    assert_eq!(presented(&proxy, "late.test").await, late.der);

    // A certificate that is not valid for its host gives way to the default.
    let default = format!("--default-certificate={}", tenant.key("usual"));
    let proxy = tenant.serve(&["--ingress-nginx", &default]).await;
    assert_eq!(presented(&proxy, "a.usual.test").await, usual.der);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn roots_default_backends_ports_and_health_checks_are_as_in_ingress_nginx() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let cors = [("enable-cors", "true"), ("cors-allow-origin", "bare.test, https://app.test")];
    tenant
        .apply([
            routes("root", &["root.test/app v1"], &[("app-root", "/app")]),
            routes("default", &["default.test/app v1"], &[])
                .with("spec/defaultBackend", backend("v2")),
            site_of("target", "v1:8080", &[]),
            own_site_of("target", "v1:8080", &[]),
            ingress("own-loose", &["own-loose.test/api/v v1 ImplementationSpecific"]),
            site("cors", &cors),
            site("bare", &[cors[0], ("cors-allow-origin", "bare.test")]),
            site("unknown", &[("set-real-ip-from", "10.0.0.0/8"), ("rate-limit", "5")])
                .annotated("traefik.ingress.kubernetes.io/router.middlewares", "auth@file"),
        ])
        .await;
    let proxy = serve(&tenant).await;
    assert_redirect(&proxy.send(visit("root.test/")).await, 302, "/app");
    let outcomes = [
        ("root.test/other", "404"),
        ("default.test/other", "v2"),
        ("stranger.test/", "404"),
        ("target.test/", "v1"),
        ("own-target.test/", "503"),
        ("own-loose.test/api/v1", "404"),
        ("10.0.0.7/healthz", "200"),
        ("root.test/healthz", "404"),
        ("target.test/healthz", "v1"),
        ("unknown.test/", "v1"),
    ];
    assert_outcomes(&proxy, &outcomes).await;
    tenant.warned("unknown", "IgnoredAnnotation", "set-real-ip-from").await;
    for (host, origin, allowed) in [
        ("cors.test", "https://app.test", Some("https://app.test")),
        ("cors.test", "https://bare.test", None),
        ("bare.test", "https://bare.test", None),
    ] {
        let answer = proxy.send(get("/").host(host).header("origin", origin)).await;
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (200, allowed));
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_backend_gets_the_headers_and_the_length_that_it_got_from_ingress_nginx() {
    let tenant = Tenant::with(&["v1"]).await;
    let named =
        |_| async { Response::builder().header("server", "Apache/2").body(full("")).unwrap() };
    let _named = tenant.service_with("named", named).await;
    tenant
        .apply([
            site("shop", &[("proxy-body-size", "4m")]),
            own_site("shop", &[]),
            site("streams", &[("proxy-request-buffering", "off")]),
            site_of("named", "named", &[]),
            own_site_of("named", "named", &[]),
        ])
        .await;
    let proxy = serve_cleanly(&tenant).await;
    let names =
        ["x-scheme", "x-forwarded-scheme", "x-forwarded-for", "x-original-forwarded-for", "x_user"];
    let call = |url| {
        let forged = [("x-forwarded-for", "192.0.2.1"), ("x-scheme", "https"), ("x_user", "ann")];
        forged
            .iter()
            .fold(visit(url).header("x-request-id", "7"), |call, it| call.header(it.0, it.1))
    };
    let answer = proxy.send(call("shop.test/")).await;
    let wanted = [Some("http"), Some("http"), Some("127.0.0.1"), Some("192.0.2.1"), None];
    assert_eq!(
        (names.map(|it| answer.echoed(it)), answer.echoed("x-request-id")),
        (wanted, Some("7"))
    );
    let answer = proxy.send(call("own-shop.test/")).await;
    assert_eq!(
        names.map(|it| answer.echoed(it)),
        [None, None, Some("127.0.0.1"), None, Some("ann")]
    );
    for (url, server) in [
        ("named.test/", "splitway"),
        ("own-named.test/", "Apache/2"),
        ("own-shop.test/", "splitway"),
    ] {
        assert_eq!(proxy.send(visit(url)).await.header("server"), Some(server), "{url}");
    }

    // A body past 1 MiB goes by way of a file.
    let data = Vec::from_iter((0..3 << 20).map(|index: u32| (index % 251) as u8));
    for protocol in Protocol::ALL {
        for (host, size, length) in [
            ("shop.test", data.len(), Some("3145728")),
            ("streams.test", 9, None),
            ("own-shop.test", 9, None),
        ] {
            let (feed, body) = channel();
            data[..size].chunks(50_000).for_each(|chunk| feed.send(chunk.to_vec()));
            drop(feed);
            let mut client = Client::plain(proxy.address("http"), protocol).await;
            let answer = client.send(post("/", body).host(host)).await;
            assert_eq!(answer.echoed("content-length"), length, "{host}");
            assert!(answer.body == data[..size], "{host}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_tester_with_affinity_stays_on_the_canary_while_it_has_weight() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let next = |weight| {
        let annotations =
            [("canary", "true"), ("canary-by-header", "x-canary"), ("canary-weight", weight)];
        routes("next", &["shop.test/ v2"], &annotations)
    };
    let affinity = [("affinity", "cookie"), ("session-cookie-secure", "false")];
    tenant.apply([site("shop", &affinity), next("1")]).await;
    let proxy = serve_cleanly(&tenant).await;
    let first = proxy.send(visit("shop.test/").header("x-canary", "always")).await;
    assert!(!first.header("set-cookie").unwrap().contains("SameSite"), "{first:?}");
    let secure = curl_head(&proxy, "shop.test").await;
    assert!(secure.contains("; Secure"), "{secure}");
    let cookie = cookie_of(&first);
    assert_pinned(&proxy, "shop.test/", &[("cookie", &cookie)], "v2").await;
    tenant.apply([next("0")]).await;
    tenant.until_weight(&proxy, "shop", "v2", 0.0).await;
    assert_pinned(&proxy, "shop.test/", &[("cookie", &cookie)], "v1").await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_request_that_fails_over_counts_against_the_canary() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let refusing = std::net::SocketAddr::new(tenant.pod("v2").address.ip(), 1);
    tenant.apply(service_at("dead", &[refusing])).await;
    let next = routes("next", &["shop.test/ dead"], &[("canary", "true"), ("canary-weight", "50")]);
    tenant.apply([site("shop", &[]), next]).await;
    let proxy = serve_cleanly(&tenant).await;
    assert_eq!(sample(&proxy, "shop.test/", 100).await, ["v1"; 100]);
    let (metrics, canary) = (proxy.metrics().await, format!("{}-dead-80", tenant.name));
    let failed = |series: &dyn Fn(u16) -> String| -> f64 {
        [502, 503].iter().filter_map(|status| metrics.get(&series(*status))).sum()
    };
    let theirs = failed(&|it| {
        format!("nginx_ingress_controller_requests{{canary={canary:?},status=\"{it}\"}}")
    });
    let ours = failed(&|it| format!("splitway_requests_total{{variant=\"dead\",code=\"{it}\"}}"));
    let rescues = metrics.get("splitway_rescues_total{variant=\"dead\"}");
    assert!(
        theirs >= 20.0 && theirs == ours && rescues == Some(ours),
        "{theirs} {ours} {rescues:?}"
    );
}
