//! What an installation as a whole promises: its chart, its start, its state and its failures.

mod addresses;
mod chart;
mod failures;
mod starting;
mod state;

use serde_json::json;

use crate::support::cluster::{Cluster, Replica, ingress, weights};
use crate::support::{Backend, assert_share, count, get, until};

const HOST: &str = "shop.test";
const SPLIT: &str = "splitway.io/split";

/// The Ingress `shop`, split between `shop-v1` and `shop-v2`, which have one pod each.
async fn shop(cluster: &Cluster, split: &str) -> [Vec<Backend>; 2] {
    let pods = [cluster.service("shop-v1", 1).await, cluster.service("shop-v2", 1).await];
    cluster.apply(&ingress("shop", HOST, "shop-v1", &[(SPLIT, split)])).await;
    pods
}

async fn sample(replica: &Replica, total: usize) -> Vec<String> {
    replica.client().await.sample(total, |_| get("/").host(HOST)).await
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn two_pods_split_at_one_percent_and_a_configmap_makes_it_a_quarter() {
    let cluster = Cluster::alone().await;
    cluster.delete("IngressClass", "splitway").await;
    let defaults = json!({"watchNamespaces": [], "ingressClass": {"create": true}});
    let _pods = shop(&cluster, "shop-v1=99, shop-v2=1").await;
    let replica = cluster.install(defaults).await.start().await;
    assert_share(&sample(&replica, 6000).await, "shop-v2", 0.01);

    cluster.apply(&weights("weights", &[("shop", "shop-v1=75, shop-v2=25")])).await;
    until("the ConfigMap to apply", async || count(&sample(&replica, 100).await, "shop-v2") > 15)
        .await;
    assert_share(&sample(&replica, 2000).await, "shop-v2", 0.25);
    assert_eq!(replica.metrics().await.sum("splitway_kubernetes_api_errors_total"), 0.0);
}
