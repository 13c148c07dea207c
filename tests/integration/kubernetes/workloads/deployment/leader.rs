//! The leader dies. Its Lease takes long to expire, so one death meets an application in each phase.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::workloads::rig::{App, Rig, finish_with_only_bad_failing, quick};
use crate::support::cluster::Replica;

const PHASES: [(&str, &str); 5] = [
    ("pending", "pending"),
    ("progressing", "progressing"),
    ("awaiting", "awaiting_approval"),
    ("paused", "paused"),
    ("undone", "rolled_back"),
];

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn killing_the_leader_in_each_phase_changes_no_outcome() {
    let mut rig = Rig::start(2).await;
    // Outside the fleet it gets no requests, which would die with it.
    let leader = rig.fleet.replicas.remove(0);
    let death = Death(Barrier::new(PHASES.len() + 3));
    side_by_side!(
        join_all(PHASES.map(|(name, phase)| killed_in(rig.deployment(name), phase, &death))),
        killed_before_a_good_image(rig.deployment("good"), &death),
        killed_before_a_bad_image(rig.deployment("bad"), &death),
        killed_while_promoting(rig.deployment("promoting"), &death, &leader),
    );
    assert!(rig.fleet.replicas[0].leads().await);
}

struct Death(Barrier);

impl Death {
    /// Says that the caller is in its phase, and returns once the leader is dead.
    async fn comes(&self) {
        self.0.wait().await;
        self.0.wait().await;
    }
}

/// That lasts for a second, so this story chooses the moment.
async fn killed_while_promoting(app: App<'_>, death: &Death, leader: &Replica) {
    app.start(2, &quick(json!([{"weight": 50, "approve": true}]))).await;
    let load = app.load(RATE).await;
    let before = app.enters("awaiting_approval").await;
    death.0.wait().await;
    app.set_rollout(&halves()).await;
    app.gets("v2", 100.0).await;
    assert!(leader.leads().await);
    leader.stop_serving_webhook().await;
    leader.process.signal("KILL").await;
    death.0.wait().await;
    assert_eq!(app.is_promoted("v2", 2).await["run"], before["run"]);
    load.finish().await;
}

async fn killed_in(app: App<'_>, phase: &str, death: &Death) {
    let approved = quick(json!([{"weight": 50, "approve": true}]));
    app.start(2, &if phase == "awaiting_approval" { approved } else { lingering(50) }).await;
    let load = app.load(RATE).await;
    let before = app.enters(phase).await;
    death.comes().await;

    if let "pending" | "progressing" = phase {
        app.rig.kubelet.let_ready(&app.image("v2"));
        app.set_rollout(&halves()).await;
    } else {
        let survivor = &app.rig.fleet.replicas[0];
        app.wait("a new leader", async || survivor.leads().await, |leads| *leads).await;
        assert_eq!(app.status().await["phase"], phase);
        app.assert_held("v2").await;
        app.set_rollout(&halves()).await;
    }
    if phase == "paused" {
        app.order("resume").await;
    }
    let after: Value = if phase == "rolled_back" {
        app.settles_at("v1", 2).await;
        load.settles_on("v1", 3 * RATE as usize).await;
        app.assert_held("v2").await;
        app.reaches("v2", phase).await
    } else {
        app.is_promoted("v2", 2).await
    };
    assert_eq!(after["run"], before["run"]);
    load.finish().await;
}

async fn killed_before_a_good_image(app: App<'_>, death: &Death) {
    app.create(&app.manifest("v1", 4, &halves())).await;
    let load = app.load(RATE).await;
    death.comes().await;
    app.set_image("v2").await;
    app.is_promoted("v2", 4).await;
    load.finish().await;
}

/// With one replica, the controller would finish as soon as one pod was ready.
async fn killed_before_a_bad_image(app: App<'_>, death: &Death) {
    app.create(&app.manifest("v1", 1, &halves())).await;
    let (load, before) = (app.load(RATE).await, app.uids().await);
    death.comes().await;
    app.set_image("bad").await;
    assert_eq!(app.reaches("bad", "rolled_back").await["cause"], "errors");
    assert_eq!(app.settles_at("v1", 1).await[0].uid, before[0]);
    let failed = finish_with_only_bad_failing(load).await.failed.len();
    assert!(failed < 4 * RATE as usize, "{failed} requests failed");
}
