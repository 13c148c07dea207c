//! Healthy releases, from the first annotation to its removal.

use serde_json::{Value, json};

use super::{Fleet, HOST, declare, events, quick, says};
use crate::support::cluster::Cluster;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn three_releases_in_a_row_and_their_removal_fail_no_request() {
    let cluster = Cluster::join().await;
    let mut pods = Vec::new();
    for name in ["v1", "v2", "v3", "v4"] {
        pods.push(cluster.service(name, 1).await);
    }
    declare(&cluster, "shop", &Value::Null).await;
    let fleet = Fleet::start(&cluster, 3).await;
    let (load, shop) = (fleet.load(HOST, 200).await, format!("{}/shop", cluster.name));

    let releases = [("v1", "v2", json!([5])), ("v2", "v3", json!([50])), ("v3", "v4", json!([50]))];
    for (baseline, canary, steps) in releases {
        declare(&cluster, "shop", &quick(canary, steps)).await;
        let applied = cluster.get("Ingress", "shop").await;
        let mut watch = fleet.command(&["status", &shop, "--watch"]);

        let status = fleet.reaches("shop", canary, "promoted").await;
        assert_eq!(status["baseline"], baseline);
        let drawn = watch.finish().await.success();
        assert!(drawn.contains(canary), "the watch ended on an earlier release:\n{drawn}");
        load.settles_on(canary, 50).await;
        assert_eq!(cluster.get("Ingress", "shop").await, applied);
        // As one does with a version that has been replaced.
        cluster.service_of(baseline, &[]).await;
    }
    for reason in ["RolloutStarted", "RolloutPromoted"] {
        let events = events(&cluster, reason, 3).await;
        assert!(events.len() == 3 && events.iter().all(|it| it["type"] == "Normal"), "{events:#?}");
    }

    // The Ingress still declares v1, which has no pods now.
    declare(&cluster, "shop", &Value::Null).await;
    let status = fleet.reaches("shop", "v4", "removing").await;
    load.settles_on("v4", 200).await;
    assert!(fleet.state("shop").await.is_some(), "{status:#}");
    cluster.service_of("v1", &[&pods[0][0]]).await;
    load.settles_on("v1", 50).await;
    fleet.forgets("shop").await;
    let warning = cluster.warning("shop", "RolloutPromotionUndone").await;
    assert!(says(&warning["message"], "v4"), "{warning:#}");

    load.finish().await;
    fleet.assert_no_api_errors().await;
}
