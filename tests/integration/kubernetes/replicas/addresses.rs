//! The Services by which an installation is reached, and the address that Ingresses show.

use serde_json::{Value, json};

use super::HOST;
use crate::kubernetes::gateway::site::{Fleet, gateway, http, service_of};
use crate::support::cluster::{Cluster, ingress};
use crate::support::until;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn an_ingress_shows_the_cluster_ip_unless_the_service_has_a_better_address() {
    let cluster = Cluster::join().await;
    cluster.apply(&ingress("shop", HOST, "shop", &[])).await;
    // The chart leaves out what a type of Service cannot have.
    let service = json!({
        "type": "ClusterIP",
        "externalTrafficPolicy": "Local",
        "nodePorts": {"http": 30080},
        "loadBalancerClass": "example.com/internal",
        "loadBalancerSourceRanges": ["192.0.2.0/24"],
    });
    let mut release = cluster.install(json!({"service": service})).await;
    let _replica = release.start().await;
    let until_shown = async |ip: &Value| {
        until(&format!("the Ingress to show {ip}"), async || {
            cluster.get("Ingress", "shop").await["status"]["loadBalancer"]["ingress"]
                == json!([{"ip": ip}])
        })
        .await;
    };
    let cluster_ip = release.home.get("Service", &release.name).await["spec"]["clusterIP"].take();
    until_shown(&cluster_ip).await;

    release.upgrade(json!({"service": {"type": "NodePort"}})).await;
    let set_external_ips = async |ips: Value| {
        release.home.patch("Service", &release.name, json!({"spec": {"externalIPs": ips}})).await;
    };
    set_external_ips(json!(["192.0.2.7"])).await;
    until_shown(&json!("192.0.2.7")).await;
    set_external_ips(Value::Null).await;
    until_shown(&cluster_ip).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_gateways_service_follows_the_charts_values_as_far_as_kubernetes_allows() {
    let cluster = Cluster::with_gateway_api().await;
    cluster.apply_json(gateway("web", &[http(80)])).await;
    let service = json!({
        "ipFamilyPolicy": "PreferDualStack",
        "loadBalancerClass": "example.com/internal",
        "loadBalancerSourceRanges": ["192.0.2.0/24"],
    });
    let gateways = json!({"externalTrafficPolicy": "Local"});
    let values = json!({"config": Fleet::NO_DELAY, "service": service, "gateways": gateways});
    let mut fleet = Fleet::of(cluster.install(values).await, 1).await;
    let own = fleet.release.home.get("Service", &fleet.release.name).await;
    for (field, value) in service.as_object().unwrap() {
        assert_eq!(own["spec"][field], *value);
    }
    let becomes = async |fleet: &Fleet, wanted: Value| {
        until(&format!("the Gateway's Service to have {wanted}"), async || {
            let Some(found) = service_of(fleet, "web").await else { return false };
            wanted.as_object().unwrap().iter().all(|(field, value)| found["spec"][field] == *value)
        })
        .await;
    };
    becomes(&fleet, service).await;
    becomes(&fleet, gateways).await;

    // The class cannot change, and must not hold the other fields up.
    let values = json!({
        "service": {"loadBalancerSourceRanges": []},
        "gateways": {"externalTrafficPolicy": ""},
    });
    fleet.release.upgrade(values).await;
    fleet.restart(1, &["--gateway-load-balancer-class=example.com/other"]).await;
    let cleared = json!({
        "loadBalancerClass": "example.com/internal",
        "loadBalancerSourceRanges": null,
        "externalTrafficPolicy": "Cluster",
    });
    becomes(&fleet, cleared).await;

    let flags = [
        "--gateway-service-type=ClusterIP",
        "--gateway-source-ranges=192.0.2.0/24",
        "--gateway-external-traffic-policy=Local",
    ];
    fleet.restart(1, &flags).await;
    becomes(&fleet, json!({"type": "ClusterIP", "loadBalancerClass": null})).await;
}
