//! StatefulSets. Each scenario runs for both pod management policies, side by side with the others.

mod budget;
mod releases;
mod rollbacks;
mod set;
mod users;
mod witness;

use futures_util::future::{join_all, join3};
use serde_json::{Value, json};

use self::set::{Draft, Policy, Set, settings};
use super::rig::{Fleet, Rig};
use crate::support::cluster::{Cluster, Kubelet};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_budget_holds_with_the_feature_gate_off() {
    let rig = Rig::start(1).await;
    assert_eq!(pods_that_the_controller_takes_at_once(&rig).await, 1);
    what_the_gate_could_change(&rig).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_budget_holds_with_the_feature_gate_on() {
    let cluster = Cluster::alone().await;
    cluster.set_gates("MaxUnavailableStatefulSet=true").await;
    let values = json!({"workloads": {"enabled": true}, "config": Fleet::NO_DELAY});
    let fleet = Fleet::of(cluster.install(values).await, 1).await;
    let rig = Rig { fleet, kubelet: Kubelet::start(&cluster).await, cluster };
    assert_eq!(pods_that_the_controller_takes_at_once(&rig).await, 2);
    what_the_gate_could_change(&rig).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn it_does_what_its_user_says_in_mid_rollout() {
    let rig = Rig::start(1).await;
    join_all(Policy::BOTH.map(async |policy| {
        tokio::join!(
            releases::the_next_image_goes_out_in_mid_rollout(&rig, policy),
            rollbacks::a_revert_restores_the_pods(&rig, policy),
            users::a_partition_is_a_pause(&rig, policy),
            users::removing_the_annotation_lets_go(&rig, policy),
            budget::a_breach_is_counted(&rig, policy),
        )
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn killing_the_leader_in_mid_rollout_changes_no_outcome() {
    let mut rig = Rig::start(2).await;
    // The load goes to the survivor, which the rig asks from now on.
    let mut leader = rig.fleet.replicas.remove(0);
    let rollout = settings(json!([{"weight": 25, "approve": true}, 50]), json!({}));
    let start = async |name, policy, tag| {
        let set = Set::create(&rig, name, policy, 4, &rollout).await;
        let load = set.load().await;
        set.set_image(tag).await;
        set.reaches(tag, "awaiting_approval").await;
        (set, load)
    };
    let ((ordered, ordered_load), (parallel, parallel_load), (undone, undone_load)) = join3(
        start("good", Policy::Ordered, "v2"),
        start("good", Policy::Parallel, "v2"),
        start("undone", Policy::Ordered, "v2"),
    )
    .await;
    join3(ordered.order("resume"), parallel.order("resume"), undone.order("abort")).await;
    assert!(leader.leads().await);
    leader.stop_serving_webhook().await;
    leader.process.signal("KILL").await;
    leader.process.finish().await;

    join3(ordered.ends_promoted("v2"), parallel.ends_promoted("v2"), undone.ends_undone("v2"))
        .await;
    for (set, load) in [(ordered, ordered_load), (parallel, parallel_load), (undone, undone_load)] {
        load.finish().await;
        set.assert_most_unavailable(1);
    }
}

async fn what_the_gate_could_change(rig: &Rig) {
    join_all(Policy::BOTH.map(async |policy| {
        tokio::join!(
            releases::a_good_image_is_promoted_by_partition_steps(rig, policy),
            releases::an_old_revision_with_no_ready_pod_is_replaced(rig, policy),
            budget::a_count_is_used_and_shared_with_an_unready_pod(rig, policy),
            budget::a_percentage_is_used_there_and_back(rig, policy),
            rollbacks::bad_images_are_undone_and_the_next_goes_out(rig, policy),
        )
    }))
    .await;
}

/// Of a StatefulSet that has no rollout, and asks for two.
async fn pods_that_the_controller_takes_at_once(rig: &Rig) -> usize {
    let set = Draft::new(rig, "plain", Policy::Ordered, 2);
    let mut manifest = set.manifest(&Value::Null);
    manifest["spec"]["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": 2}});
    let set = set.start(&manifest).await;
    set.set_image("stuck").await;
    set.has_pods("a stuck pod", |pods| pods.iter().any(|pod| pod.tag == "stuck")).await;
    set.witness.most_unavailable()
}
