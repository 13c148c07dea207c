//! ingress-nginx's own ConfigMap.

use super::forward_auth::oauth2_proxy;
use super::*;
use crate::kubernetes::visits::*;

const NAME: &str = "edge-ingress-nginx-controller";

pub(super) fn config_map(name: &str, data: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data })
}

async fn serve_by(tenant: &Tenant, data: Value) -> Replica {
    tenant.apply([config_map(NAME, data)]).await;
    let flag = format!("--ingress-nginx-configmap={}", tenant.key(NAME));
    tenant.serve(&["--ingress-nginx", &flag]).await
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn its_guards_are_found_by_the_class_and_outlast_ingress_nginx() {
    let tenant = Tenant::alone_with(&["v1"]).await;
    let labels =
        json!({ "app.kubernetes.io/name": "ingress-nginx", "app.kubernetes.io/instance": "edge" });
    let class = class("nginx", "k8s.io/ingress-nginx")
        .with("metadata/labels", labels)
        .annotated("meta.helm.sh/release-namespace", &tenant.name);
    let office = |range: &str| config_map(NAME, json!({ "whitelist-source-range": range }));
    tenant
        .apply([
            class,
            office("10.0.0.0/8"),
            site("shop", &[]),
            site("local", &[("allowlist-source-range", "127.0.0.1")]),
            own_site("shop", &[]),
        ])
        .await;
    let release = tenant.cluster().install(json!({ "ingressNginx": true })).await;
    let proxy = release.start().await;
    let guarded = [("shop.test/", "403"), ("local.test/", "v1"), ("own-shop.test/", "v1")];
    assert_outcomes(&proxy, &guarded).await;

    for (range, wanted) in
        [("127.0.0.0/8", "v1"), ("10.0.0.0/33", "503"), (" 10.0.0.0/8,\r\n", "403")]
    {
        tenant.apply([office(range)]).await;
        until_outcome(&proxy, "shop.test/", wanted).await;
        if wanted == "503" {
            tenant.warned("shop", "RouteClosed", "in ingress-nginx's ConfigMap").await;
        }
    }

    tenant.delete("ConfigMap", NAME).await;
    tenant.delete("IngressClass", "nginx").await;
    // Another controller's ConfigMap, in the usual place, does not take over.
    let namespace =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "ingress-nginx" } });
    let api = crate::support::cluster::Api::connect().await;
    api.apply("", &namespace).await;
    api.apply("ingress-nginx", &config_map("ingress-nginx-controller", json!({}))).await;
    let restarted = release.start().await;
    api.delete("ingress-nginx", "ConfigMap", "ingress-nginx-controller").await;
    assert_outcomes(&restarted, &guarded).await;
    let copy = format!("{}-nginx-nginx", release.name);
    release
        .home
        .patch("ConfigMap", &copy, json!({ "data": { "whitelist-source-range": "" } }))
        .await;
    until_outcome(&restarted, "shop.test/", "v1").await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn what_cannot_be_read_or_served_closes_the_class() {
    let tenant = Tenant::with(&["v1"]).await;
    let neighbour = tenant.neighbour_with(&[]).await;
    tenant
        .apply([
            site("shop", &[]),
            site("off", &[("enable-modsecurity", "false")]),
            own_site("shop", &[]),
        ])
        .await;
    let unwatched = format!("--ingress-nginx-configmap=nginx={}", neighbour.key(NAME));
    let proxy = tenant.serve(&["--ingress-nginx", &unwatched]).await;
    assert_outcomes(&proxy, &[("shop.test/", "503"), ("own-shop.test/", "v1")]).await;
    tenant.warned("shop", "RouteClosed", "RBAC must allow").await;
    drop(proxy);

    let proxy = serve_by(&tenant, json!({ "enable-modsecurity": "true" })).await;
    assert_outcomes(&proxy, &[("shop.test/", "503"), ("off.test/", "v1")]).await;
    for (data, wanted) in [
        (json!({ "location-snippet": "deny all;" }), "503"),
        (json!({ "http-snippet": "map $a $b { default 1; }" }), "v1"),
        (json!({ "http-snippet": "deny 10.0.0.1;" }), "503"),
        (json!({ "block-cidrs": "127.0.0.0/24" }), "403"),
        (json!({ "server-snippet": "location ~ ^/ { return 410; }" }), "410"),
    ] {
        tenant.apply([config_map(NAME, data)]).await;
        until_outcome(&proxy, "off.test/", wanted).await;
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn its_keys_are_the_defaults_of_the_class() {
    let tenant = Tenant::with(&["v1"]).await;
    let neighbour = tenant.neighbour_with(&[]).await;
    let _auth = neighbour.service_with("auth", oauth2_proxy).await;
    let open = ("enable-global-auth", "false");
    tenant
        .apply([
            routes("shop", &["shop.test/ v1", "shop.test/public v1"], &[]),
            site("open", &[open]),
            site("off", &[("enable-global-auth", "off")]),
            site("large", &[open, ("proxy-body-size", "1m")]),
            site("secure", &[open]).tls("secure.test", "tls"),
            secret("tls", &Certificate::new(&["secure.test"])),
            config_map("answers", json!({ "X-Frame-Options": "DENY" })),
            config_map("requests", json!({ "X-Edge": "$host", "X-Geo": "$geoip2_city" })),
            config_map(
                NAME,
                json!({
                    "global-auth-url": format!("http://auth.{}.svc/oauth2/auth", neighbour.name),
                    "global-auth-response-headers": "x-auth-request-user",
                    "no-auth-locations": "/public",
                    "proxy-body-size": "4",
                    "hsts-max-age": "60",
                    "hsts-preload": "true",
                    "http-redirect-code": "301",
                    "use-gzip": "true",
                    "add-headers": tenant.key("answers"),
                    "proxy-set-headers": tenant.key("requests"),
                    "hide-headers": "x-echo-method",
                    "block-user-agents": "~*evilbot, curl",
                    "enable-underscores-in-headers": "true",
                }),
            ),
        ])
        .await;
    let flag = format!("--ingress-nginx-configmap={}", tenant.key(NAME));
    let proxy = tenant.serve_with(&neighbour, &["--ingress-nginx", &flag]).await;
    let problems = proxy.routes().await["problems"].take();
    assert!(
        problems.as_array().unwrap().len() == 1 && problems.to_string().contains("$geoip2_city")
    );

    let outcomes = [("shop.test/", "401"), ("off.test/", "401"), ("shop.test/public/a", "v1")];
    assert_outcomes(&proxy, &outcomes).await;
    let ann = proxy.send(visit("shop.test/").header("cookie", "session=ann")).await;
    assert_eq!(ann.echoed("x-auth-request-user"), Some("ann"));
    for (host, wanted) in [("open.test", "413"), ("large.test", "v1")] {
        assert_eq!(outcome(&proxy, post("/", full("12345")).host(host)).await, wanted);
    }
    assert_redirect(&proxy.send(visit("secure.test/")).await, 301, "https://secure.test/");
    let hsts = over_https(&proxy, "secure.test/").await;
    assert_eq!(
        hsts.header("strict-transport-security"),
        Some("max-age=60; includeSubDomains; preload")
    );
    let answer = proxy.send(visit("open.test/").header("x-geo", "forged").header("a_b", "1")).await;
    assert_eq!(answer.header("x-frame-options"), Some("DENY"));
    let sent = ["x-edge", "x-geo", "method", "a_b"].map(|name| answer.echoed(name));
    assert_eq!(sent, [Some("open.test"), None, None, Some("1")]);
    let typed = config_map("answers", json!({ "Content-Type": "text/css" }));
    tenant.apply([typed]).await;
    let styles = || {
        post("/", full(vec![b' '; 300])).host("large.test").header("accept-encoding", "br, gzip")
    };
    until("gzip", async || proxy.send(styles()).await.header("content-encoding") == Some("gzip"))
        .await;
    tenant.delete("ConfigMap", "requests").await;
    until("the problem", async || {
        proxy.routes().await["problems"].to_string().contains("its last headers")
    })
    .await;
    let answer = proxy.send(visit("open.test/").header("x-edge", "forged")).await;
    assert_eq!(answer.echoed("x-edge"), Some("open.test"));
    for (agent, wanted) in [("an EvilBot/1", "403"), ("Curl", "403"), ("curl/8", "v1")] {
        assert_eq!(outcome(&proxy, visit("open.test/").header("user-agent", agent)).await, wanted);
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn its_proxies_are_believed_on_its_own_class_alone() {
    let tenant = Tenant::with(&["v1"]).await;
    let office = "192.0.2.0/24";
    tenant
        .apply([
            site("shop", &[("allowlist-source-range", office), ("force-ssl-redirect", "true")]),
            own_site("shop", &[("allow", office)]),
            site("bare", &[("from-to-www-redirect", "true")]),
        ])
        .await;
    let data =
        json!({ "use-forwarded-headers": "true", "proxy-real-ip-cidr": "127.0.0.1, 10.0.0.0/8" });
    let proxy = serve_by(&tenant, data).await;
    let ask = async |from: u8, before: &str, host: &str, headers: &str| {
        let mut wire = Wire::connect_from([127, 0, 0, from].into(), proxy.address("http")).await;
        wire.send(format!("{before}GET / HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n")).await;
        wire.try_message().await
    };
    let claim = "x-forwarded-for: 192.0.2.9, 10.0.0.1\r\nx-forwarded-proto: https\r\n";
    let answer = ask(1, "", "shop.test", claim).await.unwrap();
    let told = ["x-forwarded-for", "x-real-ip", "x-scheme"].map(|name| answer.echoed(name));
    assert_eq!(told, ["192.0.2.9", "192.0.2.9", "https"].map(Some));
    assert_eq!(answer.header("strict-transport-security"), None);
    let twin = ask(1, "", "www.bare.test", claim).await.unwrap();
    assert_eq!(twin.header("location"), Some("https://bare.test/"));
    assert_eq!(ask(2, "", "shop.test", claim).await.unwrap().status(), 308);
    assert_eq!(ask(1, "", "own-shop.test", claim).await.unwrap().status(), 403);
    for (reported, seen) in [("cdn.test, other.test", "cdn.test"), ("a/b", "shop.test")] {
        let named = format!("x-forwarded-host: {reported}\r\n");
        let answer = ask(1, "", "shop.test", &format!("{claim}{named}")).await.unwrap();
        assert_eq!(answer.echoed("host"), Some(seen));
        for (from, host) in [(1, seen), (2, "shop.test")] {
            let answer = ask(from, "", "shop.test", &named).await.unwrap();
            assert_eq!(answer.header("location"), Some(&*format!("https://{host}/")));
        }
    }

    let data =
        json!({ "use-forwarded-headers": "true", "forwarded-for-header": "CF-Connecting-IP" });
    tenant.apply([config_map(NAME, data)]).await;
    until("the other header", async || {
        ask(2, "", "shop.test", claim).await.unwrap().status() == 403
    })
    .await;
    let by_cdn = format!("{claim}cf-connecting-ip: 192.0.2.5\r\n");
    assert_eq!(
        ask(2, "", "shop.test", &by_cdn).await.unwrap().echoed("x-real-ip"),
        Some("192.0.2.5")
    );

    tenant.apply([config_map(NAME, json!({ "enable-real-ip": "true" }))]).await;
    until("the scheme to count no more", async || {
        ask(2, "", "shop.test", claim).await.unwrap().status() == 308
    })
    .await;

    // Under the PROXY protocol a client cannot name itself in a header.
    tenant
        .apply([
            config_map(NAME, json!({ "use-proxy-protocol": "true" })),
            site("shop", &[("allowlist-source-range", office)]),
        ])
        .await;
    let from = |client| format!("PROXY TCP4 {client} 192.0.2.200 4711 80\r\n");
    until("the PROXY protocol", async || {
        ask(1, &from("192.0.2.9"), "shop.test", "").await.is_some_and(|it| it.status() == 200)
    })
    .await;
    assert_eq!(ask(1, &from("198.51.100.1"), "shop.test", claim).await.unwrap().status(), 403);
    assert!(ask(1, "", "shop.test", claim).await.is_none());
    let by_1234 = ask(1, "PROXY TCP4 192.0.2.9 192.0.2.200 4711 1234\r\n", "shop.test", "").await;
    assert_eq!(by_1234.unwrap().echoed("x-forwarded-port"), Some("1234"));

    // A CDN is believed behind a balancer, which has ended TLS if it names port 443.
    let data = json!({
        "use-proxy-protocol": "true",
        "use-forwarded-headers": "true",
        "proxy-real-ip-cidr": "127.0.0.1, 10.0.0.0/8",
    });
    let shop = site("shop", &[("allowlist-source-range", office), ("force-ssl-redirect", "true")]);
    tenant.apply([config_map(NAME, data), shop]).await;
    let status = async |source: &str, port: u16| {
        let header = format!("PROXY TCP4 {source} 192.0.2.200 4711 {port}\r\n");
        ask(1, &header, "shop.test", "x-forwarded-for: 192.0.2.9\r\n").await.unwrap().status()
    };
    until("the redirect", async || status("10.0.0.1", 80).await == 308).await;
    until("the CDN to be believed", async || status("10.0.0.1", 443).await == 200).await;
    assert_eq!(status("198.51.100.1", 443).await, 403);
}
