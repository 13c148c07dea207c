//! Rollouts that 96abfe1 left in a cluster go on from where they were.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::api_server::Invocation;
use super::workloads::rig::{Pod, tag_of};
use crate::released::{Expected, has_metrics, read};
use crate::support::cluster::{Cluster, Kubelet, Load, Namespace, Release};
use crate::support::{Backend, get, throughout, until, until_within};

/// The names of rollouts, and so of their ConfigMaps, hold the namespace.
async fn namespace(cluster: &Cluster) -> (Namespace, Vec<Vec<Backend>>) {
    let mut namespace = Namespace::clone(cluster);
    namespace.name = "released".to_owned();
    let metadata = json!({"name": namespace.name});
    cluster
        .apply_json(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await;
    let has_account = async || namespace.find("ServiceAccount", "default").await.is_some();
    until("the namespace to take pods", has_account).await;
    let mut pods = Vec::new();
    for (name, count) in [("v1", 1), ("v2", 1), ("v3", 1), ("down", 0)] {
        pods.push(namespace.service(name, count).await);
    }
    (namespace, pods)
}

/// It is no longer paused, has its two old pods, and has one of the canary that is not ready.
async fn is_taken_over(namespace: &Namespace, name: &str) {
    until_within(Duration::from_secs(60), &format!("{name} to be taken over"), async || {
        let deployment = namespace.get("Deployment", name).await;
        let pods = Vec::from_iter(
            namespace.select("Pod", &format!("app={name}")).await.iter().map(Pod::of),
        );
        let is_canary = |pod: &&Pod| pod.tag == tag_of(&deployment["spec"]["template"]);
        let (new, old): (Vec<_>, Vec<_>) = pods.iter().partition(is_canary);
        assert!(old.len() == 2 && old.iter().all(|pod| pod.is_ready), "{pods:?}");
        let is_held =
            |pod: &Pod| !pod.is_ready && (pod.is_up || pod.is_placeholder || pod.tag == "stuck");
        deployment["spec"]["paused"] != true && matches!(new[..], [pod] if is_held(pod))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn routes_and_workloads_in_each_phase_keep_their_status_and_their_users() {
    let cluster = Cluster::join().await;
    let (namespace, _pods) = namespace(&cluster).await;
    let _kubelet = Kubelet::start(&namespace).await;
    // What is owned comes first, and is adopted by its owner.
    let objects = read("rollouts-in-cluster/objects.jsonl");
    let mut pod_counts = HashMap::<String, usize>::new();
    for mut object in objects.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let managers = object["metadata"].as_object_mut().unwrap().remove("managedFields");
        let applied = namespace.apply_json(object.clone()).await;
        let name = applied["metadata"]["name"].as_str().unwrap();
        // They tell Splitway's own pause or partition from the user's, and cannot be applied.
        if let Some(managers) = managers {
            let patch = json!({"metadata": {"managedFields": managers}});
            namespace.patch(object["kind"].as_str().unwrap(), name, patch).await;
        }
        if object["kind"] == "StatefulSet" {
            let status =
                json!({"status": {"currentRevision": object["status"]["currentRevision"]}});
            namespace.patch("StatefulSet", &format!("{name}/status"), status).await;
        } else if object["kind"] == "Pod" && !object.to_string().contains("stuck") {
            *pod_counts
                .entry(object["metadata"]["labels"]["app"].as_str().unwrap().to_owned())
                .or_default() += 1;
        }
    }
    for (app, count) in pod_counts {
        until(&format!("the pods of {app}"), async || {
            let slices = namespace
                .select("EndpointSlice", &format!("kubernetes.io/service-name={app}"))
                .await;
            json!(slices).to_string().matches(r#""ready":true"#).count() == count
        })
        .await;
    }

    // The installation that stored them had this name, and kept its state in this namespace.
    let values = json!({"watchNamespaces": [namespace.name], "ingressClass": {"create": false}, "workloads": {"enabled": true}});
    let release = Release::named("splitway", namespace.clone(), &[values]).await;
    // Until the API server reaches the webhook, nothing is taken over.
    let replica = release.spawn(&[]).await;
    replica.logged("became the leader").await;
    let expected = Expected::all("rollouts-in-cluster/rollouts.json");
    // Long enough for the leader to act on each.
    throughout(Duration::from_secs(4), async || {
        for (name, expected) in &expected {
            let host = format!("{}.test", name.rsplit('/').next().unwrap());
            expected.assert_of(&replica, name, || get("/").host(&host)).await;
        }
    })
    .await;
    has_metrics(&replica, "rollouts-in-cluster/metrics.json").await;

    let hosts = ["awaiting-approval", "paused", "pending", "progressing", "rolled-back"]
        .map(|it| &*format!("deployment-{it}.test").leak());
    let loads = join_all(hosts.map(async |host| Load::spread(&[&replica], host, 40).await)).await;
    replica.serve_webhook(&release.name).await;
    for name in hosts.map(|host| host.trim_end_matches(".test")) {
        is_taken_over(&namespace, name).await;
    }
    for (name, expected) in &expected {
        let host = format!("{}.test", name.rsplit('/').next().unwrap());
        expected.assert_of(&replica, name, || get("/").host(&host)).await;
    }
    join_all(loads.into_iter().map(Load::finish)).await;

    for name in expected.keys().filter(|name| name.ends_with("awaiting-approval")) {
        let resume = Invocation::direct(&namespace, &["rollout", "resume", name]);
        resume.finish().await.success();
        let watch = Invocation::direct(&namespace, &["rollout", "status", "--watch", name]);
        watch.finish().await.success();
    }
}
