//! Which Ingresses are served, and which requests their rules take.

use serde_json::json;

use super::{objects::*, tenant::Tenant, visits::*};

const OLD_CLASS: &str = "kubernetes.io/ingress.class";

fn of_class(name: &str, class: &str) -> serde_json::Value {
    ingress(name, &[&format!("{name}.test/ v1")]).with("spec/ingressClassName", class)
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn an_ingress_is_served_by_its_class_the_old_annotation_or_the_default_class() {
    let tenant = Tenant::alone_with(&["v1"]).await;
    let our_class = class("ours", "splitway.io/ingress-controller");
    tenant
        .apply([
            our_class.clone(),
            class("theirs", "example.com/other"),
            of_class("ours", "ours"),
            of_class("theirs", "theirs"),
            of_class("unknown", "unknown"),
            of_class("nginx", "nginx"),
            of_class("old", "").classless().annotated(OLD_CLASS, "ours"),
            of_class("old-theirs", "").classless().annotated(OLD_CLASS, "theirs"),
            of_class("none", "").classless(),
            shop(),
        ])
        .await;
    let proxy = tenant.serve(&["--ingress-class=ours"]).await;
    assert_outcomes(&proxy, &[("ours.test/", "v1"), ("old.test/", "v1")]).await;
    for name in ["theirs", "unknown", "nginx", "old-theirs", "none", "shop"] {
        assert_outcomes(&proxy, &[(&format!("{name}.test/"), "404")]).await;
    }

    let default = "ingressclass.kubernetes.io/is-default-class";
    tenant.apply([our_class.annotated(default, "true")]).await;
    until_outcome(&proxy, "none.test/", "v1").await;
    assert_outcomes(&proxy, &[("old-theirs.test/", "404")]).await;
    tenant.delete("IngressClass", "ours").await;
    until_outcome(&proxy, "none.test/", "404").await;
    tenant.apply([of_class("ours", "theirs")]).await;
    until_outcome(&proxy, "ours.test/", "404").await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn ingress_nginx_goes_by_the_field_where_the_old_annotation_names_another_class() {
    let tenant = Tenant::with(&["v1"]).await;
    // The API server takes both only in an update.
    let names = ["to-nginx", "from-nginx", "own"];
    tenant.apply(names.map(|name| of_class(name, "theirs"))).await;
    tenant
        .apply([
            of_class("to-nginx", "nginx").annotated(OLD_CLASS, "theirs"),
            of_class("from-nginx", "theirs").annotated(OLD_CLASS, "nginx"),
            of_class("own", "nginx").annotated(OLD_CLASS, "splitway"),
        ])
        .await;
    let proxy = tenant.serve(&["--ingress-nginx"]).await;
    assert_outcomes(&proxy, &[("from-nginx.test/", "404")]).await;
    for (url, scheme) in [("to-nginx.test/", Some("http")), ("own.test/", None)] {
        let answer = proxy.send(visit(url)).await;
        assert_eq!((answer.backend(), answer.echoed("x-scheme")), ("v1", scheme));
    }
}

/// The examples of Kubernetes's own page on Ingress.
#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn paths_and_wildcard_hosts_match_as_the_spec_says() {
    let tenant = Tenant::with(&["v1", "v2", "v3"]).await;
    let rules = [
        "exact.test/foo v1 Exact",
        "exact.test/bar/ v1 Exact",
        "prefix.test/foo v1",
        "prefix.test/aaa/bbb/ v2",
        "longest.test/ v1",
        "longest.test/aaa/bbb v3",
        "longest.test/aaa v2",
        "mixed.test/foo v1",
        "mixed.test/foo v2 Exact",
        "own.test/foo v1 ImplementationSpecific",
        "*.foo.test/ v1",
        "www.foo.test/ v2",
        "/anywhere v3",
    ];
    tenant.apply([ingress("shop", &rules)]).await;
    let proxy = tenant.serve(&[]).await;
    for (host, expected) in [
        (
            "exact.test",
            &[("/foo", "v1"), ("/foo?a=b", "v1"), ("/foo/", "404"), ("/FOO", "404")][..],
        ),
        ("exact.test", &[("/bar/", "v1"), ("/bar", "404")]),
        ("prefix.test", &[("/foo", "v1"), ("/foo/", "v1"), ("/foo/x", "v1"), ("/foox", "404")]),
        ("prefix.test", &[("/aaa/bbb", "v2"), ("/aaa/bbb/ccc", "v2"), ("/aaa/bbbxyz", "404")]),
        ("longest.test", &[("/ccc", "v1"), ("/aaa/ccc", "v2"), ("/aaa/bbb", "v3")]),
        ("mixed.test", &[("/foo", "v2"), ("/foo/", "v1")]),
        ("own.test", &[("/foo/x", "v1"), ("/foox", "404")]),
        ("bar.foo.test", &[("/", "v1")]),
        ("WWW.foo.test:8080", &[("/", "v2")]),
        ("baz.bar.foo.test", &[("/", "404")]),
        ("foo.test", &[("/", "404"), ("/anywhere", "v3")]),
    ] {
        for (path, wanted) in expected {
            assert_outcomes(&proxy, &[(&format!("{host}{path}"), wanted)]).await;
        }
    }
    assert_eq!(proxy.routes().await["problems"], json!([]));

    tenant.delete("Ingress", "shop").await;
    until_outcome(&proxy, "longest.test/", "404").await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_default_backend_takes_what_no_rule_does() {
    let tenant = Tenant::with(&["v1", "v2", "v3"]).await;
    let bucket =
        json!({ "resource": { "apiGroup": "example.com", "kind": "Bucket", "name": "a" } });
    tenant
        .apply([
            ingress("all", &[]).with("spec/defaultBackend", backend("v3")),
            ingress("bucket", &["bucket.test/api v1"]).with("spec/defaultBackend", bucket),
            ingress("shop", &["shop.test/api v1"]).with("spec/defaultBackend", backend("v2")),
            ingress("shop-docs", &["shop.test/docs v1"]),
        ])
        .await;
    let proxy = tenant.serve(&[]).await;
    let on_its_host = [("shop.test/api", "v1"), ("shop.test/docs", "v1"), ("shop.test/x", "v2")];
    assert_outcomes(&proxy, &on_its_host).await;
    assert_outcomes(&proxy, &[("other.test/", "v3"), ("bucket.test/api", "v1")]).await;
    tenant.warned("bucket", "InvalidPath", "only a Service").await;

    tenant.delete("Ingress", "all").await;
    until_outcome(&proxy, "other.test/", "v2").await;
}
