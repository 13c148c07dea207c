//! The chart's probes, as the kubelet runs them and kube-proxy follows them.

use serde_json::json;

use super::rig::*;
use crate::support::cluster::ingress;
use crate::support::{Client, Protocol, get};

/// How often the kubelet's `Liveness` or `Readiness` probe of a pod was `successful`, or `failed`.
async fn probes(node: &Node, pod: &Pod, kind: &str, result: &str) -> u32 {
    let all = node.kubectl(&["get", "--raw", "/api/v1/nodes/node/proxy/metrics/probes"]).await;
    let labels = [&pod.name, kind, result].map(|value| format!("=\"{value}\""));
    let line = all.lines().find(|line| labels.iter().all(|label| line.contains(label)));
    line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
}

async fn until_ready(splitway: &Installation, count: usize) {
    until(&format!("{count} pods to be ready"), async || {
        splitway.pods().await.iter().filter(|pod| pod.is_ready).count() == count
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn a_pod_that_cannot_read_the_cluster_gets_no_traffic_and_is_not_restarted() {
    let node = Node::join().await;
    node.deploy("v1").await;
    node.apply(&ingress("shop", HOST, "v1", &[])).await;
    let mut splitway = node.install(json!({"replicas": 1})).await;
    splitway.http().leads_to(HOST, "v1").await;
    let (first, traffic) = (splitway.pods().await, Traffic::start(&[splitway.http()]).await);

    node.kubectl(&["delete", "rolebindings", "--all"]).await;
    splitway.kubectl(&["scale", "deployment", &splitway.release.name, "--replicas=2"]).await;
    until("a second pod", async || splitway.pods().await.len() == 2).await;
    let new = splitway.pods().await.into_iter().find(|pod| pod.name != first[0].name).unwrap();
    until("the new pod to be found alive, and not ready", async || {
        probes(&node, &new, "Liveness", "successful").await > 0
            && probes(&node, &new, "Readiness", "failed").await > 2
    })
    .await;
    assert_eq!(probes(&node, &new, "Readiness", "successful").await, 0);

    // Helm puts the binding back.
    splitway.upgrade(json!({"replicas": 2})).await;
    splitway.http().leads_to(HOST, "v1").await;
    traffic.finish().await;
    assert!(splitway.pods().await.iter().all(|pod| pod.is_ready && pod.restarts == 0));
}

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn a_pod_that_stalls_leaves_the_service_and_returns_with_no_restart() {
    let node = Node::join().await;
    node.deploy("v1").await;
    node.apply(&ingress("shop", HOST, "v1", &[])).await;
    let splitway = node.install(json!({})).await;
    splitway.http().leads_to(HOST, "v1").await;
    let before = splitway.pods().await;

    ctr(&["tasks", "kill", "--signal=SIGSTOP", &before[0].container]).await;
    until_ready(&splitway, 1).await;
    splitway.http().leads_to(HOST, "v1").await;

    ctr(&["tasks", "kill", "--signal=SIGCONT", &before[0].container]).await;
    until_ready(&splitway, 2).await;
    assert_eq!(splitway.pods().await, before);
}

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn a_nodes_last_pod_serves_on_while_the_balancers_health_check_fails() {
    let node = Node::join().await;
    node.deploy("v1").await;
    node.apply(&ingress("shop", HOST, "v1", &[])).await;
    let service = json!({"externalTrafficPolicy": "Local", "healthCheckNodePort": 30010});
    let splitway =
        node.install(json!({"replicas": 1, "minReadySeconds": 0, "service": service})).await;
    splitway.http().leads_to(HOST, "v1").await;
    let health = async || {
        let mut client = Client::plain((NODE_ADDRESS, 30010).into(), Protocol::Http1).await;
        client.send(get("/healthz")).await.status
    };
    assert_eq!(health().await, 200);
    let (pod, traffic) = (&splitway.pods().await[0], Traffic::start(&[splitway.http()]).await);

    splitway.kubectl(&["scale", "deployment", &splitway.release.name, "--replicas=0"]).await;
    until("the balancer to be told", async || health().await == 503).await;
    // Five probes outlast both `shutdown.delay` and the three failures that end a pod's traffic.
    let before = probes(&node, pod, "Readiness", "successful").await;
    until("the pod to pass five more probes", async || {
        probes(&node, pod, "Readiness", "successful").await >= before + 5
    })
    .await;
    traffic.finish().await;
    splitway.kubectl(&["delete", "pod", &pod.name, "--now", "--wait=false"]).await;
}
