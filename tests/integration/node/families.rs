//! IPv6. `tests/run node` gives each test a cluster of the IP families that it is named after.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::rig::*;
use crate::support::cluster::ingress;
use crate::support::{Protocol, get};

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn ipv6() {
    everything_works_over(&["IPv6"], json!({})).await;
}

/// This cluster's Services prefer IPv4, and its pods IPv6.
#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn dual_stack() {
    let families = ["IPv6", "IPv4"];
    let service = json!({"ipFamilyPolicy": "RequireDualStack", "ipFamilies": families});
    everything_works_over(&families, service).await;
}

/// The IP addresses under `field` in each item of a list.
fn addresses(list: &Value, field: &str) -> Vec<IpAddr> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item[field].as_str().unwrap().parse().unwrap()).collect()
}

fn family(address: &IpAddr) -> &'static str {
    if address.is_ipv6() { "IPv6" } else { "IPv4" }
}

async fn everything_works_over(families: &[&str], service: Value) {
    let node = Node::join().await;
    node.apply(&ingress("shop", HOST, "v1", &[])).await;
    let values = json!({"service": service, "workloads": {"enabled": true}});
    let (splitway, ..) = tokio::join!(node.install(values), node.deploy("v1"), node.deploy("v2"));
    let (name, home) = (&splitway.release.name, &splitway.release.home);
    let assert_families =
        |all: &[IpAddr]| assert_eq!(Vec::from_iter(all.iter().map(family)), families);
    for pod in home.list("Pod").await {
        assert_families(&addresses(&pod["status"]["podIPs"], "ip"));
    }
    until("the webhook to be called", async || home.reaches_webhook(name).await).await;

    let balancer = addresses(&splitway.service["status"]["loadBalancer"]["ingress"], "ip");
    assert_families(&balancer);
    until("the Ingress to show every address", async || {
        let ingress = node.get("Ingress", "shop").await;
        let shown = addresses(&ingress["status"]["loadBalancer"]["ingress"], "ip");
        balancer.iter().all(|address| shown.contains(address))
    })
    .await;
    node.gateway("splitway", 80, "v1").await;
    let gateway = addresses(&node.get("Gateway", "web").await["status"]["addresses"], "value");
    assert_eq!(gateway.len(), families.len());

    let plain = balancer.iter().chain(&gateway).map(|ip| Endpoint::plain((*ip, 80)));
    for endpoint in plain.chain(balancer.iter().map(|ip| Endpoint::tls((*ip, 443)))) {
        endpoint.leads_to(HOST, "v1").await;
        let answer = endpoint.connect(Protocol::Http2).await.unwrap().send(get("/")).await;
        let client: IpAddr = answer.echoed("x-forwarded-for").unwrap().parse().unwrap();
        assert_eq!(family(&client), family(&endpoint.address.ip()), "{client}");
    }

    // A step ends only once the leader has heard from the other replica.
    node.annotate("shop", "splitway.io/rollout", "{to: v2, steps: [50], min_step: 1s}").await;
    splitway.http().leads_to(HOST, "v2").await;
}
