//! Good images go out.

use serde_json::json;

use super::set::{Policy, Set, settings};
use crate::kubernetes::workloads::rig::{Rig, says};

pub async fn a_good_image_is_promoted_by_partition_steps(rig: &Rig, policy: Policy) {
    let steps = json!([{"weight": 25, "approve": true}, {"weight": 50, "approve": true}]);
    let set = Set::create(rig, "good", policy, 4, &settings(steps, json!({}))).await;
    let load = set.load().await;
    set.set_image("v2").await;
    set.reaches("v2", "awaiting_approval").await;
    let pods = set.runs(&["v1", "v1", "v1", "v2"]).await;
    assert_eq!(set.partition().await, 3);

    // The default budget is one pod, and an unrelated one takes it.
    set.set_ready(0, false).await;
    set.measures("unavailable_pods", 1).await;
    set.order("resume").await;
    set.until("a wait for pods", |it| says(&it["waiting"], "ready pods")).await;
    set.keeps(&pods).await;
    set.set_ready(0, true).await;

    set.reaches("v2", "awaiting_approval").await;
    set.runs(&["v1", "v1", "v2", "v2"]).await;
    assert_eq!(set.partition().await, 2);
    set.order("resume").await;
    set.ends_promoted("v2").await;
    load.settles_on("v2", 20).await;
    load.finish().await;
    set.assert_most_unavailable(1);
    set.measures("budget_breaches_total", 0).await;
}

pub async fn the_next_image_goes_out_in_mid_rollout(rig: &Rig, policy: Policy) {
    let rollout = settings(json!([{"weight": 50, "approve": true}]), json!({}));
    let set = Set::create(rig, "next", policy, 4, &rollout).await;
    let load = set.load().await;
    set.set_image("v2").await;
    let second = set.reaches("v2", "awaiting_approval").await;

    set.set_image("v3").await;
    let third = set.reaches("v3", "awaiting_approval").await;
    assert_eq!(third["baseline"], second["baseline"]);
    set.runs(&["v1", "v1", "v3", "v3"]).await;
    set.order("resume").await;
    set.ends_promoted("v3").await;
    load.finish().await;
    set.assert_most_unavailable(1);
}

pub async fn an_old_revision_with_no_ready_pod_is_replaced(rig: &Rig, policy: Policy) {
    let set = Set::create(rig, "down", policy, 3, &settings(json!([30]), json!({}))).await;
    rig.kubelet.turn_unready(&set.image("v1"));
    set.measures("unavailable_pods", 3).await;
    set.set_image("v2").await;
    for replica in &rig.fleet.replicas {
        set.has_pods("a ready pod", |pods| pods.iter().any(|pod| pod.is_ready)).await;
        replica.routes_to(&set.host(), "v2").await;
    }
    let load = set.load().await;
    set.ends_promoted("v2").await;
    load.finish().await;
    // An ordered one starts no last pod before its first is ready, so it can have no canary.
    let status = set.status().await;
    assert_eq!(says(&status["reason"], "not judged"), policy == Policy::Ordered, "{status:#}");
}
