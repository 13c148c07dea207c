//! docker/compose.yaml. There is no Docker here, so each service becomes a pod with its settings.

use std::fs;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::rig::*;
use crate::support::cluster::program;
use crate::support::{Dir, Metrics, Protocol, count, get};

async fn start(node: &Node, name: &str, spec: Value) -> Ipv4Addr {
    node.apply_json(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
    )
    .await;
    node.kubectl(&["wait", "--for=condition=Ready", "pod", name, "--timeout=2m"]).await;
    node.get("Pod", name).await["status"]["podIP"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn the_example_runs_a_rollout_and_an_experiment_as_the_images_user() {
    let (node, dir) = (Node::join().await, Dir::new());
    let compose: Value =
        serde_saphyr::from_str(&fs::read_to_string("docker/compose.yaml").unwrap()).unwrap();
    until("the namespace's account", async || {
        node.find("ServiceAccount", "default").await.is_some()
    })
    .await;
    let backend = async |name: &str| {
        let service = &compose["services"][name];
        let container =
            json!({"name": name, "image": service["image"], "args": service["command"]});
        json!({"ip": start(&node, name, json!({"containers": [container]})).await, "hostnames": [name]})
    };
    let (v1, v2) = tokio::join!(backend("v1"), backend("v2"));

    let (service, root) =
        (&compose["services"]["splitway"], dir.path("rootfs").display().to_string());
    program("docker/collect", &[env!("CARGO_BIN_EXE_splitway"), &root]).await.success();
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for (index, volume) in service["volumes"].as_array().unwrap().iter().enumerate() {
        let (parts, name) =
            (Vec::from_iter(volume.as_str().unwrap().split(':')), format!("v{index}"));
        // Docker fills a new named volume from the image, with its owner and its mode.
        let path = match compose["volumes"].get(parts[0]) {
            Some(_) => format!("{root}{}", parts[1]).into(),
            None => fs::canonicalize(format!("docker/{}", parts[0])).unwrap(),
        };
        volumes.push(json!({"name": name, "hostPath": {"path": path, "type": "Directory"}}));
        mounts.push(
            json!({"name": name, "mountPath": parts[1], "readOnly": parts.get(2) == Some(&"ro")}),
        );
    }
    let container = json!({
        "name": "splitway", "image": IMAGE, "volumeMounts": mounts,
        "securityContext": {
            "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": service["read_only"], "capabilities": {"drop": service["cap_drop"]},
        },
    });
    let spec = json!({"containers": [container], "volumes": volumes, "hostAliases": [v1, v2]});
    let site = Endpoint::plain((start(&node, "splitway", spec).await, 8080));
    until("the canary to get its share", async || {
        let Ok(mut client) = site.connect(Protocol::Http1).await else { return false };
        (1..50).contains(&count(&client.sample(100, |_| get("/")).await, "v2"))
    })
    .await;

    let mut browser = site.connect(Protocol::Http1).await.unwrap();
    let page = |path| {
        get(path)
            .header("user-agent", "Mozilla/5.0 Firefox/140.0")
            .header("accept", "text/html")
            .header("upgrade-insecure-requests", "1")
    };
    let checkout = browser.send(page("/checkout")).await;
    let cookies = checkout.all("set-cookie").into_iter().filter_map(|it| it.split(';').next());
    browser.send(page("/thanks").header("cookie", &Vec::from_iter(cookies).join("; "))).await;
    let exec = async |words: &str| {
        node.kubectl(&Vec::from_iter(
            "exec splitway -- splitway".split(' ').chain(words.split(' ')),
        ))
        .await
    };
    let metrics = Endpoint::plain((site.address.ip(), 9901));
    until("the visitor's order", async || {
        let text = metrics
            .connect(Protocol::Http1)
            .await
            .unwrap()
            .send(get("/metrics"))
            .await
            .text()
            .to_owned();
        Metrics(text).sum("splitway_experiment_conversions") == 1.0
    })
    .await;
    assert!(exec("rollout promote app").await.contains("promoted"));
    site.leads_to(HOST, "v2").await;
    assert!(exec("experiment status").await.contains("one-page"));
    assert!(exec("status").await.contains("No problems"));
}
