//! Splitway or its webhook is away, or it may not write workloads.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::workloads::rig::{App, PHASE, Pod, Rig, says};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn without_splitway_the_next_release_is_an_ordinary_one_whatever_it_finds() {
    const APPS: [(&str, &str, usize); 4] = [
        ("idle", "", 2),
        ("held", "progressing", 4),
        ("single", "progressing", 1),
        ("undone", "rolled_back", 4),
    ];
    let mut rig = Rig::start(1).await;
    join_all(APPS.map(async |(name, phase, replicas)| {
        let app = rig.deployment(name);
        app.start(replicas, &lingering(50)).await;
        if !phase.is_empty() {
            app.enters(phase).await;
        }
        if phase == "rolled_back" {
            app.settles_at("v1", replicas).await;
        }
    }))
    .await;

    rig.fleet.retire(0).await;
    join_all(APPS.map(async |(name, _, replicas)| {
        rig.deployment(name).set_image("v3").await;
        rig.deployment(name).settles_at("v3", replicas).await;
    }))
    .await;

    rig.fleet.restart(1, &[]).await;
    join_all(APPS.map(async |(name, _, replicas)| {
        let app = rig.deployment(name);
        let (load, before) = (app.load(RATE).await, app.uids().await);
        assert!(says(&app.reaches("v3", "promoted").await["reason"], "not judged"));
        app.event("RolloutNotJudged").await;
        app.is_let_go("v3", replicas).await;
        load.settles_on("v3", 20).await;
        assert_eq!(app.uids().await, before);
        load.finish().await;
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_webhook_that_cannot_be_reached_is_reported_and_wedges_nothing() {
    let rig = Rig::start(1).await;
    let (ordinary, slipped) = (rig.deployment("ordinary"), rig.deployment("slipped"));
    let rollout = lingering(5);
    side_by_side!(ordinary.start(4, &rollout), slipped.start(4, &rollout));
    let loads = [ordinary.load(RATE).await, slipped.load(RATE).await];

    rig.fleet.release.set_webhook_reachable(false).await;
    slips_through_and_is_replaced(slipped).await;

    rig.fleet.release.set_webhook_reachable(false).await;
    assert!(says(&ordinary.event("CannotJudge").await["message"], "webhook"));
    ordinary.set_image("v2").await;
    assert!(says(&ordinary.reaches("v2", "promoted").await["reason"], "webhook"));
    ordinary.is_let_go("v2", 4).await;
    for load in loads {
        load.finish().await;
    }
}

async fn slips_through_and_is_replaced(app: App<'_>) {
    let Rig { fleet, kubelet, .. } = app.rig;
    kubelet.hold_back(&app.image("v2"), 0);
    app.set_image("v2").await;
    let is_new = |pod: &Pod| pod.tag == "v2" && !pod.is_terminating;
    let slipped =
        app.wait("a new pod", async || app.pods().await, |all| all.iter().any(is_new)).await;
    fleet.release.set_webhook_reachable(true).await;
    let are_replaced = |all: &Vec<Pod>| {
        all.iter().all(|it| it.tag == "v1" || slipped.iter().all(|old| old.uid != it.uid))
    };
    app.wait("its replacement", async || app.pods().await, are_replaced).await;
    kubelet.let_ready(&app.image("v2"));
    app.gets("v2", 5.0).await;
    app.has_sizes(&[("v1", 4), ("v2", 1)]).await;
    app.assert_held("v2").await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn off_on_off_on() {
    let mut rig = Rig::with(1, json!({})).await;
    let app = rig.deployment("shop");
    rig.cluster.apply_json(app.manifest("v0", 2, &lingering(50))).await;
    app.expose("v0", 2).await;
    let warning = app.event("WorkloadsOff").await;
    assert!(
        warning["type"] == "Warning" && says(&warning["message"], "--workloads"),
        "{warning:#}"
    );
    let load = app.load(RATE).await;
    app.set_image("v1").await;
    app.is_let_go("v1", 2).await;
    load.finish().await;

    switch(&mut rig, true).await;
    let app = rig.deployment("shop");
    let load = app.load(RATE).await;
    app.reaches("v1", "promoted").await;
    let before = app.enters("progressing").await;
    let shown = async || app.object().await["metadata"]["annotations"][PHASE].take();
    app.wait("the phase to be published", shown, |it| it == "progressing").await;
    load.finish().await;

    switch(&mut rig, false).await;
    let app = rig.deployment("shop");
    let load = app.load(RATE).await;
    let mends =
        |event: &Value| event["reason"] == "WorkloadsOff" && says(&event["message"], "kubectl");
    let events = async || rig.cluster.list("Event").await;
    app.wait("a warning with the mending command", events, |all| all.iter().any(mends)).await;
    app.assert_held("v2").await;
    load.finish().await;

    switch(&mut rig, true).await;
    let app = rig.deployment("shop");
    let load = app.load(RATE).await;
    app.set_rollout(&halves()).await;
    assert_eq!(app.is_promoted("v2", 2).await["run"], before["run"]);
    load.finish().await;
    rig.fleet.assert_no_api_errors().await;
}

/// The rights change first, under the old replica, as they do in a cluster.
async fn switch(rig: &mut Rig, is_on: bool) {
    rig.fleet.release.upgrade(json!({"workloads": {"enabled": is_on}})).await;
    rig.fleet.restart(1, &[]).await;
}
