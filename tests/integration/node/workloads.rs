//! Workloads as `helm create` writes them, released by real tools, under load through the proxy and
//! through the cluster IP. Only the steps are shortened.

mod shop;

use std::time::Duration;

use serde_json::json;

use self::shop::{Shop, write_chart};
use super::rig::*;
use crate::kubernetes::workloads::rig::{finish_with_only_bad_failing, ready, up};
use crate::support::{Dir, throughout};

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn a_workload_behaves_as_one_for_every_tool_and_without_splitway() {
    let (node, dir) = (Node::join().await, Dir::new());
    let chart = write_chart(&dir).await;
    let splitway = node.install(json!({"workloads": {"enabled": true}})).await;
    let account = format!("--serviceaccount={}:default", node.name);
    node.kubectl(&["create", "rolebinding", "team", "--clusterrole=edit", &account]).await;
    let team = dir.write("kubeconfig", &node.kubeconfig_of("default").await);
    let (chart, kind) = (&chart, "Deployment");
    let shop = |name| Shop { node: &node, splitway: &splitway, chart, team: &team, kind, name };
    let applied = shop("applied");
    tokio::join!(
        Box::pin(helm_fails_a_bad_release_and_passes_a_good_one(shop("three"), "helm3", 4)),
        Box::pin(helm_fails_a_bad_release_and_passes_a_good_one(shop("four"), "helm", 1)),
        Box::pin(async {
            a_rollback_lasts_under_an_autoscaler_and_a_budget(applied).await;
            a_stateful_set_is_judged_too(Shop { kind: "StatefulSet", ..shop("store") }).await;
        }),
        Box::pin(async {
            a_restart_waits_for_its_teams_approval(shop("approved")).await;
            with_no_route_the_watch_ends_as_the_update_does(shop("worker")).await;
        }),
    );

    splitway.helm(&["uninstall", &splitway.release.name]).await;
    applied.apply("v3", &json!({})).await.success();
    applied.kubectl(&["rollout", "status", "--timeout=2m"]).await.success();
}

async fn helm_fails_a_bad_release_and_passes_a_good_one(
    shop: Shop<'_>,
    helm: &str,
    replicas: usize,
) {
    let upgrade = async |tag: &str, timeout: &str| {
        let values =
            json!({"replicaCount": replicas, "rollout": {"steps": [25, 50], "min_step": "3s"}});
        shop.helm(helm, &["upgrade", "--install", "--atomic", "--timeout", timeout], tag, &values)
            .await
    };
    upgrade("v1", "2m").await.success();
    let old = shop.serves("v1", replicas).await;

    let (load, callers) = (shop.load().await, shop.call_cluster_ip().await);
    // Helm 3 waits for its timeout, whatever a Deployment says.
    let failed = upgrade("bad", "45s").await;
    assert!(failed.code == Some(1) && failed.stderr.contains("has been rolled back"), "{failed:?}");
    assert_eq!(shop.serves("v1", replicas).await, old, "old pods were replaced");
    assert!(finish_with_only_bad_failing(load).await.failed.len() <= 10);
    assert_eq!(callers.take(), ["v1"]);

    let load = shop.load().await;
    let is_held = async {
        shop.reaches("progressing", 100.0).await;
        assert_eq!(callers.take(), ["v1"]);
    };
    tokio::join!(upgrade("v2", "3m"), is_held).0.success();
    shop.serves("v2", replicas).await;

    shop.kubectl(&["rollout", "undo"]).await.success();
    shop.kubectl(&["rollout", "status", "--timeout=2m"]).await.success();
    load.settles_on("v1", 20).await;
    load.finish().await;
}

