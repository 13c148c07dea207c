//! Parts of the cluster go away under load, and no request fails.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{HOST, SPLIT, shop};
use crate::support::cluster::{Cluster, Kubelet, Load, POD_PORT, ingress};
use crate::support::{eventually, throughout, until, until_within};

/// Several times a Lease's length.
const ELECTION: Duration = Duration::from_secs(60);

fn deployment(tag: &str) -> Value {
    let labels = json!({"app": "shop"});
    let containers = json!([{"name": "shop", "image": format!("shop:{tag}")}]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "shop"},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        },
    })
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_rolling_restart_of_the_backend_fails_no_request() {
    let cluster = Cluster::join().await;
    let _kubelet = Kubelet::start(&cluster).await;
    cluster.apply_json(deployment("old")).await;
    let spec =
        json!({"selector": {"app": "shop"}, "ports": [{"port": 80, "targetPort": POD_PORT}]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"}, "spec": spec});
    cluster.apply_json(service).await;
    cluster.apply(&ingress("shop", HOST, "shop", &[])).await;
    let replica = cluster.install(json!({})).await.start().await;
    replica.routes_to(HOST, "old").await;
    // The wait for the first pod may have caused some.
    let errors = async || replica.metrics().await.sum("splitway_proxy_errors_total");
    let earlier_errors = errors().await;

    let load = Load::start(&replica, HOST).await;
    cluster.apply_json(deployment("new")).await;
    until("only new pods to be left", async || {
        let pods = cluster.list("Pod").await;
        pods.len() == 2
            && pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == "shop:new")
    })
    .await;
    replica.routes_to(HOST, "new").await;

    assert!(load.finish().await.contains(&"new".to_owned()));
    assert_eq!(errors().await, earlier_errors);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn when_the_leader_is_killed_the_other_replica_writes_events_and_status() {
    let cluster = Cluster::join().await;
    let _pods = shop(&cluster, "shop-v1=50, shop-v2=50").await;
    let release = cluster.install(json!({})).await;
    let balancer = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    release.home.patch("Service", &format!("{}/status", release.name), balancer).await;
    let leader = release.start().await;
    leader.logged("became the leader").await;
    let follower = release.start().await;
    throughout(Duration::from_millis(500), async || assert!(!follower.leads().await)).await;

    let load = Load::start(&follower, HOST).await;
    leader.process.signal("KILL").await;
    cluster.apply(&ingress("late", "late.test", "shop-v1", &[(SPLIT, "shop-v1=lots")])).await;
    cluster.apply(&ingress("new", "new.test", "shop-v2", &[])).await;
    follower.routes_to("new.test", "shop-v2").await;
    until_within(ELECTION, "the follower to lead", async || follower.leads().await).await;

    cluster.warning("late", "InvalidSetting").await;
    let address = eventually("an address in the status", async || {
        let status = cluster.get("Ingress", "new").await["status"].take();
        status.pointer("/loadBalancer/ingress/0/ip").cloned()
    });
    assert_eq!(address.await, "192.0.2.7");
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn traffic_flows_without_the_api_server_and_edits_are_followed_when_it_is_back() {
    let cluster = Cluster::alone().await;
    let _pods = shop(&cluster, "shop-v1=100, shop-v2=0").await;
    let release = cluster.install(json!({})).await;
    let replica = release.start().await;

    let load = Load::start(&replica, HOST).await;
    cluster.kill_api_server().await;
    replica.logged("cannot watch").await;
    throughout(Duration::from_secs(3), async || {
        assert_eq!(replica.fetch("metrics", "/readyz").await.status, 200);
    })
    .await;
    let newcomer = release.spawn(&[]).await;
    newcomer.logged("cannot watch").await;
    assert_eq!(newcomer.fetch("metrics", "/readyz").await.status, 503);

    cluster.start_api_server().await;
    let back = Instant::now();
    cluster.annotate("shop", SPLIT, "shop-v1=0, shop-v2=100").await;
    replica.routes_to(HOST, "shop-v2").await;
    println!("An edit was followed {:.1?} after the API server's return.", back.elapsed());
    let _pod = cluster.service("shop-v3", 1).await;
    cluster.apply(&ingress("new", "new.test", "shop-v3", &[])).await;
    replica.routes_to("new.test", "shop-v3").await;
    load.finish().await;

    newcomer.logged("ready").await;
    newcomer.routes_to(HOST, "shop-v2").await;
    until_within(ELECTION, "a leader", async || replica.leads().await || newcomer.leads().await)
        .await;
}
