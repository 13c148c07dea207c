//! Services whose pods are `Backend`s in this process, listed in hand-made EndpointSlices.

use serde_json::json;

use super::{Namespace, pod_address};
use crate::support::{Backend, echo};

/// Where every stand-in pod listens.
pub const POD_PORT: u16 = 8080;

/// An echoing server on an address of its own, which signs its answers with `name`.
pub async fn pod(name: &str) -> Backend {
    Backend::start_at((pod_address(), POD_PORT).into(), name, echo).await
}

impl Namespace {
    /// A Service with the port `http`, 80, and ready pods that sign with the Service's name.
    pub async fn service(&self, name: &str, count: usize) -> Vec<Backend> {
        let mut pods = Vec::new();
        for _ in 0..count {
            pods.push(pod(name).await);
        }
        self.service_of(name, &pods.iter().collect::<Vec<_>>()).await;
        pods
    }

    /// Creates or replaces the Service and its one EndpointSlice, which has the same name.
    pub async fn service_of(&self, name: &str, pods: &[&Backend]) {
        let port = pods.first().map_or(POD_PORT, |pod| pod.address.port());
        self.apply_json(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name},
            "spec": {"ports": [{"name": "http", "port": 80, "targetPort": port}]},
        }))
        .await;
        let endpoints: Vec<_> = pods
            .iter()
            .map(|pod| json!({"addresses": [pod.address.ip()], "conditions": {"ready": true}}))
            .collect();
        self.apply_json(json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": port}],
            "endpoints": endpoints,
        }))
        .await;
    }
}
