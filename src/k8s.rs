//! The ingress controller.
//!
//! `watch` turns the API's objects into changes, `cluster` works out what follows from them, and
//! `controller` runs the two. Every replica serves; `leader` is what only one of them writes back.

mod cluster;
mod connect;
mod controller;
mod destinations;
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

use std::net::SocketAddr;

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
