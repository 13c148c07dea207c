//! Rollbacks while the leader or the API server is away.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;

use super::{Fleet, HOST, declare, events, fail};
use crate::support::cluster::Cluster;
use crate::support::{Backend, echo, throughout, until, until_within};

/// Three replicas, with 5% on a canary that fails everything once the switch is on.
async fn at_first_step(cluster: &Cluster) -> (Fleet, Arc<AtomicBool>, [Backend; 2]) {
    let is_dead = Arc::<AtomicBool>::default();
    let switch = is_dead.clone();
    let canary = cluster.service_with("v2", move |request| {
        let is_dead = switch.load(Relaxed);
        async move { if is_dead { fail(request).await } else { echo(request).await } }
    });
    let pods = [cluster.service("v1", 1).await.remove(0), canary.await];
    let fleet = Fleet::start(cluster, 3).await;
    declare(cluster, "shop", &json!({"to": "v2", "min_step": "1h"})).await;
    fleet.reaches("shop", "v2", "progressing").await;
    let load = fleet.load(HOST, 200).await;
    fleet
        .until("shop", "evidence", |it| it["evidence"]["canary"]["requests"].as_u64() > Some(30))
        .await;
    load.finish().await;
    (fleet, is_dead, pods)
}

async fn rolls_back_with_little_harm(fleet: &Fleet, is_dead: &AtomicBool) {
    let load = fleet.load(HOST, 200).await;
    is_dead.store(true, Relaxed);
    assert_eq!(fleet.reaches("shop", "v2", "rolled_back").await["cause"], "errors");
    let failed = load.stop().await.failed.len();
    assert!(failed <= 10, "{failed} requests failed");
    is_dead.store(false, Relaxed);
}

async fn stays_rolled_back_until_stored(fleet: &Fleet) {
    until_within(Duration::from_secs(90), "the rollback to be stored", async || {
        fleet.assert_all_reach(HOST, "v1").await;
        fleet.status("shop").await["waiting"].is_null()
    })
    .await;
    throughout(Duration::from_secs(2), async || fleet.assert_all_reach(HOST, "v1").await).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn replicas_roll_back_without_their_frozen_leader_which_then_follows() {
    let cluster = Cluster::join().await;
    let (mut fleet, is_dead, _pods) = at_first_step(&cluster).await;
    let leader = fleet.replicas.remove(0);
    leader.process.signal("STOP").await;
    rolls_back_with_little_harm(&fleet, &is_dead).await;
    leader.process.signal("CONT").await;
    fleet.replicas.push(leader);
    fleet.reaches("shop", "v2", "rolled_back").await;
    stays_rolled_back_until_stored(&fleet).await;
    events(&cluster, "RolloutRolledBack", 1).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_rollback_needs_no_api_server_and_is_not_undone_by_its_return() {
    let cluster = Cluster::alone().await;
    let (fleet, is_dead, _pods) = at_first_step(&cluster).await;
    cluster.kill_api_server().await;
    until("the leader's term to end", async || !fleet.replicas[0].leads().await).await;
    rolls_back_with_little_harm(&fleet, &is_dead).await;
    cluster.start_api_server().await;
    stays_rolled_back_until_stored(&fleet).await;
}
