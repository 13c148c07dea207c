//! The image in containers that differ from the chart's own.

use std::fs;

use rustix::io::Errno;
use rustix::net::AddressFamily;
use serde_json::json;

use super::rig::*;
use crate::support::cluster::ingress;

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn the_demo_runs_whether_or_not_the_root_is_writable() {
    let node = Node::join().await;
    let demo = async |name: &str, is_read_only: bool, directory: &str| {
        let container = json!({
            "name": "demo",
            "image": IMAGE,
            "args": ["demo", "--seconds=2"],
            "securityContext": {"readOnlyRootFilesystem": is_read_only},
        });
        let spec = json!({"containers": [container], "restartPolicy": "Never"});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        node.apply_json(pod).await;
        let phase = async || node.get("Pod", name).await["status"]["phase"].take();
        until("the demo to end", async || {
            matches!(phase().await.as_str(), Some("Succeeded" | "Failed"))
        })
        .await;
        let log = node.kubectl(&["logs", name]).await;
        assert!(
            phase().await == "Succeeded" && log.contains(&format!("Edit: {directory}/")),
            "{log}"
        );
    };
    until("the namespace's account", async || {
        node.find("ServiceAccount", "default").await.is_some()
    })
    .await;
    tokio::join!(demo("writable", false, "/tmp"), demo("read-only", true, "/dev/shm"));
}

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn pods_serve_as_any_user_and_on_a_kernel_without_ipv6() {
    let node = Node::join().await;
    node.apply(&ingress("shop", HOST, "v1", &[])).await;
    // A kernel that was booted with `ipv6.disable=1` refuses such sockets with the same error.
    let refusal = json!({
        "names": ["socket"],
        "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": AddressFamily::INET6.as_raw()}],
        "action": "SCMP_ACT_ERRNO",
        "errnoRet": Errno::AFNOSUPPORT.raw_os_error(),
    });
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refusal]});
    // The node's /var/lib is its own.
    fs::create_dir_all("/var/lib/kubelet/seccomp").unwrap();
    fs::write("/var/lib/kubelet/seccomp/no-ipv6.json", profile.to_string()).unwrap();
    // OpenShift assigns such a user, in the root group.
    let context = json!({
        "runAsUser": 1_000_680_000,
        "runAsGroup": 0,
        "seccompProfile": {"type": "Localhost", "localhostProfile": "no-ipv6.json"},
    });
    let values = json!({"replicas": 1, "podSecurityContext": context});
    let (splitway, ()) = tokio::join!(node.install(values), node.deploy("v1"));
    splitway.logged("0.0.0.0:8080").await;
    splitway.http().leads_to(HOST, "v1").await;
    node.gateway("splitway", 80, "v1").await.leads_to(HOST, "v1").await;
}
