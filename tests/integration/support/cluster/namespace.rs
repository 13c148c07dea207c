//! One test's objects. Kinds are written as in YAML, such as `ConfigMap`.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use super::{Api, directory};
use crate::support::eventually;

#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    pub(super) api: Api,
}

impl Namespace {
    pub(super) async fn create() -> Self {
        let name = format!("t{:08x}", rand::random::<u32>());
        let api = Api::connect().await;
        api.apply(
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
        .await;
        Self { name, api }
    }

    /// Applies each document of some YAML or JSON. What an earlier call set, and this one leaves
    /// out, is removed.
    pub async fn apply(&self, yaml: &str) {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}"));
        for object in objects {
            self.apply_json(object).await;
        }
    }

    pub async fn apply_json(&self, object: Value) -> Value {
        self.api.apply(&self.name, &object).await
    }

    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.api.find(&self.name, kind, name).await
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.api.list(&self.name, kind).await
    }

    /// Those with a label, written as in `app=shop`.
    pub async fn select(&self, kind: &str, label: &str) -> Vec<Value> {
        self.api.select(&self.name, kind, label).await
    }

    /// A merge patch. `name` may end in a subresource, as in `shop/status`.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.api.patch(&self.name, kind, name, &patch).await;
    }

    /// As a drain would. It must be allowed.
    pub async fn evict(&self, pod: &str) {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.api.post(&self.name, "Pod", &format!("{pod}/eviction"), &eviction).await;
    }

    /// The text of a kubeconfig for a ServiceAccount of this namespace, which is also its default one.
    pub async fn kubeconfig_of(&self, account: &str) -> String {
        let request = json!({"spec": {}});
        let answer = self
            .api
            .post(&self.name, "ServiceAccount", &format!("{account}/token"), &request)
            .await;
        let text = fs::read_to_string(format!("{}/kubeconfig", directory())).unwrap();
        let mut file: Value = serde_saphyr::from_str(&text).unwrap();
        file["users"][0]["user"] = json!({"token": answer["status"]["token"]});
        file["contexts"][0]["context"]["namespace"] = json!(self.name);
        file.to_string()
    }

    /// Whether the API server reaches the webhook of a release that is installed here.
    pub async fn reaches_webhook(&self, release: &str) -> bool {
        let map = json!({"metadata": {"name": "probe", "labels": {"splitway.io/probe": release}}});
        self.api.post(&self.name, "ConfigMap", "?dryRun=All", &map).await["metadata"]["labels"]
            .is_null()
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        self.api.delete(&self.name, kind, name).await;
    }

    /// Sets one annotation of an Ingress.
    pub async fn annotate(&self, ingress: &str, annotation: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {annotation: value}}});
        self.patch("Ingress", ingress, patch).await;
    }

    /// Waits for a Warning Event with this reason on the named object.
    pub async fn warning(&self, object: &str, reason: &str) -> Value {
        eventually(&format!("the Event {reason} on {object}"), async || {
            self.list("Event").await.into_iter().find(|event| {
                event["type"] == "Warning"
                    && event["reason"] == reason
                    && event["involvedObject"]["name"] == object
            })
        })
        .await
    }
}

/// An Ingress of the class `splitway` that sends all of a host to port 80 of a Service.
pub fn ingress(name: &str, host: &str, service: &str, annotations: &[(&str, &str)]) -> String {
    let annotations: BTreeMap<_, _> = annotations.iter().copied().collect();
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    let object = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"ingressClassName": "splitway", "rules": [{"host": host, "http": {"paths": paths}}]},
    });
    object.to_string()
}

/// A ConfigMap of weights, from pairs of an Ingress and its split.
pub fn weights(name: &str, splits: &[(&str, &str)]) -> String {
    let data: BTreeMap<_, _> = splits.iter().copied().collect();
    let metadata = json!({"name": name, "labels": {"splitway.io/weights": "true"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}).to_string()
}
