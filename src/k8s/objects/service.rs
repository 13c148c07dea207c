//! A Service, and its EndpointSlices.

use std::net::IpAddr;
use std::sync::Arc;

use super::workloads::Pairs;
use crate::model::Port;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Service {
    /// Only the TCP ports.
    pub(crate) ports: Box<[ServicePort]>,
    pub(crate) external_name: Option<Arc<str>>,
    /// `None` if it is headless.
    pub(crate) cluster_ip: Option<IpAddr>,
    pub(crate) prefers_ipv6: bool,
    /// `Cluster` moves this out, and keeps it only if workloads are switched on.
    pub(crate) selector: Pairs,
    /// Its load balancer's addresses and host names, and its external IPs. A NodePort or ClusterIP
    /// Service that has no external IP gives its cluster IPs.
    pub(crate) addresses: Box<[Box<str>]>,
}

impl Service {
    pub(crate) fn port(&self, wanted: &Port) -> Option<&ServicePort> {
        self.ports.iter().find(|port| match wanted {
            Port::Number(number) => port.number == *number,
            Port::Name(name) => *port.name == **name,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServicePort {
    pub(crate) name: Box<str>,
    pub(crate) number: u16,
    /// The pods' port, by which an Ingress of ingress-nginx's class may name this one.
    pub(crate) target: Option<Port>,
    pub(crate) http2: bool,
    pub(crate) tls: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    /// The name of the slice's Service, or empty if it has none.
    pub(crate) service: Box<str>,
    /// The pods' port for each of the Service's port names.
    pub(crate) ports: Box<[(Box<str>, u16)]>,
    /// Every endpoint, except those that have stopped serving for good.
    pub(crate) endpoints: Box<[(IpAddr, Readiness)]>,
    /// The pod behind each endpoint. `Cluster` keeps these only if workloads are switched on.
    pub(crate) pods: Box<[Option<PodRef>]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodRef {
    pub(crate) name: Arc<str>,
    pub(crate) uid: Option<Box<str>>,
}

/// Sorts from the most usable to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    Ready,
    /// Terminating, and still serving.
    Leaving,
    /// It takes no requests, but counts among the pods that should.
    Unready,
}
