//! CRDs that come and go, what the chart allows, and what goes with an installation.

use serde_json::json;

use super::site::*;
use crate::support::cluster::{Cluster, gateway_api, ingress, program};
use crate::support::*;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_crds_are_picked_up_and_let_go_while_ingresses_are_served() {
    let cluster = Cluster::alone().await;
    let _pods = cluster.service("v1", 1).await;
    cluster.apply(&ingress("blog", "blog.test", "v1", &[])).await;
    let fleet = Fleet::start(&cluster, 1).await;
    let replica = &fleet.replicas[0];
    assert_eq!(replica.routes().await["problems"], json!([]));
    let load = fleet.load("blog.test", 50).await;

    gateway_api::install().await;
    cluster.apply_json(gateway("web", &[http(80)])).await;
    cluster.apply_json(route("shop", &[("v1", 1)])).await;
    let door = doors(&fleet, "web", 80).await[0];
    door.leads_to(HOST, "v1").await;
    assert_eq!(door.outcome("blog.test").await, "404");
    assert_eq!(replica.send(get("/").host(HOST)).await.status, 404);
    fleet.assert_no_api_errors().await;

    gateway_api::remove().await;
    until_refused(door.0).await;
    until("the Service to go", async || service_of(&fleet, "web").await.is_none()).await;
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_chart_lets_splitway_write_no_spec_but_of_its_own_services() {
    let cluster = Cluster::with_gateway_api().await;
    let release = cluster.install(json!({})).await;
    let (home, tenant) = (&release.home.name, &cluster.name);
    let account = format!("--as=system:serviceaccount:{home}:{}", release.name);
    let may = async |action: &str, namespace: &str| {
        let mut words = vec!["auth", "can-i", &account, "--namespace", namespace];
        words.extend(action.split(' '));
        program("kubectl", &words).await.stdout.trim().to_owned()
    };
    until("the roles to apply", async || may("create services", home).await == "yes").await;
    for action in
        ["create services", "patch gateways", "patch httproutes", "create referencegrants"]
    {
        assert_eq!(may(action, tenant).await, "no", "{action}");
    }
    assert_eq!(may("list httproutes", "default").await, "no");
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_kind_that_is_missing_or_forbidden_keeps_no_other_from_being_served() {
    let cluster = Cluster::alone().await;
    gateway_api::install().await;
    program("kubectl", &["delete", "crd", "listenersets.gateway.networking.k8s.io"])
        .await
        .success();
    let _pods = cluster.service("v1", 1).await;
    cluster.apply_json(gateway("web", &[http(80)])).await;
    cluster.apply_json(route("shop", &[("v1", 1)])).await;
    let mut fleet = Fleet::start(&cluster, 0).await;

    // As the chart of an earlier release has it.
    let mut role = cluster.list("Role").await.remove(0);
    for rule in role["rules"].as_array_mut().unwrap() {
        let resources = rule["resources"].as_array_mut().unwrap();
        resources.retain(|it| it != "tlsroutes" && it != "backendtlspolicies");
    }
    let name = role["metadata"]["name"].as_str().unwrap();
    cluster.patch("Role", name, json!({"rules": role["rules"]})).await;

    fleet.restart(1, &[]).await;
    doors(&fleet, "web", 80).await[0].leads_to(HOST, "v1").await;
    let problems = fleet.replicas[0].routes().await["problems"].to_string();
    let named = ["tlsroutes", "backendtlspolicies", "listenersets"].map(|it| problems.contains(it));
    assert_eq!(named, [true, true, false], "{problems}");
}

/// The kinds of the owners of the Service of `web`.
async fn owners(fleet: &Fleet) -> Vec<String> {
    let service = service_of(fleet, "web").await.expect("the Gateway has lost its Service");
    let owners = service["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let mut kinds: Vec<_> = owners.map(|it| it["kind"].as_str().unwrap().to_owned()).collect();
    kinds.sort();
    kinds
}

async fn becomes_owned_by(fleet: &Fleet, kinds: &[&str]) {
    until(&format!("the owners to be {kinds:?}"), async || owners(fleet).await == kinds).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_gateways_service_is_adopted_and_outlives_a_replaced_deployment_and_service() {
    let mut site = Site::start(1, &[]).await;
    let fleet = &mut site.fleet;
    let (home, name) = (fleet.release.home.clone(), fleet.release.name.clone());
    assert_eq!(owners(fleet).await, ["Service", "ServiceAccount"]);

    // As versions that set no owners left it.
    let service = service_of(fleet, "web").await.unwrap();
    let unowned = json!({"metadata": {"ownerReferences": null}});
    home.patch("Service", service["metadata"]["name"].as_str().unwrap(), unowned).await;
    fleet.restart(1, &[]).await;
    becomes_owned_by(fleet, &["Service", "ServiceAccount"]).await;

    home.delete("Deployment", &name).await;
    home.delete("Service", &name).await;
    becomes_owned_by(fleet, &["ServiceAccount"]).await;
    fleet.release.upgrade(json!({})).await;
    fleet.restart(1, &[]).await;
    becomes_owned_by(fleet, &["Service", "ServiceAccount"]).await;
    let kept = service_of(fleet, "web").await.unwrap();
    assert_eq!(kept["metadata"]["uid"], service["metadata"]["uid"]);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_leader_that_outlives_the_owners_does_not_make_a_collected_service_again() {
    let cluster = Cluster::with_gateway_api().await;
    cluster.apply_json(gateway("web", &[http(80)])).await;
    let mut fleet = Fleet::start(&cluster, 0).await;
    // Another account than the replica's own, so that the replica keeps its rights.
    let home = fleet.release.home.clone();
    home.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: owner}}").await;
    let rule = json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["get"]});
    let mut role = home.get("Role", &fleet.release.name).await;
    role["rules"].as_array_mut().unwrap().push(rule);
    home.patch("Role", &fleet.release.name, json!({"rules": role["rules"]})).await;
    fleet.restart(1, &["--gateway-owner=owner"]).await;
    doors(&fleet, "web", 80).await;

    home.delete("ServiceAccount", "owner").await;
    fleet.replicas[0].process.stderr.containing("no such ServiceAccount or Service").await;
    assert_eq!(service_of(&fleet, "web").await, None);
}