async fn a_rollback_lasts_under_an_autoscaler_and_a_budget(shop: Shop<'_>) {
    let autoscaled = |least: u32, most: u32| {
        let autoscaling = json!({"enabled": true, "minReplicas": least, "maxReplicas": most});
        json!({"autoscaling": autoscaling, "rollout": {"steps": [50], "min_step": "1h"}})
    };
    let selector = format!("--selector=app.kubernetes.io/instance={}", shop.name);
    shop.node
        .kubectl(&["create", "poddisruptionbudget", shop.name, &selector, "--max-unavailable=1"])
        .await;
    shop.apply("v1", &autoscaled(2, 4)).await.success();
    let old = shop.serves("v1", 2).await;
    let (load, callers) = (shop.load().await, shop.call_cluster_ip().await);

    shop.apply("v2", &autoscaled(2, 4)).await.success();
    shop.reaches("progressing", 50.0).await;
    shop.apply("v2", &autoscaled(4, 4)).await.success();
    let pods =
        shop.has_pods("4 and 2 pods", |pods| (ready(pods, "v1"), up(pods, "v2")) == (4, 2)).await;
    assert!(old.iter().all(|uid| pods.iter().any(|pod| pod.uid == *uid)), "old pods were replaced");
    shop.diff("v2", &autoscaled(4, 4)).await.success();

    // The canary's pods are not ready, so they neither use the budget nor add to it.
    for pod in pods.iter().filter(|pod| pod.tag == "v2" && pod.is_up) {
        shop.node.evict(&pod.name).await;
    }
    shop.has_pods("their replacements", |pods| up(pods, "v2") == 2).await;
    shop.apply("v2", &autoscaled(2, 2)).await.success();
    throughout(Duration::from_secs(5), async || {
        assert_eq!(shop.object().await["spec"]["replicas"], 4)
    })
    .await;
    assert_eq!(callers.take(), ["v1"]);

    shop.order("abort").await;
    let waited = shop.kubectl(&["rollout", "status", "--timeout=1m"]).await;
    assert!(waited.stderr.contains("exceeded its progress deadline"), "{waited:?}");
    shop.serves("v1", 2).await;
    load.finish().await;

    let mut values = autoscaled(2, 2);
    values["rollout"].take();
    shop.apply("v2", &values).await.success();
    shop.kubectl(&["scale", "--replicas=0"]).await.success();
    shop.has_pods("no pod", <[_]>::is_empty).await;
    shop.kubectl(&["scale", "--replicas=2"]).await.success();
    shop.has_pods("the good revision", |pods| {
        assert!(pods.iter().all(|pod| pod.tag == "v1" || pod.is_placeholder), "{pods:?}");
        ready(pods, "v1") == 2
    })
    .await;
    assert!(!callers.take().contains(&"v2".to_owned()));
}

async fn a_restart_waits_for_its_teams_approval(shop: Shop<'_>) {
    let steps = json!([{"weight": 25, "approve": true}]);
    shop.apply("v1", &json!({"rollout": {"steps": steps, "min_step": "1s"}})).await.success();
    let (old, load) = (shop.serves("v1", 1).await, shop.load().await);
    shop.kubectl(&["rollout", "restart"]).await.success();
    shop.reaches("awaiting_approval", 25.0).await;
    shop.order("resume").await;
    shop.kubectl(&["rollout", "status", "--timeout=2m"]).await.success();
    assert_ne!(shop.serves("v1", 1).await, old);
    load.finish().await;
}

async fn with_no_route_the_watch_ends_as_the_update_does(shop: Shop<'_>) {
    let values = json!({"rollout": true, "ingress": {"enabled": false}});
    shop.apply("v1", &values).await.success();
    shop.kubectl(&["rollout", "status", "--timeout=2m"]).await.success();
    until("the lack of a route to be reported", async || {
        let selector =
            format!("--field-selector=reason=CannotJudge,involvedObject.name={}", shop.name);
        !shop.node.kubectl(&["get", "events", &selector, "--output=name"]).await.is_empty()
    })
    .await;
    shop.apply("v2", &values).await.success();
    shop.rollout(&["status", "--watch"]).await.success();
    assert_eq!(shop.object().await["status"]["updatedReplicas"], 1);

    shop.kubectl(&["patch", r#"--patch={"spec": {"progressDeadlineSeconds": 5}}"#]).await.success();
    shop.apply("missing", &values).await.success();
    let said = shop.rollout(&["status", "--watch"]).await;
    assert!(said.code == Some(1) && said.stderr.contains("progress deadline"), "{said:?}");
}

async fn a_stateful_set_is_judged_too(shop: Shop<'_>) {
    let values = json!({"replicaCount": 2, "rollout": {"steps": [50], "min_step": "3s"}});
    shop.apply("v1", &values).await.success();
    shop.serves("v1", 2).await;
    let load = shop.load().await;
    shop.apply("bad", &values).await.success();
    shop.reaches("rolled_back", 0.0).await;
    shop.serves("v1", 2).await;
    finish_with_only_bad_failing(load).await;

    let load = shop.load().await;
    shop.apply("v2", &values).await.success();
    shop.serves("v2", 2).await;
    shop.rollout(&["status", "--watch"]).await.success();
    load.finish().await;
}
