//! How many ready endpoints a rollout waits for.

use std::time::Duration;

use serde_json::json;
use tokio::time::interval;

use super::{Fleet, HOST, declare, quick};
use crate::support::cluster::Cluster;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn weight_waits_for_the_canary_and_for_a_churning_stable_only_if_told_to() {
    let cluster = Cluster::join().await;
    let (stable, canary) = (cluster.service("v1", 150).await, cluster.service("v2", 4).await);
    cluster.set_ready("v2", &canary, |_| false).await;
    let mut rollout = quick("v2", json!([{"weight": 50, "approve": true}]));
    declare(&cluster, "shop", &rollout).await;
    let fleet = Fleet::start(&cluster, 2).await;
    let load = fleet.load(HOST, 200).await;

    let churn = async {
        let mut turns = interval(Duration::from_millis(300));
        for shift in (0..).step_by(7) {
            cluster.set_ready("v1", &stable, |index| (index + shift) % 150 < 100).await;
            turns.tick().await;
        }
    };
    let story = async {
        fleet.waits_for("shop", "has 0 of").await;
        cluster.set_ready("v2", &canary, |index| index < 1).await;
        assert_eq!(fleet.waits_for("shop", "has 1 of").await["weight"], 0.0);
        assert!(canary.iter().all(|pod| pod.requests() == 0));
        cluster.set_ready("v2", &canary, |index| index < 2).await;
        fleet.reaches("shop", "v2", "awaiting_approval").await;

        cluster.set_ready("v2", &canary, |_| true).await;
        (rollout["revision"], rollout["ready_threshold"]) = (json!(2), json!("80%"));
        declare(&cluster, "shop", &rollout).await;
        assert_eq!(fleet.waits_for("shop", "has 100 of").await["weight"], 0.0);
        (rollout["ready_threshold"], rollout["approved"]) = (json!("60%"), json!("v2/2@50"));
        declare(&cluster, "shop", &rollout).await;
        fleet.reaches("shop", "v2/2", "promoted").await;
    };
    tokio::select! {
        () = churn => unreachable!(),
        () = story => {}
    }
    load.finish().await;
}
