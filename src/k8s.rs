//! The ingress controller.
//!
//! `watch` turns the API's objects into changes, `cluster` works out what follows from them, and
//! `controller` runs the two. Every replica serves; `leader` is what only one of them writes back.

mod cluster;
mod connect;
mod controller;
mod destinations;
mod gateway;
mod leader;
pub(crate) mod nginx_metrics;
mod objects;
mod peers;
mod remote;
pub(crate) mod review;
mod secrets;
mod steering;
mod store;
mod translate;
mod watch;
mod workloads;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

pub(crate) use self::cluster::Scope;
pub(crate) use self::controller::Controller;
pub(crate) use self::destinations::Allowed;
pub(crate) use self::objects::Key;
pub(crate) use self::remote::{Reading, Remote, Survey};

/// How an installation is set.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) scope: Scope,
    /// Empty for all of them.
    pub(crate) watch_namespaces: Vec<String>,
    /// Splitway's own, for the Lease and the stored state. `None`: the client's default.
    pub(crate) namespace: Option<String>,
    /// The Lease's name, and the start of the state ConfigMaps' names.
    pub(crate) name: String,
    /// The Service whose addresses go into the status of each Ingress.
    pub(crate) publish_service: Option<Key>,
    pub(crate) publish_addresses: Vec<String>,
    /// Where the leader asks this replica what it has seen of each rollout.
    pub(crate) peer: SocketAddr,
    pub(crate) gateways: GatewayOptions,
}

/// What the Service of each Gateway is like.
#[derive(Clone, Debug)]
pub(crate) struct GatewayOptions {
    /// The labels of Splitway's pods.
    pub(crate) selector: BTreeMap<String, String>,
    pub(crate) service_type: String,
    /// Where its target ports come from.
    pub(crate) ports: RangeInclusive<u16>,
}

impl GatewayOptions {
    /// The defaults, for the installation of this name.
    pub(crate) fn new(name: &str) -> Self {
        let labels = [("app.kubernetes.io/name", "splitway"), ("app.kubernetes.io/instance", name)];
        let selector = labels.map(|(label, value)| (label.to_owned(), value.to_owned())).into();
        Self { selector, service_type: "LoadBalancer".to_owned(), ports: 20000..=29999 }
    }
}

impl Options {
    fn own_namespace(&self, client: &kube::Client) -> String {
        self.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned())
    }

    fn watches(&self, key: &Key) -> bool {
        self.watch_namespaces.is_empty()
            || self.watch_namespaces.iter().any(|namespace| **namespace == *key.namespace)
    }
}
