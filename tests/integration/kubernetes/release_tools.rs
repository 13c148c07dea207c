//! Objects as Flagger and Argo Rollouts write them, and the queries that Flagger judges by.

use http::Response;
use serde_json::{Value, json};

use super::{objects::*, tenant::Tenant, visits::*};
use crate::support::cluster::pod_address;
use crate::support::*;

/// Both tools copy the whole Ingress, with the paths that take no part in the release.
fn site(name: &str, service: &str) -> Value {
    ingress(name, &[&format!("shop.test/ {service}"), "shop.test/docs docs"])
        .with("spec/ingressClassName", "nginx")
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_release_by_flagger_moves_only_its_own_paths() {
    let tenant = Tenant::alone_with(&["shop", "shop-canary", "docs"]).await;
    // Flagger copies the annotations too.
    let site =
        |name, service| site(name, service).setting("response_headers", "set: {x-site: shop}");
    let step = |weight| {
        site("shop-canary", "shop-canary").nginx("canary", "true").nginx("canary-weight", weight)
    };
    tenant.apply([class("nginx", "k8s.io/ingress-nginx"), site("shop", "shop"), step("0")]).await;
    let proxy = tenant.serve(&["--ingress-nginx"]).await;
    assert_pinned(&proxy, "shop.test/", &[], "shop").await;

    tenant.apply([step("50")]).await;
    tenant.until_weight(&proxy, "shop", "shop-canary", 0.5).await;
    assert_share(&sample(&proxy, "shop.test/", 300).await, "shop-canary", 0.5);
    assert_pinned(&proxy, "shop.test/docs", &[], "docs").await;

    let ab_test =
        step("0").nginx("canary-by-header", "x-canary").nginx("canary-by-header-value", "insider");
    tenant.apply([ab_test]).await;
    tenant.until_weight(&proxy, "shop", "shop-canary", 0.0).await;
    let insider = || visit("shop.test/").header("x-canary", "insider");
    let answer = proxy.send(insider()).await;
    assert_eq!((answer.backend(), answer.header("x-site")), ("shop-canary", Some("shop")));

    tenant.apply([step("0")]).await;
    until("the test to end", async || outcome(&proxy, insider()).await == "shop").await;
    assert_eq!(proxy.routes().await["problems"], json!([]));
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_release_by_argo_rollouts_ends_with_the_stable_service_on_the_new_pods() {
    let tenant = Tenant::with(&["stable", "next", "docs"]).await;
    let site = |name, service| {
        site(name, service)
            .classless()
            .annotated("kubernetes.io/ingress.class", "nginx")
            .tls("shop.test", "tls")
    };
    let step = |weight| {
        site("rollout-shop-canary", "next")
            .nginx("canary", "true")
            .nginx("canary-weight", weight)
            .nginx("canary-weight-total", "1000")
    };
    let certificate = secret("tls", &Certificate::new(&["shop.test"]));
    tenant.apply([certificate, site("shop", "stable"), step("1")]).await;
    let proxy = tenant.serve(&["--ingress-nginx"]).await;
    tenant.until_weight(&proxy, "shop", "next", 0.001).await;

    tenant.apply([step("1000")]).await;
    tenant.until_weight(&proxy, "shop", "next", 1.0).await;
    let mut client = Client::tls(proxy.address("https"), "shop.test", Protocol::Http2).await;
    assert_eq!(client.send(get("/")).await.backend(), "next");
    assert_eq!(client.send(get("/docs")).await.backend(), "docs");

    tenant.service_of("stable", &[tenant.pod("next")]).await;
    tenant.apply([step("0")]).await;
    tenant.until_weight(&proxy, "shop", "next", 0.0).await;
    until("the new pods", async || count(&client.sample(40, |_| get("/")).await, "next") == 40)
        .await;
    assert_eq!(proxy.routes().await["problems"], json!([]));
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn flaggers_own_queries_judge_the_canary_alone() {
    let tenant = Tenant::with(&["shop", "docs"]).await;
    let pod = Backend::start_at((pod_address(), 0).into(), "canary", async |request| {
        Response::builder().status(&request.uri().path()[1..]).body(full("")).unwrap()
    })
    .await;
    tenant
        .apply([
            service("shop-canary", json!([{ "port": 80 }])),
            slice("shop-canary", "", pod.address, json!({})),
            site("shop", "shop"),
            site("shop-canary", "shop-canary")
                .nginx("canary", "true")
                .nginx("canary-by-header", "x-canary"),
        ])
        .await;
    let proxy = tenant.serve(&["--ingress-nginx"]).await;
    let traffic = async || {
        sample(&proxy, "shop.test/", 4).await;
        for url in ["shop.test/200", "shop.test/404", "shop.test/200", "shop.test/500"] {
            proxy.send(visit(url).header("x-canary", "always")).await;
        }
    };
    traffic().await;
    let namespace = &tenant.name;
    let labels = format!(r#"namespace="{namespace}",ingress="shop",service="shop""#);
    let requests = |canary: &str| {
        format!(r#"nginx_ingress_controller_requests{{{labels},canary="{canary}"}}"#)
    };
    proxy.metric_becomes(&requests(&format!("{namespace}-shop-canary-80")), 4.0).await;
    proxy.metric_becomes(&requests(""), 4.0).await;

    let prometheus = Prometheus::scraping(&[("splitway", "a", proxy.address("admin"))]).await;
    let rate = |family: &str, more: &str| {
        let selector = format!(r#"namespace="{namespace}",ingress="shop",canary!=""{more}"#);
        format!("sum(rate(nginx_ingress_controller_{family}{{{selector}}}[1m]))")
    };
    let success =
        format!("{} / {} * 100", rate("requests", r#",status!~"5.*""#), rate("requests", ""));
    let [sum, count] =
        ["sum", "count"].map(|part| rate(&format!("response_duration_seconds_{part}"), ""));
    until("a success rate of 75", async || {
        traffic().await;
        prometheus.value(&success).await.is_some_and(|rate| (rate - 75.0).abs() < 1.0)
    })
    .await;
    assert!(prometheus.value(&format!("{sum} / {count} * 1000")).await.unwrap() > 0.0);
}
