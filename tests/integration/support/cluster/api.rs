//! The API server as its administrator sees it, with objects as JSON.

use http::{Method, Request};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use super::directory;
use crate::support::within;

const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
const JSON: &str = "application/json";

/// A kind is written as in YAML. An empty namespace stands for all of them, or none.
#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    pub async fn connect() -> Self {
        let file = Kubeconfig::read_from(format!("{}/kubeconfig", directory())).unwrap();
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        Self(config.unwrap().try_into().unwrap())
    }

    pub async fn is_up(&self) -> bool {
        self.serves("/version").await
    }

    pub(super) async fn serves(&self, path: &str) -> bool {
        self.send(Method::GET, path, JSON, &Value::Null).await.is_ok()
    }

    /// Creates the object, or replaces all that an earlier call set.
    pub async fn apply(&self, namespace: &str, object: &Value) -> Value {
        let (kind, metadata) = (object["kind"].as_str().unwrap(), &object["metadata"]);
        let all = collection(metadata["namespace"].as_str().unwrap_or(namespace), kind);
        let name = metadata["name"].as_str().unwrap();
        let path = format!("{all}/{name}?fieldManager=tests&force=true");
        let answer = self.send(Method::PATCH, &path, APPLY, object).await;
        answer.unwrap_or_else(|error| panic!("cannot apply {object}: {error}"))
    }

    pub async fn find(&self, namespace: &str, kind: &str, name: &str) -> Option<Value> {
        self.if_found(Method::GET, namespace, kind, name, &Value::Null).await
    }

    pub async fn list(&self, namespace: &str, kind: &str) -> Vec<Value> {
        self.select(namespace, kind, "").await
    }

    /// Those with a label, written as in `app=shop`.
    pub async fn select(&self, namespace: &str, kind: &str, label: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={label}", collection(namespace, kind));
        let list = self.send(Method::GET, &path, JSON, &Value::Null).await;
        list.unwrap()["items"].as_array().unwrap().clone()
    }

    /// A merge patch. `name` may end in a subresource, as in `shop/status`.
    pub async fn patch(&self, namespace: &str, kind: &str, name: &str, patch: &Value) -> Value {
        let patched = self.if_found(Method::PATCH, namespace, kind, name, patch).await;
        patched.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// Posts to a subresource, as in `shop/token`.
    pub async fn post(&self, namespace: &str, kind: &str, name: &str, body: &Value) -> Value {
        let answer = self.if_found(Method::POST, namespace, kind, name, body).await;
        answer.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// With no grace period.
    pub async fn delete(&self, namespace: &str, kind: &str, name: &str) {
        let options = serde_json::json!({"gracePeriodSeconds": 0});
        self.if_found(Method::DELETE, namespace, kind, name, &options).await;
    }

    async fn if_found(
        &self,
        method: Method,
        namespace: &str,
        kind: &str,
        name: &str,
        body: &Value,
    ) -> Option<Value> {
        match self.call(method.clone(), namespace, kind, name, body).await {
            Ok(object) => Some(object),
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(error) => panic!("{method} {kind} {namespace}/{name}: {error}"),
        }
    }

    pub(super) async fn call(
        &self,
        method: Method,
        namespace: &str,
        kind: &str,
        name: &str,
        body: &Value,
    ) -> kube::Result<Value> {
        let path = format!("{}/{name}", collection(namespace, kind));
        let format = if method == Method::PATCH { MERGE } else { JSON };
        self.send(method, &path, format, body).await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        format: &str,
        body: &Value,
    ) -> kube::Result<Value> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header("content-type", format);
        within("the API server's answer", self.0.request(request.body(body).unwrap())).await
    }
}

fn collection(namespace: &str, kind: &str) -> String {
    let group = match kind {
        "Ingress" | "IngressClass" => "apis/networking.k8s.io",
        "EndpointSlice" => "apis/discovery.k8s.io",
        "CustomResourceDefinition" => "apis/apiextensions.k8s.io",
        "BackendTLSPolicy" | "Gateway" | "GatewayClass" | "GRPCRoute" | "HTTPRoute"
        | "ListenerSet" | "TLSRoute" => "apis/gateway.networking.k8s.io",
        "Lease" => "apis/coordination.k8s.io",
        "ControllerRevision" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apis/apps",
        _ if kind.contains("Role") => "apis/rbac.authorization.k8s.io",
        _ => "api",
    };
    let plural = match kind {
        "BackendTLSPolicy" => "backendtlspolicies".to_owned(),
        _ => kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" },
    };
    let is_global = ["GatewayClass", "IngressClass", "Namespace", "Node"].contains(&kind);
    if namespace.is_empty() || is_global || kind.starts_with("Cluster") {
        format!("/{group}/v1/{plural}")
    } else {
        format!("/{group}/v1/namespaces/{namespace}/{plural}")
    }
}
