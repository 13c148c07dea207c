//! Rollbacks while the leader or the API server is away.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::StatusCode;
use serde_json::json;

use super::{Fleet, HOST, ROLLOUT, declare, events};
use crate::support::cluster::{Cluster, ingress};
use crate::support::{Backend, echo, throughout, until, until_within};

/// A Service that gives this status to everything once the switch is on.
async fn breakable(
    cluster: &Cluster,
    name: &str,
    status: StatusCode,
) -> (Arc<AtomicBool>, Backend) {
    let is_broken = Arc::<AtomicBool>::default();
    let switch = is_broken.clone();
    let canary = cluster.service_with(name, move |request| {
        let status = if switch.load(Relaxed) { status } else { StatusCode::OK };
        async move {
            let mut response = echo(request).await;
            *response.status_mut() = status;
            response
        }
    });
    (is_broken, canary.await)
}

/// Three replicas, with 5% on a canary that fails everything once the switch is on.
async fn at_first_step(cluster: &Cluster) -> (Fleet, Arc<AtomicBool>, [Backend; 2]) {
    let (is_dead, canary) = breakable(cluster, "v2", StatusCode::INTERNAL_SERVER_ERROR).await;
    let pods = [cluster.service("v1", 1).await.remove(0), canary];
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

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn with_no_api_server_a_step_and_a_bake_are_still_judged_and_a_bake_ends() {
    let cluster = Cluster::alone().await;
    let (fleet, _stable) = (Fleet::start(&cluster, 3).await, cluster.service("v1", 1).await);
    let (mut canaries, mut loads) = (Vec::new(), Vec::new());
    for (name, host, mut rollout, phase) in [
        ("step", "step.test", json!({"min_step": "1h"}), "progressing"),
        ("bake", "bake.test", json!({"steps": [50], "min_step": "6s"}), "promoted"),
        ("done", "done.test", json!({"skip_analysis": true, "bake": "15s"}), "promoted"),
    ] {
        // No replica stops a canary that only refuses by itself, as it would a dead one.
        canaries.push(breakable(&cluster, name, StatusCode::NOT_FOUND).await);
        rollout["to"] = name.into();
        cluster.apply(&ingress(name, host, "v1", &[(ROLLOUT, &rollout.to_string())])).await;
        fleet.until(name, "traffic", |it| it["weight"].as_f64() > Some(0.0)).await;
        loads.push(fleet.load(host, 100).await);
        fleet.reaches(name, name, phase).await;
    }
    cluster.kill_api_server().await;
    until("the leader's term to end", async || !fleet.replicas[0].leads().await).await;

    canaries[..2].iter().for_each(|(is_broken, _)| is_broken.store(true, Relaxed));
    for name in ["step", "bake"] {
        assert_eq!(fleet.reaches(name, name, "rolled_back").await["cause"], "refused");
        fleet.assert_all_reach(&format!("{name}.test"), "v1").await;
    }
    let done = fleet.until("done", "the bake to end", |it| it["bake_left"].is_null()).await;
    assert_eq!(done["phase"], "promoted");
    cluster.start_api_server().await;
    for name in ["step", "bake"] {
        let stored = fleet.until(name, "it to be stored", |it| it["waiting"].is_null()).await;
        assert_eq!(stored["phase"], "rolled_back");
    }
}
