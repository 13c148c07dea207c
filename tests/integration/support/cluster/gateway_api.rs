//! The Gateway API's CRDs, which the cluster has only while a test needs them.

use std::env;

use serde_json::json;

use super::{Api, program};
use crate::support::until;

pub const CONTROLLER: &str = "splitway.io/gateway-controller";

const CRD: &str = "CustomResourceDefinition";
const GROUP: &str = "gateway.networking.k8s.io";
const PLURALS: [&str; 8] = [
    "backendtlspolicies",
    "gatewayclasses",
    "gateways",
    "grpcroutes",
    "httproutes",
    "listenersets",
    "referencegrants",
    "tlsroutes",
];

/// Also creates the GatewayClass `splitway`. A test that calls this must be `Cluster::alone`.
pub async fn install() {
    let directory = env::var("GATEWAY_CRDS").expect("no CRDs: run this test with tests/run");
    let files = PLURALS.map(|plural| format!("{directory}/{GROUP}_{plural}.yaml")).join(",");
    program("kubectl", &["create", "--validate=false", "--filename", &files]).await.success();
    let api = Api::connect().await;
    for plural in PLURALS {
        until(&format!("{plural} to be served"), async || {
            api.serves(&format!("/apis/{GROUP}/v1/{plural}")).await
        })
        .await;
    }
    let class = json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "GatewayClass",
        "metadata": {"name": "splitway"},
        "spec": {"controllerName": CONTROLLER},
    });
    api.apply("", &class).await;
}

/// Their objects go with them. A test that calls this must be `Cluster::alone`.
pub async fn remove() {
    let (api, names) = (Api::connect().await, PLURALS.map(|plural| format!("{plural}.{GROUP}")));
    for name in &names {
        api.delete("", CRD, name).await;
    }
    for name in &names {
        until(&format!("{name} to go"), async || api.find("", CRD, name).await.is_none()).await;
    }
}
