//! What pipelines and people do to a Deployment in mid-rollout.

use std::time::Duration;

use futures_util::future::join_all;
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
        a_change_to_recreate_ends_the_hold(rig.deployment("recreated")),
    );
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn kubectl_and_the_watch_say_how_a_release_really_ends() {
    let rig = Rig::start(1).await;
    let phases = [
        ("pending", "pending"),
        ("step", "progressing"),
        ("undone", "rolled_back"),
        ("done", "promoted"),
    ];
    side_by_side!(
        join_all(
            phases
                .map(|(name, phase)| kubectl_goes_back_or_restarts_in(rig.deployment(name), phase))
        ),
        an_image_that_is_never_ready_ends_by_its_progress_deadline(rig.deployment("routed"), true),
        an_image_that_is_never_ready_ends_by_its_progress_deadline(rig.deployment("worker"), false),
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
    );
}

async fn a_new_image_supersedes_the_canary(app: App<'_>) {
    app.start(4, &lingering(50)).await;
    let load = app.load(RATE).await;
    app.set_image("v2").await;
    app.gets("v2", 50.0).await;
    app.set_image("v3").await;
    assert_eq!(app.gets("v3", 50.0).await["baseline"], app.hash("v1").await);
    app.has_sizes(&[("v1", 4), ("v3", 2)]).await;
    let replaced = app.event("RolloutSuperseded").await;
    assert!(
        replaced["type"] == "Normal" && says(&replaced["message"], "`hasty:v2`"),
        "{replaced:#}"
    );
    app.set_rollout(&halves()).await;
    app.is_promoted("v3", 4).await;
    load.finish().await;
}

async fn a_change_to_recreate_ends_the_hold(app: App<'_>) {
    app.start(4, &lingering(50)).await;
    app.enters("progressing").await;
    app.patch(json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}})).await;
    assert!(says(&app.reaches("v2", "promoted").await["reason"], "Recreate"));
    app.is_let_go("v2", 4).await;
}

async fn kubectl_goes_back_or_restarts_in(app: App<'_>, phase: &str) {
    app.start(4, &if phase == "promoted" { halves() } else { lingering(50) }).await;
    let (load, before) = (app.load(RATE).await, app.uids().await);
    app.enters(phase).await;
    if phase == "promoted" {
        app.is_let_go("v2", 4).await;
    } else if phase == "rolled_back" {
        let waited = app.kubectl(&["rollout", "status", "--timeout=2m"]).await;
        assert!(waited.stderr.contains("exceeded its progress deadline"), "{waited:?}");
    }
    app.kubectl(&["rollout", "undo"]).await.success();
    app.kubectl(&["rollout", "status", "--timeout=2m"]).await.success();
    assert!(says(&app.reaches("v1", "promoted").await["reason"], "no analysis"));
    app.is_let_go("v1", 4).await;
    assert_eq!(app.uids().await == before, phase != "promoted");

    app.kubectl(&["rollout", "restart"]).await.success();
    let status =
        app.until("a step", |it| it["step"] == 50.0 && it["baseline"] != it["canary"]).await;
    assert!(says(&status["canary_image"], ":v1 (revision 4)"), "{status:#}");
    load.finish().await;
}

async fn an_image_that_is_never_ready_ends_by_its_progress_deadline(app: App<'_>, is_routed: bool) {
    let mut manifest = app.manifest("v1", 1, &lingering(50));
    manifest["spec"]["progressDeadlineSeconds"] = json!(12);
    app.create(&manifest).await;
    if !is_routed {
        app.rig.cluster.delete("Ingress", app.name).await;
        app.event("CannotJudge").await;
    }
    let watch =
        async || app.rig.fleet.command(&["status", &app.rollout(), "--watch"]).finish().await;
    app.set_image("stuck").await;
    let (said, words) =
        (watch().await, if is_routed { "rolled back" } else { "progress deadline" });
    assert!(said.code == Some(1) && said.stderr.contains(words), "{said:?}");

    app.set_image("v2").await;
    if is_routed {
        // A step that outlasts the deadline is no failure.
        app.gets("v2", 50.0).await;
        let waited = app.kubectl(&["rollout", "status", "--timeout=15s"]).await;
        assert!(waited.stderr.contains("timed out waiting"), "{waited:?}");
        app.order("promote").await;
    }
    watch().await.success();
    app.is_let_go("v2", 1).await;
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
    // A pod that is not ready in its first seconds may only be starting.
    throughout(Duration::from_secs(3), async || assert_eq!(ready(&app.pods().await, "v1"), 3))
        .await;
    app.rig.kubelet.turn_unready(&app.image("v1"));
    let is_down = |pods: &Vec<Pod>| ready(pods, "v1") == 0;
    app.wait("an outage", async || app.pods().await, is_down).await;
    app.set_image("v2").await;
    assert!(says(&app.reaches("v2", "promoted").await["reason"], "not judged"));
    app.is_let_go("v2", 3).await;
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
    let manifest = app.manifest("v2", 2, &halves());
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
        chart.write("templates/app.yaml", &format!("{:#}", app.manifest(tag, 4, rollout)));
        program(words[0], &words[1..]).await.success();
    };
    apply("v1", &lingering(50)).await;
    app.expose("v1", 4).await;
    app.reaches("v1", "promoted").await;
    let load = app.load(RATE).await;

    let pods = app.uids().await;
    apply("v2", &lingering(50)).await;
    let before = app.gets("v2", 50.0).await;
    for _ in 0..2 {
        apply("v2", &lingering(50)).await;
        app.assert_held("v2").await;
    }
    app.order("abort").await;
    let after = app.reaches("v2", "rolled_back").await;
    assert_eq!(after["run"], before["run"]);
    let kept = app.settles_at("v1", 4).await;
    assert!(kept.iter().all(|pod| pods.contains(&pod.uid)), "old pods were replaced");
    apply("v2", &lingering(50)).await;
    app.assert_held("v2").await;

    apply("v3", &halves()).await;
    app.is_promoted("v3", 4).await;
    assert_eq!(app.object().await["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "25%");
    load.finish().await;
}
