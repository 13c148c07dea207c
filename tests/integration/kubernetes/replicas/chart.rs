use serde_json::json;

use crate::support::cluster::{Cluster, program};
use crate::support::until;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_pods_meet_the_restricted_security_standard() {
    let cluster = Cluster::join().await;
    let release = cluster.install(json!({"config": "# Adds a volume.", "replicas": 0})).await;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let home = &release.home;
    home.patch("Namespace", &home.name, json!({"metadata": {"labels": labels}})).await;

    // Admission reads namespaces from a cache: a refusal shows that it has caught up.
    let account = json!({"spec": {"serviceAccountName": release.name}});
    let (namespace, account) =
        (format!("--namespace={}", home.name), format!("--overrides={account}"));
    let careless = ["run", "careless", "--image=none", "--dry-run=server", &namespace, &account];
    until("a careless pod to be refused", async || {
        program("kubectl", &careless).await.stderr.contains("violates PodSecurity")
    })
    .await;

    home.patch("Deployment", &release.name, json!({"spec": {"replicas": 2}})).await;
    until("both pods to be admitted", async || {
        for event in home.list("Event").await {
            assert!(!event["message"].to_string().contains("PodSecurity"), "{}", event["message"]);
        }
        home.list("Pod").await.len() == 2
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_plain_manifest_is_what_the_chart_generates() {
    let generated = program("config/kubernetes/generate", &[]).await.success();
    assert!(
        generated == include_str!("../../../../config/kubernetes/splitway.yaml"),
        "run: config/kubernetes/generate >config/kubernetes/splitway.yaml"
    );
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_plain_manifest_applies_with_no_warning() {
    let cluster = Cluster::alone().await;
    cluster.delete("IngressClass", "splitway").await;
    let apply = ["apply", "--warnings-as-errors", "--filename=config/kubernetes/splitway.yaml"];
    program("kubectl", &apply).await.success();
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_autoscaler_sizes_the_deployment_and_an_upgrade_leaves_that_size() {
    let cluster = Cluster::join().await;
    let values = json!({"autoscaling": {"enabled": true, "minReplicas": 3}});
    let mut release = cluster.install(values).await;
    let (home, name) = (release.home.clone(), release.name.clone());
    let size = async || home.get("Deployment", &name).await["spec"]["replicas"].take();
    until("the autoscaler to add pods", async || size().await == 3).await;

    home.patch("Deployment", &name, json!({"spec": {"replicas": 5}})).await;
    release.upgrade(json!({"podLabels": {"team": "edge"}})).await;
    assert_eq!(size().await, 5);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn turning_the_autoscaler_on_takes_no_pod_away() {
    let cluster = Cluster::join().await;
    let mut release = cluster.install(json!({"replicas": 4})).await;
    release.upgrade(json!({"autoscaling": {"enabled": true}})).await;
    assert_eq!(release.home.get("Deployment", &release.name).await["spec"]["replicas"], 4);
}
