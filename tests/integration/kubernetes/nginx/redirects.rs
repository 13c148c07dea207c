//! Redirects, and the defaults that only ingress-nginx's class has.

use super::*;
use crate::kubernetes::visits::*;

const HSTS: &str = "strict-transport-security";
const MEGABYTE: usize = 1 << 20;

/// HTTP/2 delivers a refusal even while the body is still being sent.
async fn upload(proxy: &Proxy, host: &str, size: usize) -> u16 {
    let mut client = Client::plain(proxy.address("http"), Protocol::Http2).await;
    client.send(post("/", full(vec![0; size])).host(host)).await.status
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn requests_are_redirected() {
    let tenant = Tenant::with(&["v1"]).await;
    let (permanent, temporal) =
        (("permanent-redirect", "https://new.test/a"), ("temporal-redirect", "https://soon.test/"));
    let www = ("from-to-www-redirect", "true");
    tenant
        .apply([
            site("root", &[("app-root", "/app1")]),
            own_site("root", &[("root_redirect", "/app1")]),
            site("moved", &[permanent]),
            own_site("moved", &[("redirect", "{url: 'https://new.test/a', status: 301}")]),
            site("coded", &[permanent, ("permanent-redirect-code", "308")]),
            site("kept", &[("permanent-redirect", "https://new.test$request_uri")]),
            site("away", &[permanent, temporal]),
            site("away-coded", &[temporal, ("temporal-redirect-code", "307")]),
            site("forced", &[("force-ssl-redirect", "true")]),
            site("slash", &[("force-ssl-redirect", "true"), ("preserve-trailing-slash", "true")]),
            own_site("forced", &[("https_redirect", "true")]),
            site("retired", &[("force-ssl-redirect", "true"), permanent]),
            site("bare", &[www]),
            own_site("bare", &[("www_redirect", "true")]),
            routes("long", &["www.long.test/ v1"], &[www]),
            site("twin", &[www]),
            routes("www-twin", &["www.twin.test/ v1"], &[]),
        ])
        .await;
    let proxy = serve(&tenant).await;
    for (url, status, location) in [
        ("moved.test/x?y", 301, "https://new.test/a"),
        ("own-moved.test/x?y", 301, "https://new.test/a"),
        ("coded.test/", 308, "https://new.test/a"),
        ("kept.test/x?y=z", 301, "https://new.test/x?y=z"),
        ("away.test/", 302, "https://soon.test/"),
        ("away-coded.test/", 307, "https://soon.test/"),
        ("forced.test/a?b", 308, "https://forced.test/a?b"),
        ("own-forced.test/a?b", 308, "https://own-forced.test/a?b"),
        ("slash.test/a/", 308, "https://slash.test/a/"),
        ("retired.test/", 301, "https://new.test/a"),
        ("www.bare.test/a?b", 308, "http://bare.test/a?b"),
        ("www.own-bare.test/a?b", 308, "http://own-bare.test/a?b"),
        ("long.test/a", 308, "http://www.long.test/a"),
    ] {
        assert_redirect(&proxy.send(visit(url)).await, status, location);
    }
    for host in both("root.test") {
        let answer = proxy.send(get("/").host(&host)).await;
        let location = answer.header("location").unwrap();
        let path = location.trim_start_matches(&format!("http://{host}"));
        assert_eq!((answer.status, path), (302, "/app1"));
        assert_eq!(outcome(&proxy, get("/app1").host(&host)).await, "v1");
    }
    let served = ["bare.test/", "www.twin.test/", "forced.test/.well-known/acme-challenge/token"];
    assert_outcomes(&proxy, &served.map(|url| (url, "v1"))).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn nginxs_defaults_hold_on_its_class_and_on_no_other() {
    let tenant = Tenant::with(&[]).await;
    let _pod = tenant
        .service_with("v1", async |request| {
            let _ = http_body_util::BodyExt::collect(request.into_body()).await;
            http::Response::new(full(""))
        })
        .await;
    let hosts = ["safe.test", "lax.test", "old.test", "own-plain.test", "own-safe.test"];
    let secured = |site: Value| {
        let host = site["spec"]["rules"][0]["host"].as_str().unwrap().to_owned();
        site.tls(&host, "tls")
    };
    let alike = [
        ("https_redirect", "with_certificate"),
        ("hsts", "{max_age: 365d, include_subdomains: true}"),
    ];
    tenant
        .apply([
            secret("tls", &Certificate::new(&hosts)),
            secured(site("safe", &[])),
            secured(site("old", &[]).classless().annotated("kubernetes.io/ingress.class", "nginx")),
            secured(site("lax", &[("ssl-redirect", "false")]).setting("hsts", "false")),
            secured(own_site("plain", &[])),
            secured(own_site("safe", &alike)),
            site("open", &[("ssl-redirect", "true")]),
            site("small", &[("proxy-body-size", "2k")]),
            site("large", &[("proxy-body-size", "2m")]),
            site("endless", &[("proxy-body-size", "0")]),
            site("beaten", &[("proxy-body-size", "2k")]).setting("max_body_size", "4KiB"),
        ])
        .await;
    let proxy = serve(&tenant).await;
    tenant.warned("beaten", "IgnoredAnnotation", "proxy-body-size").await;
    for host in ["safe.test", "old.test", "own-safe.test"] {
        let answer = proxy.send(get("/a?b").host(host)).await;
        assert_redirect(&answer, 308, &format!("https://{host}/a?b"));
        assert_eq!(answer.header(HSTS), None);
        let answer = over_https(&proxy, &format!("{host}/")).await;
        assert_eq!(answer.backend(), "v1");
        assert_eq!(answer.header(HSTS), Some("max-age=31536000; includeSubDomains"));
    }
    for url in ["lax.test/", "own-plain.test/"] {
        assert_outcomes(&proxy, &[(url, "v1")]).await;
        assert_eq!(over_https(&proxy, url).await.header(HSTS), None, "{url}");
    }
    for (host, most) in [
        ("open.test", MEGABYTE),
        ("small.test", 2048),
        ("large.test", 2 * MEGABYTE),
        ("beaten.test", 4096),
    ] {
        assert_eq!(upload(&proxy, host, most).await, 200, "{host}");
        assert_eq!(upload(&proxy, host, most + 1).await, 413, "{host}");
    }
    for host in ["endless.test", "own-plain.test"] {
        assert_eq!(upload(&proxy, host, MEGABYTE + 1).await, 200, "{host}");
    }

    let without_the_flag = tenant.serve(&[]).await;
    assert_outcomes(&without_the_flag, &[("safe.test/", "404"), ("own-plain.test/", "v1")]).await;
}
