//! Updated pods are restored, which the controller never does by itself.

use serde_json::json;

use super::set::{Policy, Set, settings, uids};
use crate::kubernetes::workloads::rig::{Rig, finish_with_only_bad_failing};

/// With two pods, the baseline has no room to grow until the canary's is given up.
pub async fn bad_images_are_undone_and_the_next_goes_out(rig: &Rig, policy: Policy) {
    let rollout = settings(json!([50]), json!({}));
    let set = Set::create(rig, "bad", policy, 2, &rollout).await;
    let (before, load) = (set.pods().await, set.load().await);
    set.set_image("bad").await;
    assert_eq!(set.ends_undone("bad").await["cause"], "errors");
    finish_with_only_bad_failing(load).await;

    let load = set.load().await;
    set.set_image("stuck").await;
    set.has_pods("a stuck pod", |pods| pods.iter().any(|pod| pod.tag == "stuck")).await;
    set.set_rollout(&settings(json!([50]), json!({"deadline": "2s"}))).await;
    assert_eq!(set.ends_undone("stuck").await["cause"], "deadline");
    assert_eq!(uids(&set.pods().await[..1]), uids(&before[..1]), "the first pod was restarted");

    set.set_rollout(&rollout).await;
    set.set_image("v2").await;
    set.ends_promoted("v2").await;
    load.finish().await;
    set.assert_most_unavailable(1);
}

/// The pod that never became ready holds the whole budget, and is not the first in line.
pub async fn a_revert_restores_the_pods(rig: &Rig, policy: Policy) {
    let set = Set::create(rig, "revert", policy, 4, &settings(json!([50]), json!({}))).await;
    let (before, load) = (set.pods().await, set.load().await);
    rig.kubelet.hold_back(&set.image("v2"), 1);
    set.set_image("v2").await;
    set.has_pods("two new pods", |pods| pods.iter().filter(|it| it.tag == "v2").count() == 2).await;
    set.order("abort").await;
    set.reaches("v2", "rolled_back").await;
    set.set_image("v1").await;
    set.ends_promoted("v1").await;
    load.finish().await;
    assert_eq!(uids(&set.pods().await[..2]), uids(&before[..2]), "an old pod was restarted");
    set.assert_most_unavailable(1);
}
