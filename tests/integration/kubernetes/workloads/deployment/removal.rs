//! Taking the annotation away, or the whole namespace.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{RATE, halves, lingering};
use crate::kubernetes::workloads::rig::{App, Pod, Rig, quick, says};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn removing_the_annotation_leaves_an_ordinary_deployment_and_a_rollback_in_force() {
    let rig = Rig::start(2).await;
    let cases = [
        ("pending", "pending", 2),
        ("progressing", "progressing", 4),
        ("single", "progressing", 1),
        ("awaiting", "awaiting_approval", 2),
        ("paused", "paused", 2),
        ("promoted", "promoted", 2),
        ("undone", "rolled_back", 2),
    ];
    let stories = cases.map(|(name, phase, size)| removed_in(rig.deployment(name), phase, size));
    join_all(stories).await;
    rig.fleet.assert_no_api_errors().await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_namespace_is_deleted_in_mid_rollout() {
    let rig = Rig::start(1).await;
    let (cluster, app) = (&rig.cluster, rig.deployment("shop"));
    let mut manifest = app.manifest("v1", 1, &lingering(50));
    // The namespace's controller looks again after half of this.
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(2);
    app.create(&manifest).await;
    app.enters("progressing").await;

    cluster.delete("Namespace", &cluster.name).await;
    let look = async || cluster.find("Namespace", &cluster.name).await;
    // The replica's own Role goes with the namespace, so it may never hear of the rest.
    app.wait("the namespace to go", look, Option::is_none).await;
}

async fn removed_in(app: App<'_>, phase: &str, replicas: usize) {
    let rollout = match phase {
        "awaiting_approval" => quick(json!([{"weight": 50, "approve": true}])),
        "promoted" => halves(),
        _ => lingering(50),
    };
    app.start(replicas, &rollout).await;
    let load = app.load(RATE).await;
    app.enters(phase).await;

    app.set_rollout(&Value::Null).await;
    let tag = if phase == "rolled_back" { "v3" } else { "v2" };
    if phase == "rolled_back" {
        app.settles_at("v1", replicas).await;
        let placeholder = app.pods().await.into_iter().find(|it| it.is_placeholder).unwrap();
        app.rig.cluster.delete("Pod", &placeholder.name).await;
        let is_replaced =
            |pods: &Vec<Pod>| pods.iter().any(|it| it.tag == "v2" && it.uid != placeholder.uid);
        let pods = app.wait("another", async || app.pods().await, is_replaced).await;
        assert!(pods.iter().all(|it| it.tag == "v1" || it.is_placeholder), "{pods:?}");
        app.set_image(tag).await;
    } else if phase != "promoted" {
        let warning = app.event("RolloutReleased").await;
        assert!(
            warning["type"] == "Warning" && says(&warning["message"], "unjudged"),
            "{warning:#}"
        );
    }
    app.rig.kubelet.let_ready(&app.image("v2"));
    app.is_let_go(tag, replicas).await;
    app.rig.fleet.forgets(app.name).await;
    load.settles_on(tag, 20).await;
    load.finish().await;
}
