//! The leader and the other replicas.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Fleet, HOST, declare, fail, quick};
use crate::support::cluster::Cluster;
use crate::support::{Client, Protocol, eventually, full, post};

/// The address of each replica's peer endpoint, once `total` of them have a Lease.
async fn peer_addresses(fleet: &Fleet, total: usize) -> Vec<std::net::SocketAddr> {
    let address = |lease: &Value| {
        lease["metadata"]["annotations"]["splitway.io/peer-address"].as_str()?.parse().ok()
    };
    eventually("a Lease for each replica", async || {
        let leases = fleet.release.home.list("Lease").await;
        Some(leases.iter().filter_map(address).collect::<Vec<_>>()).filter(|all| all.len() == total)
    })
    .await
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_frozen_replica_holds_promotion_until_its_lease_expires_but_never_a_rollback() {
    let cluster = Cluster::join().await;
    let _pods = [cluster.service("v1", 1).await, cluster.service("v2", 1).await];
    let _dead = cluster.service_with("dead", fail).await;
    for name in ["shop", "blog"] {
        declare(&cluster, name, &Value::Null).await;
    }
    declare(&cluster, "gone", &json!({"to": "v2"})).await;
    let mut fleet = Fleet::start(&cluster, 3).await;
    // Its state takes about as long to go stale as a Lease takes to expire.
    fleet.reaches("gone", "v2", "progressing").await;
    cluster.delete("Ingress", "gone").await;

    for address in peer_addresses(&fleet, 3).await {
        let mut stranger = Client::plain(address, Protocol::Http1).await;
        assert_eq!(stranger.send(post("/v1/reports", full(""))).await.status, 401);
    }

    let frozen = fleet.replicas.pop().unwrap();
    frozen.process.signal("STOP").await;
    let since = Instant::now();
    let (shop, blog) = (fleet.load(HOST, 200).await, fleet.load("blog.test", 50).await);
    declare(&cluster, "shop", &quick("v2", json!([50]))).await;
    declare(&cluster, "blog", &quick("dead", json!([50]))).await;

    assert_eq!(fleet.reaches("blog", "dead", "rolled_back").await["cause"], "errors");
    blog.settles_on("v1", 20).await;
    blog.stop().await;
    assert_eq!(fleet.waits_for("shop", &frozen.pod_name).await["weight"], 50.0);
    fleet.reaches("shop", "v2", "promoted").await;
    assert!(since.elapsed() > Duration::from_secs(10), "promoted after {:?}", since.elapsed());
    shop.finish().await;

    frozen.process.signal("CONT").await;
    fleet.replicas.push(frozen);
    fleet.reaches("shop", "v2", "promoted").await;
    fleet.reaches("blog", "dead", "rolled_back").await;
    fleet.assert_all_reach(HOST, "v2").await;
    fleet.assert_all_reach("blog.test", "v1").await;
    fleet.forgets("gone").await;
}
