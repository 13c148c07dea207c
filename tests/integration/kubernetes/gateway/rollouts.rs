//! Rollouts behind a Gateway. They mostly wait, so one test runs them side by side.

use serde_json::{Value, json};

use super::site::*;
use crate::kubernetes::rollouts::quick;
use crate::kubernetes::workloads::rig::{self, Rig};
use crate::support::cluster::{Cluster, Kubelet, POD_PORT, pod_address};
use crate::support::*;

/// Requests a second for each rollout.
const RATE: u32 = 100;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn an_httproute_a_grpcroute_and_a_deployment_are_rolled_out_with_no_failed_request() {
    let cluster = Cluster::with_gateway_api().await;
    cluster.apply_json(gateway("web", &[http(80)])).await;
    let values = json!({"workloads": {"enabled": true}, "config": Fleet::NO_DELAY});
    let fleet = Fleet::of(cluster.install(values).await, 2).await;
    let doors = doors(&fleet, "web", 80).await;
    let rig = Rig { fleet, kubelet: Kubelet::start(&cluster).await, cluster };
    tokio::join!(
        of_a_route(&rig, &doors, "HTTPRoute", HOST, Protocol::Http1),
        of_a_route(&rig, &doors, "GRPCRoute", "orders.test", Protocol::Http2),
        of_a_deployment(&rig, &doors),
    );
}

/// Clients and pods both speak `protocol`, and nothing else.
async fn of_a_route(rig: &Rig, doors: &[Door], kind: &str, host: &'static str, protocol: Protocol) {
    let (Rig { fleet, cluster, .. }, name) = (rig, host.trim_end_matches(".test"));
    let [v1, v2] = ["v1", "v2"].map(|version| format!("{name}-{version}"));
    let mut pods = Vec::new();
    for service in [&v1, &v2] {
        let address = (pod_address(), POD_PORT).into();
        let pod = Backend::speaking(protocol, address, service, echo).await;
        cluster.service_of(service, &[&pod]).await;
        pods.push(pod);
    }
    let declared = |shares: &[(&str, u32)]| sticky(route(name, shares)).with("kind", kind);
    let sample = async |door: &Door, total| {
        let call = |user: usize| get("/").host(host).header("x-user", &user.to_string());
        Client::plain(door.0, protocol).await.sample(total, call).await
    };

    cluster.apply_json(declared(&[(&v1, 1), (&v2, 1)])).await;
    for door in doors {
        door.leads_to(host, &v1).await;
        door.leads_to(host, &v2).await;
    }
    let placed = sample(&doors[0], 100).await;
    assert_share(&placed, &v2, 0.5);
    assert_eq!(sample(&doors[1], 100).await, placed);

    let load = load(doors, protocol, host, RATE).await;
    let rollout = quick(&v2, json!([50])).to_string();
    cluster.apply_json(declared(&[(&v1, 1)]).setting("rollout", &rollout)).await;
    let full_name = format!("{}/{}/{name}", kind.to_lowercase(), cluster.name);
    let mut watch = fleet.command(&["status", &full_name, "--watch"]);
    assert_eq!(fleet.reaches(name, &v2, "promoted").await["baseline"], v1);
    let drawn = watch.finish().await.success();
    assert!(drawn.contains(&v2), "{drawn}");
    load.settles_on(&v2, 50).await;
    load.finish().await;
    until(&format!("an Event on the {kind}"), async || {
        let is_it =
            |it: &Value| it["reason"] == "RolloutPromoted" && it["involvedObject"]["kind"] == kind;
        cluster.list("Event").await.iter().any(is_it)
    })
    .await;
}

async fn of_a_deployment(rig: &Rig, doors: &[Door]) {
    let (app, host) = (rig.deployment("cart"), "cart.test");
    rig.cluster.apply_json(app.manifest("v1", 2, &rig::quick(json!([50])))).await;
    app.create_service().await;
    rig.cluster.apply_json(sticky(route("cart", &[("cart", 1)]))).await;
    app.settles_at("v1", 2).await;
    app.reaches("v1", "promoted").await;
    for door in doors {
        door.leads_to(host, "v1").await;
    }

    let load = load(doors, Protocol::Http1, host, RATE).await;
    app.set_image("v2").await;
    app.until("the canary to get half", |status| status["weight"] == 50.0).await;
    app.reaches("v2", "promoted").await;
    app.settles_at("v2", 2).await;
    load.settles_on("v2", 20).await;
    load.finish().await;
}
