//! The StatefulSet is still its user's.

use serde_json::{Value, json};

use super::set::{Policy, Set, settings};
use crate::kubernetes::workloads::rig::{HELD, PHASE, Rig, says};

pub async fn a_partition_is_a_pause(rig: &Rig, policy: Policy) {
    let steps = json!([{"weight": 30, "approve": true}]);
    let set = Set::create(rig, "partition", policy, 3, &settings(steps, json!({}))).await;
    let load = set.load().await;
    let is_paused = |it: &Value| says(&it["waiting"], "pause") || it["phase"] == "paused";
    set.set_partition(3).await;
    set.set_image("v2").await;
    set.until("a pause", is_paused).await;
    set.keeps(&set.runs(&["v1", "v1", "v1"]).await).await;
    assert_eq!(set.partition().await, 3);
    assert!(set.object().await["metadata"]["annotations"][HELD].is_null());
    set.set_partition(0).await;
    set.reaches("v2", "awaiting_approval").await;

    // So is one that replaces Splitway's.
    set.set_partition(5).await;
    let is_let_go = |it: &Value| it["metadata"]["annotations"][HELD].is_null();
    set.wait("Splitway to let go", async || set.object().await, is_let_go).await;
    set.keeps(&set.runs(&["v1", "v1", "v2"]).await).await;
    assert_eq!(set.partition().await, 5);
    set.set_partition(0).await;
    set.set_rollout(&settings(json!([30]), json!({}))).await;
    set.ends_promoted("v2").await;
    load.finish().await;
    set.assert_most_unavailable(1);
}

pub async fn removing_the_annotation_lets_go(rig: &Rig, policy: Policy) {
    let rollout = settings(json!([{"weight": 30, "approve": true}]), json!({}));
    let set = Set::create(rig, "removed", policy, 3, &rollout).await;
    let load = set.load().await;
    set.set_image("v2").await;
    set.reaches("v2", "awaiting_approval").await;
    set.set_rollout(&Value::Null).await;
    set.ends_ordinary("v2").await;
    assert_eq!(set.event("RolloutReleased").await["type"], "Warning");
    assert!(set.object().await["metadata"]["annotations"][PHASE].is_null());

    // A rollback lasts until the template changes.
    set.set_rollout(&rollout).await;
    set.reaches("v2", "promoted").await;
    set.set_image("v3").await;
    set.reaches("v3", "awaiting_approval").await;
    set.order("abort").await;
    set.settles_at("v2", 3).await;
    set.set_rollout(&Value::Null).await;
    set.keeps(&set.pods().await).await;
    set.set_image("v4").await;
    set.ends_ordinary("v4").await;
    load.finish().await;
    set.assert_most_unavailable(1);
}
