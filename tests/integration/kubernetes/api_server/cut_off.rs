//! One replica loses the API server, and serves on.

use std::time::Duration;

use serde_json::{Value, json};

use super::tunnel::{Handshake, Tunnel};
use super::{HOST, Invocation, SERVER, routes_to};
use crate::support::cluster::{Cluster, ingress};
use crate::support::{Proxy, get, throughout};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_rollback_reaches_it_after_its_lease_has_expired_and_a_frozen_replica_is_named() {
    let cluster = Cluster::join().await;
    let _pods = [cluster.service("v1", 1).await, cluster.service("v2", 1).await];
    let rollout = ("splitway.io/rollout", "{to: v2, steps: [100], min_step: 1h}");
    cluster.apply(&ingress("shop", HOST, "v1", &[rollout])).await;
    let leader = Invocation::direct(&cluster, &["run"]).start(&cluster.name).await;
    leader.logged("became the leader").await;
    let frozen = Invocation::direct(&cluster, &["run"])
        .env(&[("POD_NAME", "frozen")])
        .start(&cluster.name)
        .await;
    let tunnel = Tunnel::start(Handshake::None, SERVER.parse().unwrap()).await;
    let through =
        json!({"server": format!("https://{}", tunnel.address), "tls-server-name": "10.244.0.1"});
    let cut_off = Invocation::new(&cluster, through, &["run"]).start(&cluster.name).await;
    routes_to(&cut_off, HOST, Some("v2")).await;

    let status = async |proxy: &Proxy| -> Value {
        proxy.fetch("admin", "/api/v1/rollouts").await.json()["rollouts"][0].take()
    };
    // The first list after its own start tells it of the others.
    throughout(Duration::from_secs(2), async || {
        assert_eq!(status(&cut_off).await["weight"], 100.0)
    })
    .await;
    drop(tunnel);
    // A Lease lasts 15 seconds.
    throughout(Duration::from_secs(18), async || {
        assert_eq!(cut_off.send(get("/").host(HOST)).await.backend(), "v2");
    })
    .await;

    frozen.process.signal("STOP").await;
    let name = format!("{}/shop", cluster.name);
    let said = Invocation::direct(&cluster, &["rollout", "abort", &name]).finish().await.success();
    assert!(said.contains("Waiting for frozen") && !said.contains("replica"), "{said}");
    assert_eq!(cut_off.send(get("/").host(HOST)).await.backend(), "v1");
    frozen.process.signal("CONT").await;
    routes_to(&frozen, HOST, Some("v1")).await;
}
