//! Services whose pods are `Backend`s in this process, listed in hand-made EndpointSlices.

use http::{Request, Response};
use hyper::body::Incoming;
use serde_json::json;

use super::{Namespace, pod_address};
use crate::support::{Backend, Body, echo};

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

    /// A Service whose one pod answers with `handler`.
    pub async fn service_with<H, F>(&self, name: &str, handler: H) -> Backend
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let pod = Backend::start_at((pod_address(), POD_PORT).into(), name, handler).await;
        self.service_of(name, &[&pod]).await;
        pod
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
        self.set_ready(name, pods.iter().copied(), |_| true).await;
    }

    /// Replaces the Service's EndpointSlice. `is_ready` is given each pod's index.
    pub async fn set_ready(
        &self,
        name: &str,
        pods: impl IntoIterator<Item = &Backend>,
        is_ready: impl Fn(usize) -> bool,
    ) {
        let addresses: Vec<_> = pods.into_iter().map(|pod| pod.address).collect();
        let port = addresses.first().map_or(POD_PORT, |address| address.port());
        let endpoints: Vec<_> = (addresses.iter().enumerate())
            .map(|(index, address)| (address.ip(), is_ready(index)))
            .map(|(ip, ready)| json!({"addresses": [ip], "conditions": {"ready": ready}}))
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
