//! The directives of snippets that a plain nginx lacks, and what snippets may not do.

use super::forward_auth::oauth2_proxy;
use super::*;
use crate::kubernetes::visits::*;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn headers_are_set_and_cleared_on_every_answer_and_request() {
    let tenant = Tenant::with(&["v1"]).await;
    let _auth = tenant.service_with("auth", oauth2_proxy).await;
    let snippet = "more_set_headers 'X-Frame-Options: DENY' \"X-Id: $namespace/$ingress_name\";\r\n\
         more_clear_headers X-Echo-X-Cleared* Server;\r\n\
         more_set_input_headers 'X-In: $service_name:$service_port';\r\n\
         more_clear_input_headers X-Debug;\r\n\
         proxy_set_header X-Forwarded-Proto https;\r\n\
         proxy_set_header Connection \"upgrade\";";
    let asks = [
        ("auth-url", "http://auth/oauth2/auth"),
        ("auth-snippet", "proxy_set_header X-Original-Method $request_method-$host;"),
        ("auth-response-headers", "x-asked"),
    ];
    let text = [("configuration-snippet", "add_header X-Path $uri; return 302 $uri;")];
    tenant
        .apply([
            site("shop", &[("configuration-snippet", snippet)]),
            site(
                "office",
                &[("configuration-snippet", snippet), ("allowlist-source-range", "10.0.0.0/8")],
            ),
            site("asks", &asks),
            site("text", &text),
            ingress("own", &["own.test/ v1"]).nginx("configuration-snippet", snippet),
        ])
        .await;
    let proxy = serve(&tenant).await;

    let call = visit("shop.test/").header("x-debug", "1").header("x-cleared-too", "1");
    let answer = proxy.send(call).await;
    let shown =
        ["x-frame-options", "x-id", "server", "x-echo-x-cleared-too"].map(|it| answer.header(it));
    assert_eq!(shown, [Some("DENY"), Some(&*tenant.key("shop")), None, None]);
    let sent = ["x-in", "x-debug", "x-forwarded-proto", "connection"].map(|it| answer.echoed(it));
    assert_eq!(sent, [Some("v1:80"), None, Some("https"), None]);
    let refusal = proxy.send(visit("office.test/")).await;
    assert_eq!((refusal.status, refusal.header("x-frame-options")), (403, Some("DENY")));

    let asked = proxy.send(visit("asks.test/").header("cookie", "session=ann")).await;
    assert!(asked.echoed("x-asked").unwrap().starts_with("GET GET-asks.test "), "{asked:?}");

    // A client's path can neither add a header nor name another host.
    let answer = proxy.send(visit("text.test/%5Cevil.test/%0d%0ax-a:%201")).await;
    assert_redirect(&answer, 302, "/%5Cevil.test/%0D%0Ax-a:%201");
    assert_eq!(answer.header("x-a"), None);

    assert_outcomes(&proxy, &[("own.test/", "503")]).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_server_snippet_comes_and_goes_for_the_whole_host() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let owner = |snippet| routes("app", &["shop.test/app v1"], &[("server-snippet", snippet)]);
    tenant.apply([routes("api", &["shop.test/api v2"], &[])]).await;
    let proxy = serve_cleanly(&tenant).await;
    for (snippet, wanted) in [
        ("location /api/metrics { return 403; }", "403"),
        ("location /api/metrics { allow 10.0.0.0/8; deny all; }", "503"),
        ("location /api/metrics { return 404; }", "404"),
        ("", "v2"),
    ] {
        tenant.apply([owner(snippet)]).await;
        until_outcome(&proxy, "shop.test/api/metrics", wanted).await;
        if wanted == "503" {
            tenant.warned("app", "RouteClosed", "line 1, `allow`").await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_server_snippet_reaches_no_further_than_its_class_and_the_operator_allow() {
    let tenant = Tenant::with(&["v1"]).await;
    let neighbour = tenant.neighbour_with(&["other"]).await;
    let guard = [("server-snippet", "location /admin { return 403; }")];
    let by_name = [
        ("server-snippet", "if ($host != $server_name) { return 410; }"),
        ("server-alias", "alias.test"),
    ];
    let signed = [
        ("auth-tls-secret", "ca"),
        ("configuration-snippet", "return 302 https://files.test/signed;"),
    ];
    let bare = |name: &str, annotations| {
        routes(&format!("{name}-bare"), &[], annotations)
            .with("spec/rules", json!([{ "host": format!("{name}.test") }]))
    };
    tenant
        .apply([
            site("shop", &[]),
            ingress("own", &["shop.test/own v1", "new.wide.test/new v1"]),
            routes("wide", &["*.wide.test/ v1"], &guard),
            site("guarded", &[]),
            bare("guarded", &guard),
            site("closed", &[]),
            bare("closed", &[("server-snippet", "deny all;")]),
            bare("moved", &[("server-snippet", "return 301 https://shop.test;")]),
            site("named", &by_name),
            opaque_secret("ca", json!({ "ca.crt": Certificate::authority_pem() })),
            secret("tls", &Certificate::new(&["signed.test"])),
            site("signed", &signed).tls("signed.test", "tls"),
            config_map(json!({})),
        ])
        .await;
    neighbour
        .apply([routes("guest", &["shop.test/guest other"], &[("server-snippet", "return 418;")])])
        .await;
    let flag = format!("--ingress-nginx-configmap={}", tenant.key("controller"));
    let proxy = tenant.serve_with(&neighbour, &["--ingress-nginx", &flag]).await;
    let outcomes = [
        ("shop.test/", "v1"),
        ("shop.test/guest", "418"),
        ("new.wide.test/admin", "403"),
        ("guarded.test/admin", "403"),
        ("closed.test/", "503"),
        ("moved.test/any", "301"),
        ("named.test/", "v1"),
        ("alias.test/", "410"),
    ];
    assert_outcomes(&proxy, &outcomes).await;
    assert_eq!(over_https(&proxy, "signed.test/").await.status, 400);

    tenant.apply([config_map(json!({ "allow-snippet-annotations": "true" }))]).await;
    until_outcome(&proxy, "shop.test/", "418").await;
    assert_outcomes(&proxy, &[("shop.test/own", "v1")]).await;
    tenant.apply([config_map(json!({ "allow-snippet-annotations": "false" }))]).await;
    until_outcome(&proxy, "shop.test/guest", "other").await;
    neighbour.warned("guest", "IgnoredAnnotation", "does not allow snippets").await;
}

fn config_map(data: Value) -> Value {
    super::config_map::config_map("controller", data)
}
