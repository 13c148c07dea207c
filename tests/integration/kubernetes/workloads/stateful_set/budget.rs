//! `max_unavailable`.

use serde_json::json;

use super::set::{Draft, Policy, Set, settings};
use crate::kubernetes::workloads::rig::{Rig, ready, says};

pub async fn a_count_is_used_and_shared_with_an_unready_pod(rig: &Rig, policy: Policy) {
    let steps = json!([{"weight": 20, "approve": true}]);
    let rollout = settings(steps, json!({"max_unavailable": 2}));
    let set = Set::create(rig, "count", policy, 5, &rollout).await;
    let load = set.load().await;
    set.set_image("v2").await;
    set.reaches("v2", "awaiting_approval").await;
    let pods = set.pods().await;
    set.set_ready(0, false).await;
    set.measures("unavailable_pods", 1).await;
    set.order("resume").await;

    if policy == Policy::Ordered {
        // A pod that went now would not come back.
        set.until("a wait for pods", |it| says(&it["waiting"], "ready pods")).await;
        set.keeps(&pods).await;
    } else {
        // The old revision's last ready pod still has traffic.
        let pods = set.has_pods("three new pods", |pods| ready(pods, "v2") == 3).await;
        set.keeps(&pods).await;
        assert!(pods[1].is_ready, "{pods:?}");
    }
    set.set_ready(0, true).await;
    set.ends_promoted("v2").await;
    load.finish().await;
    set.assert_most_unavailable(2);
}

/// Where the feature gate is on, the controller has the same budget.
pub async fn a_percentage_is_used_there_and_back(rig: &Rig, policy: Policy) {
    let steps = json!([{"weight": 80, "approve": true}]);
    let draft = Draft::new(rig, "share", policy, 5);
    let mut manifest = draft.manifest(&settings(steps, json!({"max_unavailable": "40%"})));
    manifest["spec"]["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": "40%"}});
    let set = draft.start(&manifest).await;
    let load = set.load().await;
    set.measures("max_unavailable_pods", 2).await;
    set.set_image("v2").await;
    set.reaches("v2", "awaiting_approval").await;
    set.runs(&["v1", "v2", "v2", "v2", "v2"]).await;
    set.assert_most_unavailable(2);

    set.witness.reset();
    set.order("abort").await;
    set.ends_undone("v2").await;
    load.finish().await;
    assert!(set.witness.most_unavailable() <= 2, "{}", set.witness.history());
    set.measures("budget_breaches_total", 0).await;
}

pub async fn a_breach_is_counted(rig: &Rig, policy: Policy) {
    let rollout = settings(json!([{"weight": 0, "approve": true}]), json!({}));
    let set = Set::create(rig, "breach", policy, 3, &rollout).await;
    set.set_image("v2").await;
    set.reaches("v2", "awaiting_approval").await;
    set.measures("max_unavailable_pods", 1).await;
    for breaches in 0..2 {
        set.measures("unavailable_pods", 0).await;
        set.set_ready(0, false).await;
        set.measures("unavailable_pods", 1).await;
        set.measures("budget_breaches_total", breaches).await;
        set.set_ready(1, false).await;
        set.measures("unavailable_pods", 2).await;
        // It is one breach, however long it lasts.
        set.keeps(&set.pods().await).await;
        set.measures("budget_breaches_total", breaches + 1).await;
        set.set_ready(0, true).await;
        set.set_ready(1, true).await;
    }
    set.assert_most_unavailable(2);
}
