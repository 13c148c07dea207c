//! Pods follow traffic, and traffic waits for pods.

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::workloads::rig::{App, POLL, Pod, Rig, quick, ready, up};
use crate::support::assert_share;

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn pods_follow_traffic_up_and_back() {
    let rig = Rig::start(2).await;
    side_by_side!(
        each_side_always_has_pods_for_its_share(rig.deployment("kept"), false),
        each_side_always_has_pods_for_its_share(rig.deployment("rising"), true),
        a_rollback_does_not_flood_a_shrunken_stable(rig.deployment("shrunken")),
        the_oldest_pod_leaves_last(rig.deployment("oldest")),
    );
    rig.fleet.assert_no_api_errors().await;
}

fn shrinking(mut rollout: Value, shrinks: bool) -> Value {
    rollout["shrink_stable"] = json!(shrinks);
    rollout
}

async fn each_side_always_has_pods_for_its_share(app: App<'_>, shrinks: bool) {
    let steps = [25, 50, 75].map(|weight| json!({"weight": weight, "approve": true}));
    app.start(8, &shrinking(quick(json!(steps)), shrinks)).await;
    let load = app.load(2 * RATE).await;
    app.set_image("v2").await;
    app.gets("v2", 25.0).await;

    let release = async {
        for (weight, old, new) in [(25.0, 8, 2), (50.0, 6, 4), (75.0, 4, 6)] {
            let has_passed =
                |it: &Value| it["phase"] == "awaiting_approval" && it["step"] == weight;
            app.until("a step to pass", has_passed).await;
            app.has_sizes(&[("v1", if shrinks { old } else { 8 }), ("v2", new)]).await;
            app.order("resume").await;
        }
        app.is_promoted("v2", 8).await;
    };
    // The weight only rises, so it lies between a reading before the pods' and one after.
    let invariants = async {
        let pods_worth = async || app.status().await["weight"].as_f64().unwrap() / 100.0 * 8.0;
        loop {
            let (least, pods, most) = (pods_worth().await, app.pods().await, pods_worth().await);
            let (old, new) = (ready(&pods, "v1") as f64, up(&pods, "v2") as f64);
            assert!(old >= 8.0 - most, "{old} old pods carry the load of {}", 8.0 - most);
            assert!(new >= 0.9 * least, "{new} new pods carry the load of {least}");
            sleep(POLL).await;
        }
    };
    tokio::select! {
        () = release => {}
        () = invariants => {}
    }
    load.finish().await;
}

async fn a_rollback_does_not_flood_a_shrunken_stable(app: App<'_>) {
    let (kubelet, old) = (&app.rig.kubelet, app.image("v1"));
    let mut manifest = app.manifest("v1", 8, &shrinking(lingering(75), true));
    manifest["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 1}});
    app.create(&manifest).await;
    let load = app.load(RATE).await;
    app.set_image("v2").await;
    app.gets("v2", 75.0).await;
    app.has_sizes(&[("v1", 3), ("v2", 6)]).await;

    // Each old pod takes one and a half eighths.
    kubelet.hold_back(&old, 3);
    app.order("abort").await;
    assert_eq!(app.gets("v2", 43.75).await["phase"], "rolled_back");
    assert_share(&app.sample(&app.host(), 600).await, "v2", 0.4375);
    kubelet.hold_back(&old, 4);
    app.gets("v2", 25.0).await;
    assert!(up(&app.pods().await, "v2") >= 2);

    kubelet.let_ready(&old);
    app.gets("v2", 0.0).await;
    app.settles_at("v1", 8).await;
    app.assert_held("v2").await;
    load.finish().await;
}

async fn the_oldest_pod_leaves_last(app: App<'_>) {
    let cluster = &app.rig.cluster;
    app.start(1, &halves()).await;
    let oldest = app.pods().await.remove(0);
    // Ages are known to the second.
    let born = cluster.get("Pod", &oldest.name).await["metadata"]["creationTimestamp"].take();
    let now = async || format!("{:.0}", jiff::Timestamp::now());
    app.wait("the next second", now, |now| born != **now).await;
    app.scale(4).await;
    let mut others = app.settles_at("v1", 4).await;
    others.retain(|pod| pod.uid != oldest.uid);
    // Left alone, a ReplicaSet keeps the pods that have been ready for longest.
    let long =
        json!([{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    for pod in &others {
        let status = format!("{}/status", pod.name);
        cluster.patch("Pod", &status, json!({"status": {"conditions": long}})).await;
    }
    let users = &others[0].name;
    cluster.patch("Pod", users, json!({"metadata": {"annotations": {COST: "7"}}})).await;
    assert!(oldest.annotations[COST].is_null(), "costs are opt-in");

    app.set_rollout(&json!({"keep_oldest_pods": true})).await;
    let have_costs = |pods: &Vec<Pod>| pods.iter().all(|pod| !pod.annotations[COST].is_null());
    let pods = app.wait("costs", async || app.pods().await, have_costs).await;
    assert_eq!(pods.iter().find(|pod| pod.name == *users).unwrap().annotations[COST], "7");
    app.scale(1).await;
    assert_eq!(app.settles_at("v1", 1).await[0].uid, oldest.uid);
    let metrics = app.rig.fleet.replicas[0].metrics().await;
    assert_eq!(metrics.sum(r#"splitway_workload_writes_total{resource="pods",result="ok"}"#), 3.0);

    app.set_rollout(&Value::Null).await;
    app.wait("the cost to go", async || app.pods().await, |pods| !have_costs(pods)).await;
}
