//! `replicas` changes, and pods are evicted, while a release is held.

use serde_json::json;

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::workloads::rig::{App, Pod, Rig, up};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_hold_lasts_through_any_change_of_size() {
    let rig = Rig::start(1).await;
    side_by_side!(
        each_side_follows_replicas(rig.deployment("scaled")),
        a_rollback_lasts_through_zero(rig.deployment("kept"), 10),
        a_rollback_lasts_through_zero(rig.deployment("pruned"), 0),
        a_rollback_keeps_a_last_pod_that_the_limit_would_take(rig.deployment("last"), 1),
        a_rollback_keeps_a_last_pod_that_the_limit_would_take(rig.deployment("cramped"), 0),
        a_rollback_outlasts_a_change_to_recreate(rig.deployment("recreated")),
        the_loss_of_its_only_pod_is_not_held_against_a_canary(rig.deployment("evicted")),
    );
    rig.fleet.assert_no_api_errors().await;
}

async fn each_side_follows_replicas(app: App<'_>) {
    app.start(4, &lingering(50)).await;
    let (load, first) = (app.load(RATE).await, app.uids().await);
    let before = app.enters("progressing").await;
    for (replicas, new) in [(4, 2), (5, 3), (8, 4), (2, 1), (3, 2)] {
        app.scale(replicas).await;
        app.has_sizes(&[("v1", replicas), ("v2", new)]).await;
        let now = app.uids().await;
        assert!(
            replicas < 4 || first.iter().all(|uid| now.contains(uid)),
            "old pods were replaced"
        );
    }
    assert_eq!(app.gets("v2", 50.0).await["run"], before["run"]);

    app.set_rollout(&halves()).await;
    app.is_promoted("v2", 3).await;
    let object = app.object().await;
    let mut managers = object["metadata"]["managedFields"].as_array().unwrap().iter();
    let owner = managers.find(|it| !it["fieldsV1"]["f:spec"]["f:replicas"].is_null()).unwrap();
    assert_eq!(owner["subresource"], "scale", "{object:#}");
    load.finish().await;
}

async fn a_rollback_lasts_through_zero(app: App<'_>, history: u32) {
    let mut manifest = app.manifest("v1", 4, &lingering(50));
    manifest["spec"]["revisionHistoryLimit"] = json!(history);
    app.create(&manifest).await;
    app.enters("rolled_back").await;
    app.settles_at("v1", 4).await;
    app.scale(0).await;
    app.wait("no pod", async || app.pods().await, Vec::is_empty).await;
    app.scale(4).await;
    let is_back = |pods: &Vec<Pod>| {
        assert!(pods.iter().all(|it| it.tag == "v1" || it.is_placeholder), "{pods:?}");
        up(pods, "v1") == 4
    };
    app.wait("the good revision", async || app.pods().await, is_back).await;

    app.set_rollout(&halves()).await;
    app.set_image("v3").await;
    app.rig.fleet.replicas[0].routes_to(&app.host(), "v1").await;
    let load = app.load(RATE).await;
    app.is_promoted("v3", 4).await;
    load.finish().await;
}

async fn a_rollback_keeps_a_last_pod_that_the_limit_would_take(app: App<'_>, surge: u32) {
    let (mut manifest, limits) =
        (app.manifest("v1", 3, &lingering(50)), json!({"maxSurge": surge, "maxUnavailable": 1}));
    manifest["spec"]["strategy"] = json!({"rollingUpdate": limits});
    app.create(&manifest).await;
    app.enters("rolled_back").await;
    let before = app.settles_at("v1", 2).await;
    app.scale(1).await;
    let kept = app.settles_at("v1", 1).await;
    // With no surge, the controller may take the pod before Splitway has made room.
    assert!(surge == 0 || before.iter().any(|pod| pod.uid == kept[0].uid), "it was made anew");
    app.scale(3).await;
    app.settles_at("v1", 2).await;
    app.reaches("v2", "rolled_back").await;
    app.set_image("v1").await;
    app.is_let_go("v1", 3).await;
    assert_eq!(app.object().await["spec"]["strategy"]["rollingUpdate"], limits);
}

async fn a_rollback_outlasts_a_change_to_recreate(app: App<'_>) {
    app.start(2, &lingering(50)).await;
    let (load, before) = (app.load(RATE).await, app.uids().await);
    app.enters("rolled_back").await;
    app.patch(json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}})).await;
    app.event("CannotJudge").await;
    app.reaches("v2", "rolled_back").await;
    assert_eq!(Vec::from_iter(app.settles_at("v1", 2).await.into_iter().map(|it| it.uid)), before);
    load.finish().await;
    app.set_image("v3").await;
    app.is_let_go("v3", 2).await;
    assert_eq!(app.object().await["spec"]["strategy"], json!({"type": "Recreate"}));
}

async fn the_loss_of_its_only_pod_is_not_held_against_a_canary(app: App<'_>) {
    app.start(2, &lingering(50)).await;
    let (load, kubelet) = (app.load(RATE).await, &app.rig.kubelet);
    app.enters("progressing").await;
    let canary = app.pods().await.into_iter().find(|it| it.tag == "v2").unwrap();
    kubelet.hold_back(&app.image("v2"), 0);
    app.rig.cluster.evict(&canary.name).await;
    app.rig.fleet.waits_for(app.name, "to be replaced").await;
    load.settles_on("v1", 5 * RATE as usize).await;
    kubelet.let_ready(&app.image("v2"));
    app.set_rollout(&halves()).await;
    app.is_promoted("v2", 2).await;
    load.finish().await;
}
