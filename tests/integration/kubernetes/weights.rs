//! Where weights are written, and which of them count.

use serde_json::json;

use super::tenant::{Tenant, next_second};
use super::{objects::*, visits::*};
use crate::support::*;

const TRAEFIK: &str = "traefik.ingress.kubernetes.io/service-weights";

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_configmap_beats_the_annotation_which_beats_a_canary() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let unlabelled =
        weights("plain", json!({ "shop": "v2=100" })).with("metadata/labels", json!({}));
    let canary = canary("canary", &["shop.test/ v2"]).nginx("canary-weight", "50");
    tenant.apply([shop(), canary, unlabelled]).await;
    let proxy = tenant.serve(&[]).await;
    let v2_gets = async |share| {
        tenant.until_weight(&proxy, "shop", "v2", share).await;
        assert_share(&sample(&proxy, "shop.test/", 400).await, "v2", share);
    };
    v2_gets(0.5).await;
    tenant.apply([shop().setting("split", "v1=99, v2=1")]).await;
    v2_gets(0.01).await;
    tenant.apply([weights("weights", json!({ "shop": "v1=75, v2=25" }))]).await;
    v2_gets(0.25).await;

    next_second().await;
    tenant.apply([weights("rival", json!({ "shop": "v1=0, v2=100" }))]).await;
    tenant.warned("rival", "Conflict", &tenant.key("weights")).await;
    v2_gets(0.25).await;
    tenant.delete("ConfigMap", "weights").await;
    v2_gets(1.0).await;
    tenant
        .apply([weights("rival", json!({ "shop": "v2=1" })).with("metadata/labels", json!({}))])
        .await;
    v2_gets(0.01).await;
    tenant.apply([shop()]).await;
    v2_gets(0.5).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_split_applies_to_the_paths_whose_service_it_names_and_keeps_users() {
    let tenant = Tenant::with(&["v1", "v2", "api", "api-v2", "docs"]).await;
    let site = ingress("shop", &["shop.test/ v1", "shop.test/api api", "shop.test/docs docs"]);
    tenant.apply([site.setting("split", "v1=1, v2=1; api=0, api-v2:http=1")]).await;
    let proxy = tenant.serve(&[]).await;
    assert_pinned(&proxy, "shop.test/api", &[], "api-v2").await;
    assert_pinned(&proxy, "shop.test/docs", &[], "docs").await;
    assert_share(&sample(&proxy, "shop.test/", 300).await, "v2", 0.5);

    let first = proxy.send(visit("shop.test/")).await;
    assert_eq!(first.echoed("x-splitway-variant"), Some(first.backend()));
    assert_pinned(&proxy, "shop.test/", &[("cookie", &cookie_of(&first))], first.backend()).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn weights_are_read_as_people_type_them() {
    let forms = [
        "v1=75,v2=25",
        "  v1 = 75 ,  v2 = 25 ; ",
        "\u{feff}v1=75, v2=25\r\n",
        "v1=75\r\nv2=25\r\n",
        "V1=75%, V2=25%",
        "\"v1=0.75, v2=0.25\"",
        "{v1: 3, v2: 1}",
        "\u{feff}v1: 75%\r\nv2: 25%\r\n",
        "  v1: 75\n  v2: 25\n",
        "- {v1: 75, v2: 25}",
    ];
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let (mut objects, mut map) = (Vec::new(), json!({}));
    let site = |name: &str| ingress(name, &[&format!("{name}.test/ v1")]);
    for (index, form) in forms.into_iter().enumerate() {
        objects.push(site(&format!("annotated-{index}")).setting("split", form));
        objects.push(site(&format!("mapped-{index}")));
        map[format!("mapped-{index}")] = form.into();
    }
    tenant.apply(objects.into_iter().chain([weights("weights", map)])).await;
    let proxy = tenant.serve(&[]).await;
    assert_eq!(proxy.routes().await["problems"], json!([]));
    for index in 0..forms.len() {
        for place in ["annotated", "mapped"] {
            tenant.until_weight(&proxy, &format!("{place}-{index}"), "v2", 0.25).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn traefiks_weights_are_drawn_per_request_and_unlisted_services_share_the_rest() {
    let tenant = Tenant::with(&["v1", "v2", "v3"]).await;
    let site = ingress("shop", &["shop.test/ v1", "shop.test/ v2", "shop.test/ v3"]);
    tenant.apply([site.clone().annotated(TRAEFIK, "v3: 50%\n")]).await;
    let proxy = tenant.serve(&[]).await;
    let backends = sample(&proxy, "shop.test/", 600).await;
    for (name, share) in [("v1", 0.25), ("v2", 0.25), ("v3", 0.5)] {
        assert_share(&backends, name, share);
    }
    assert_eq!(proxy.send(visit("shop.test/")).await.header("set-cookie"), None);

    tenant.apply([site.clone().annotated(TRAEFIK, "v1: 99.5%\nv2: 0.5%\nv3: 0%")]).await;
    tenant.until_weight(&proxy, "shop", "v2", 0.005).await;
    tenant.apply([site.clone().annotated(TRAEFIK, "v1: 90%\nv2: 20%")]).await;
    tenant.warned("shop", "InvalidSetting", "add up to 110").await;
    tenant.until_weight(&proxy, "shop", "v2", 0.005).await;
    tenant.apply([site.annotated(TRAEFIK, "v3: 50%").setting("split", "v1=0, v2=1")]).await;
    tenant.until_weight(&proxy, "shop", "v2", 1.0).await;
}
