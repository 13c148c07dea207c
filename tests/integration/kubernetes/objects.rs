//! The objects that tests apply, without their boilerplate.

use serde_json::{Value, json};

use crate::support::*;

/// An Ingress of the class `splitway`. A rule is `HOST/PATH SERVICE[:PORT] [TYPE]`; left out, the
/// port is 80 and the type is `Prefix`.
pub fn ingress(name: &str, rules: &[&str]) -> Value {
    let rule = |rule: &&str| {
        let words: Vec<_> = rule.split(' ').collect();
        let (host, path) = split_url(words[0]);
        let kind = words.get(2).unwrap_or(&"Prefix");
        let path = json!({ "path": path, "pathType": kind, "backend": backend(words[1]) });
        json!({ "host": host, "http": { "paths": [path] } })
    };
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": name },
        "spec": { "ingressClassName": "splitway", "rules": Vec::from_iter(rules.iter().map(rule)) },
    })
}

/// The Ingress `shop`, which sends all of `shop.test` to `v1`.
pub fn shop() -> Value {
    ingress("shop", &["shop.test/ v1"])
}

pub fn canary(name: &str, rules: &[&str]) -> Value {
    ingress(name, rules).nginx("canary", "true")
}

pub fn split_url(url: &str) -> (&str, &str) {
    url.split_at(url.find('/').unwrap())
}

pub fn backend(service: &str) -> Value {
    let (name, port) = service.split_once(':').unwrap_or((service, "80"));
    let port = port.parse::<u16>().map_or(json!({ "name": port }), |it| json!({ "number": it }));
    json!({ "service": { "name": name, "port": port } })
}

fn core(kind: &str, name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": name } })
}

/// It has no selector, so its EndpointSlices are the test's to write.
pub fn service(name: &str, ports: Value) -> Value {
    core("Service", name).with("spec", json!({ "clusterIP": "None", "ports": ports }))
}

pub fn external_service(name: &str, host: &str) -> Value {
    core("Service", name).with("spec", json!({ "type": "ExternalName", "externalName": host }))
}

/// One pod behind one of a Service's ports.
pub fn slice(service: &str, port: &str, pod: std::net::SocketAddr, conditions: Value) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "name": format!("{service}-{}-{}", pod.ip(), pod.port()),
            "labels": { "kubernetes.io/service-name": service },
        },
        "addressType": "IPv4",
        "ports": [{ "name": port, "port": pod.port() }],
        "endpoints": [{ "addresses": [pod.ip()], "conditions": conditions }],
    })
}

pub fn weights(name: &str, data: Value) -> Value {
    core("ConfigMap", name)
        .with("metadata/labels", json!({ "splitway.io/weights": "true" }))
        .with("data", data)
}

pub fn secret(name: &str, certificate: &Certificate) -> Value {
    let data = json!({ "tls.crt": certificate.pem, "tls.key": certificate.key_pem });
    core("Secret", name).with("type", "kubernetes.io/tls").with("stringData", data)
}

pub fn opaque_secret(name: &str, data: Value) -> Value {
    core("Secret", name).with("stringData", data)
}

pub fn class(name: &str, controller: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": { "name": name },
        "spec": { "controller": controller },
    })
}

pub trait Object: Sized {
    /// Sets a field such as `spec/tls`.
    fn with(self, path: &str, value: impl Into<Value>) -> Self;

    fn annotated(self, name: &str, text: &str) -> Self;

    fn nginx(self, name: &str, text: &str) -> Self {
        self.annotated(&format!("nginx.ingress.kubernetes.io/{name}"), text)
    }

    fn setting(self, key: &str, text: &str) -> Self {
        self.annotated(&format!("splitway.io/{key}"), text)
    }

    fn tls(self, host: &str, secret: &str) -> Self {
        self.with("spec/tls", json!([{ "hosts": [host], "secretName": secret }]))
    }

    fn classless(self) -> Self {
        self.with("spec/ingressClassName", Value::Null)
    }
}

impl Object for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('/').fold(&mut self, |parent, field| &mut parent[field]) = value.into();
        self
    }

    fn annotated(mut self, name: &str, text: &str) -> Self {
        self["metadata"]["annotations"][name] = text.into();
        self
    }
}
