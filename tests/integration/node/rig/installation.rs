//! A release whose pods run.

use std::net::IpAddr;

use serde_json::Value;

use super::{Endpoint, TIMEOUT, run_in, until};
use crate::support::cluster::Release;

pub struct Installation {
    pub release: Release,
    /// The chart's Service, as it was once it had an address.
    pub service: Value,
}

/// One of Splitway's pods, as the kubelet last reported it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: String,
    pub image: String,
    /// containerd's name for the container, or empty before it has started.
    pub container: String,
    pub is_ready: bool,
    pub restarts: u64,
}

impl Installation {
    pub(super) async fn of(release: Release) -> Self {
        let mut installation = Self { release, service: Value::Null };
        installation.settle().await;
        installation
    }

    /// Runs kubectl in Splitway's namespace. It must succeed.
    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        run_in(&self.release.home.name, "kubectl", arguments).await
    }

    /// The same for Helm.
    pub async fn helm(&self, arguments: &[&str]) -> String {
        run_in(&self.release.home.name, "helm", arguments).await
    }

    /// Changes some values, and waits until any pods that this replaces have ended.
    pub async fn upgrade(&mut self, values: Value) {
        self.release.upgrade(values).await;
        self.settle().await;
    }

    /// Waits until the Deployment's pods are ready and no others are left, and for an address.
    pub async fn settle(&mut self) {
        let Release { name, home, .. } = &self.release;
        self.kubectl(&["rollout", "status", "deployment", name, TIMEOUT]).await;
        let replicas = &home.get("Deployment", name).await["spec"]["replicas"];
        until("the old pods to end", async || *replicas == self.pods().await.len()).await;
        until("the Service to get an address", async || {
            self.service = home.get("Service", name).await;
            self.service["status"]["loadBalancer"]["ingress"].is_array()
        })
        .await;
    }

    /// The load balancer's plain port.
    pub fn http(&self) -> Endpoint {
        Endpoint::plain((self.address(), self.port("http")))
    }

    pub fn https(&self) -> Endpoint {
        Endpoint::tls((self.address(), self.port("https")))
    }

    fn port(&self, name: &str) -> u16 {
        let mut ports = self.service["spec"]["ports"].as_array().unwrap().iter();
        let port = ports.find(|port| port["name"] == name).unwrap();
        port["port"].as_u64().unwrap().try_into().unwrap()
    }

    fn address(&self) -> IpAddr {
        let address = &self.service["status"]["loadBalancer"]["ingress"][0]["ip"];
        address.as_str().unwrap().parse().unwrap()
    }

    /// Those that are ending too.
    pub async fn pods(&self) -> Vec<Pod> {
        let read = |pod: &Value| {
            let status = &pod["status"]["containerStatuses"][0];
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            Pod {
                name: text(&pod["metadata"]["name"]),
                image: text(&pod["spec"]["containers"][0]["image"]),
                container: text(&status["containerID"]).replace("containerd://", ""),
                is_ready: status["ready"] == true,
                restarts: status["restartCount"].as_u64().unwrap_or_default(),
            }
        };
        self.release.home.list("Pod").await.iter().map(read).collect()
    }

    /// Waits until each pod has logged a line with this text.
    pub async fn logged(&self, text: &str) {
        for Pod { name, .. } in self.pods().await {
            until(&format!("{name} to log {text:?}"), async || {
                self.kubectl(&["logs", &name]).await.contains(text)
            })
            .await;
        }
    }
}
