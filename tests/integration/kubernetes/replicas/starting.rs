//! A replica that cannot read everything is not ready, and says what it lacks.

use std::time::Duration;

use serde_json::{Value, json};

use super::{HOST, shop};
use crate::support::cluster::{Cluster, Namespace, Release, program};
use crate::support::{get, throughout, until};

/// Takes a resource out of the namespace's only Role, and returns that Role's name and rules.
async fn forbid(release: &Release, namespace: &Namespace, resource: &str) -> (String, Value) {
    let role = namespace.list("Role").await.remove(0);
    let name = role["metadata"]["name"].as_str().unwrap().to_owned();
    let fewer = role["rules"].to_string().replace(&format!("{resource:?}"), r#""nothing""#);
    let fewer: Value = serde_json::from_str(&fewer).unwrap();
    namespace.patch("Role", &name, json!({"rules": fewer})).await;

    // The authorizer reads Roles from a cache.
    let account = format!("--as=system:serviceaccount:{}:{}", release.home.name, release.name);
    let question = ["auth", "can-i", "list", resource, "--namespace", &namespace.name, &account];
    until("the Role to apply", async || program("kubectl", &question).await.stdout.trim() == "no")
        .await;
    (name, role["rules"].clone())
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_replica_is_ready_only_after_its_first_full_sync() {
    let cluster = Cluster::join().await;
    let _pods = shop(&cluster, "shop-v1=0, shop-v2=100").await;
    let release = cluster.install(json!({})).await;
    let (role, rules) = forbid(&release, &cluster, "endpointslices").await;

    let replica = release.spawn(&[]).await;
    replica.logged("cannot watch").await;
    throughout(Duration::from_secs(1), async || {
        assert_eq!(replica.fetch("metrics", "/readyz").await.status, 503);
        assert_eq!(replica.fetch("metrics", "/healthz").await.status, 200);
    })
    .await;

    cluster.patch("Role", &role, json!({"rules": rules})).await;
    until("readiness", async || replica.fetch("metrics", "/readyz").await.status == 200).await;
    assert_eq!(replica.send(get("/").host(HOST)).await.backend(), "shop-v2");
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn missing_rbac_names_the_verb_and_the_resource() {
    let cluster = Cluster::join().await;
    let release = cluster.install(json!({})).await;
    forbid(&release, &cluster, "services").await;

    let mut replica = release.spawn(&[]).await;
    let error = replica.logged("cannot watch").await["error"].to_string();
    assert!(error.contains("list") && error.contains("services"), "{error}");
    replica
        .metric_exceeds(r#"splitway_kubernetes_api_errors_total{resource="services"}"#, 0.0)
        .await;

    replica.process.signal("TERM").await;
    replica.process.finish().await.success();
}
