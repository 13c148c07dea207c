//! Splitway is away, or may not write workloads.

use std::fs;

use serde_json::{Value, json};

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::workloads::rig::{App, Rig, says};
use crate::support::cluster::program;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn without_splitway_a_release_goes_out_unjudged_and_one_command_ends_a_hold() {
    let mut rig = Rig::start(1).await;
    let held = async |app: App<'_>, replicas| {
        app.start(replicas, &lingering(50)).await;
        app.enters("progressing").await;
    };
    let (idle, rollout) = (rig.deployment("idle"), lingering(50));
    side_by_side!(
        idle.start(2, &rollout),
        held(rig.deployment("held"), 2),
        held(rig.deployment("single"), 1),
    );

    rig.fleet.retire(0).await;
    let mended = async |app: App<'_>, replicas| {
        app.assert_held().await;
        program("sh", &["-c", &mending_command(app)]).await.success();
        app.settles_at("v2", replicas).await;
    };
    let idle = rig.deployment("idle");
    idle.set_image("v2").await;
    side_by_side!(
        idle.settles_at("v2", 2),
        mended(rig.deployment("held"), 2),
        mended(rig.deployment("single"), 1),
    );

    rig.fleet.restart(1, &[]).await;
    let unjudged = async |app: App<'_>, replicas| {
        let (load, before) = (app.load(RATE).await, app.uids().await);
        let status = app.until("the end", |it| it["phase"] == "promoted" && it["run"] != 0).await;
        assert!(says(&status["reason"], "not judged"), "{status:#}");
        app.event("RolloutNotJudged").await;
        app.is_let_go("v2", replicas).await;
        load.settles_on("v2", 20).await;
        assert_eq!(app.uids().await, before);
        load.finish().await;
    };
    side_by_side!(
        unjudged(rig.deployment("idle"), 2),
        unjudged(rig.deployment("held"), 2),
        unjudged(rig.deployment("single"), 1),
    );
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn off_on_off_on() {
    let mut rig = Rig::with(1, json!({})).await;
    let app = rig.deployment("shop");
    rig.cluster.apply_json(app.careful("v0", 2, &lingering(50))).await;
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
    load.finish().await;

    switch(&mut rig, false).await;
    let app = rig.deployment("shop");
    let load = app.load(RATE).await;
    let mends =
        |event: &Value| event["reason"] == "WorkloadsOff" && says(&event["message"], "kubectl");
    let events = async || rig.cluster.list("Event").await;
    app.wait("a warning with the mending command", events, |all| all.iter().any(mends)).await;
    app.assert_held().await;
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

/// The docs give it for a Deployment `shop`.
fn mending_command(app: App<'_>) -> String {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/workloads.md"));
    let page = page.unwrap().replace("\\\n", "");
    let is_it =
        |line: &&str| line.starts_with("kubectl patch deployment") && line.contains("paused");
    let command = page.lines().find(is_it).expect("the docs have no mending command");
    format!("{} --namespace {}", command.replace("shop", app.name), app.rig.cluster.name)
}
