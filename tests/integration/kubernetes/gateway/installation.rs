//! CRDs that come and go, and what the chart allows.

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
    assert_eq!(replica.routes().await["problems"], serde_json::json!([]));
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
    let release = cluster.install(serde_json::json!({})).await;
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
