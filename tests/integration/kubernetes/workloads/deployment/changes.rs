//! What pipelines and people do to a Deployment in mid-rollout.

use std::time::Duration;

use serde_json::{Value, json};

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::workloads::rig::{App, Pod, Rig, ready, says};
use crate::support::cluster::program;
use crate::support::{Dir, count, throughout};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_next_image_goes_out_whatever_it_finds_unless_its_user_has_paused() {
    let rig = Rig::start(1).await;
    side_by_side!(
        a_new_image_supersedes_the_canary(rig.deployment("hasty")),
        a_revert_ends_a_canary_that_never_turned_ready(rig.deployment("reverted")),
        a_fix_replaces_a_revision_with_no_ready_pod(rig.deployment("down")),
        a_pause_before_the_release_is_kept(rig.deployment("frozen")),
        a_pause_in_mid_rollout_holds_the_step(rig.deployment("halted")),
    );
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn applying_again_neither_fights_nor_restarts_a_rollout() {
    let rig = Rig::start(1).await;
    let apply = "kubectl apply --validate=false --filename=CHART/templates";
    let helm = "helm upgrade --install chart CHART --disable-openapi-validation";
    side_by_side!(
        applied_repeatedly(rig.deployment("client"), format!("{apply} --openapi-patch=false")),
        applied_repeatedly(rig.deployment("server"), format!("{apply} --server-side")),
        applied_repeatedly(rig.deployment("helm"), helm.to_owned()),
        a_lifted_pause_is_put_back(rig.deployment("lifted")),
    );
}

async fn a_new_image_supersedes_the_canary(app: App<'_>) {
    app.start(4, &lingering(50)).await;
    let load = app.load(RATE).await;
    app.set_image("v2").await;
    app.gets("v2", 50.0).await;
    app.set_image("v3").await;
    assert_eq!(app.gets("v3", 50.0).await["baseline"], app.hash("v1").await);
    app.has_sizes(&[("v1", 3), ("v3", 2)]).await;
    app.set_rollout(&halves()).await;
    app.is_promoted("v3", 4).await;
    load.finish().await;
}

/// As an apply of a manifest with `paused: false` does.
async fn a_lifted_pause_is_put_back(app: App<'_>) {
    app.start(4, &lingering(50)).await;
    let load = app.load(RATE).await;
    app.set_image("v2").await;
    let before = app.gets("v2", 50.0).await;
    app.patch(json!({"spec": {"paused": false}})).await;
    app.wait("the pause", async || app.object().await, |it| it["spec"]["paused"] == true).await;
    app.set_rollout(&halves()).await;
    let is_promoted = |status: &Value| status["phase"] == "promoted";
    let after = app.until("the promotion", is_promoted).await;
    assert_eq!((&after["run"], &after["canary"]), (&before["run"], &before["canary"]));
    app.is_let_go("v2", 4).await;
    load.finish().await;
}

async fn a_revert_ends_a_canary_that_never_turned_ready(app: App<'_>) {
    app.start(2, &lingering(50)).await;
    let (load, before) = (app.load(RATE).await, app.uids().await);
    app.set_image("stuck").await;
    app.reaches("stuck", "pending").await;
    app.rig.fleet.waits_for(app.name, "ready").await;
    app.set_image("v1").await;
    app.reaches("v1", "promoted").await;
    app.is_let_go("v1", 2).await;
    assert_eq!(app.uids().await, before);
    assert_eq!(count(&load.finish().await, "stuck"), 0);
}

async fn a_fix_replaces_a_revision_with_no_ready_pod(app: App<'_>) {
    app.start(3, &halves()).await;
    app.rig.kubelet.turn_unready(&app.image("v1"));
    let is_down = |pods: &Vec<Pod>| ready(pods, "v1") == 0;
    app.wait("an outage", async || app.pods().await, is_down).await;
    app.set_image("v2").await;
    let hash = app.hash("v2").await;
    app.until("a step", |it| it["canary"] == hash && it["weight"] != 0.0).await;
    let load = app.load(RATE).await;
    app.is_promoted("v2", 3).await;
    assert_eq!(count(&load.finish().await, "v1"), 0);
}

async fn a_pause_before_the_release_is_kept(app: App<'_>) {
    app.start(2, &halves()).await;
    let (load, before) = (app.load(RATE).await, app.uids().await);
    app.patch(json!({"spec": {"paused": true}})).await;
    app.set_image("v2").await;
    throughout(Duration::from_millis(2500), async || {
        load.settles_on("v1", 10).await;
        assert_eq!(app.object().await["spec"]["paused"], true);
    })
    .await;
    assert_eq!(app.uids().await, before);
    app.patch(json!({"spec": {"paused": null}})).await;
    app.is_promoted("v2", 2).await;
    load.finish().await;
}

async fn a_pause_in_mid_rollout_holds_the_step(app: App<'_>) {
    app.start(2, &lingering(50)).await;
    let load = app.load(RATE).await;
    app.set_image("v2").await;
    app.gets("v2", 50.0).await;
    let manifest = app.careful("v2", 2, &halves());
    let mut paused = manifest.clone();
    paused["spec"]["paused"] = json!(true);
    app.rig.cluster.apply_json(paused).await;
    let has_seen_plenty = |it: &Value| it["evidence"]["canary"]["requests"].as_u64() > Some(180);
    let status = app.until("twice the requests that a step needs", has_seen_plenty).await;
    assert!(status["weight"] == 50.0 && says(&status["waiting"], "pause"), "{status:#}");

    app.rig.cluster.apply_json(manifest).await;
    app.is_promoted("v2", 2).await;
    load.finish().await;
}

async fn applied_repeatedly(app: App<'_>, command: String) {
    let chart = Dir::new();
    chart.write("Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    let command = command.replace("CHART", &chart.root().to_string_lossy());
    let mut words: Vec<_> = command.split(' ').collect();
    words.extend(["--namespace", &app.rig.cluster.name]);
    let apply = async |tag: &str, rollout: &Value| {
        chart.write("templates/app.yaml", &format!("{:#}", app.careful(tag, 2, rollout)));
        program(words[0], &words[1..]).await.success();
    };
    apply("v1", &lingering(50)).await;
    app.expose("v1", 2).await;
    app.reaches("v1", "promoted").await;
    let load = app.load(RATE).await;

    apply("v2", &lingering(50)).await;
    let (before, pods) = (app.gets("v2", 50.0).await, app.uids().await);
    for _ in 0..2 {
        apply("v2", &lingering(50)).await;
        app.assert_held().await;
    }
    app.order("abort").await;
    let after = app.reaches("v2", "rolled_back").await;
    assert_eq!(after["run"], before["run"]);
    let kept = app.settles_at("v1", 2).await;
    assert!(kept.iter().all(|pod| pods.contains(&pod.uid)), "old pods were replaced");
    apply("v2", &lingering(50)).await;
    app.assert_held().await;

    apply("v3", &halves()).await;
    app.is_promoted("v3", 2).await;
    load.finish().await;
}
