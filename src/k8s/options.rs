//! What the operator has chosen, by the flags of `splitway run`.

pub(crate) mod installation;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::k8s::destinations::Allowed;
use crate::model::Key;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) scope: Scope,
    /// Empty if every namespace is watched.
    pub(crate) watch_namespaces: Vec<String>,
    /// Splitway's own namespace, for the Lease and the stored state. `None`: the client's default.
    pub(crate) namespace: Option<String>,
    /// The Lease's name, and the start of the state ConfigMaps' names.
    pub(crate) name: String,
    /// The Service whose addresses go into the status of each Ingress.
    pub(crate) publish_service: Option<Key>,
    pub(crate) publish_addresses: Vec<String>,
    /// Where the leader asks this replica what it has seen of each rollout.
    pub(crate) peer: SocketAddr,
    /// Where the API server calls the admission webhook, with `scope.workloads`.
    pub(crate) webhook_port: u16,
    pub(crate) gateways: GatewayOptions,
}

/// The operator's choices of what is served.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    /// Of the IngressClasses that name Splitway's controller, serve only this one.
    pub(crate) class: Option<String>,
    pub(crate) ingress_nginx: bool,
    /// The ConfigMaps of ingress-nginx that the operator has named.
    pub(crate) nginx_config_maps: Vec<NginxConfigMap>,
    /// The Service that shows the pages of `custom-http-errors`, where an Ingress names none.
    pub(crate) error_backend: Option<Key>,
    /// The Secrets that the guards and the TLS of routes in other namespaces may use.
    pub(crate) shared_secrets: Vec<Key>,
    /// Namespaces may share a host.
    pub(crate) share_hosts: bool,
    pub(crate) external_names: bool,
    /// Deployments and StatefulSets may roll out by traffic.
    pub(crate) workloads: bool,
    /// The Secret for server names that no Ingress has a certificate for.
    pub(crate) default_certificate: Option<Key>,
    /// What a tenant's URLs may lead to, beside the Services of its own namespace.
    pub(crate) allowed_destinations: Vec<Allowed>,
    /// Other controllers' annotations that a route may be served without, by full or short name.
    pub(crate) ignored_annotations: Vec<String>,
    /// Where the Gateways' ports are bound. `None`: on every IPv4 address.
    pub(crate) gateway_listen: Option<IpAddr>,
    /// Tells this installation's GatewayClasses, and its entries in routes' status, from another's.
    pub(crate) gateway_controller: Option<String>,
}

impl Scope {
    pub(crate) fn gateway_controller(&self) -> &str {
        self.gateway_controller.as_deref().unwrap_or(super::objects::gateway::CONTROLLER)
    }
}

/// `[CLASS=]NAMESPACE/NAME`, or `[CLASS=]none`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NginxConfigMap {
    /// Left out: every class of ingress-nginx that has no entry of its own.
    pub(crate) class: Option<String>,
    pub(crate) key: Option<Key>,
}

impl FromStr for NginxConfigMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (class, key) = text.split_once('=').map_or((None, text), |it| (Some(it.0), it.1));
        let key = (!key.trim().eq_ignore_ascii_case("none")).then(|| key.parse()).transpose()?;
        Ok(Self { class: class.map(|class| class.trim().to_ascii_lowercase()), key })
    }
}

/// How the Service of each Gateway is made.
#[derive(Clone, Debug)]
pub(crate) struct GatewayOptions {
    /// The labels of Splitway's pods.
    pub(crate) selector: BTreeMap<String, String>,
    pub(crate) service_type: String,
    pub(crate) network: ServiceNetwork,
    /// The range that target ports are taken from.
    pub(crate) ports: RangeInclusive<u16>,
    /// The name of the ServiceAccount and of the Service that own each Gateway's Service.
    pub(crate) owner: Option<String>,
}

/// Fields of each Gateway's Service. `None` leaves one to the cluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct ServiceNetwork {
    pub(crate) ip_families: Option<Vec<String>>,
    pub(crate) ip_family_policy: Option<String>,
    pub(crate) load_balancer_class: Option<String>,
    pub(crate) source_ranges: Option<Vec<String>>,
    pub(crate) external_traffic_policy: Option<String>,
}

impl GatewayOptions {
    /// The defaults, for the installation of this name.
    pub(crate) fn new(name: &str) -> Self {
        let labels = [("app.kubernetes.io/name", "splitway"), ("app.kubernetes.io/instance", name)];
        let selector = labels.map(|(label, value)| (label.to_owned(), value.to_owned())).into();
        Self {
            selector,
            service_type: "LoadBalancer".to_owned(),
            network: ServiceNetwork::default(),
            ports: 20000..=29999,
            owner: None,
        }
    }
}

impl Options {
    /// The flags with which a command finds this installation, whatever others there are.
    pub(crate) fn command_flags(&self, namespace: &str) -> String {
        format!("--kubernetes --namespace {namespace} --name {}", self.name)
    }

    pub(crate) fn own_namespace(&self, client: &kube::Client) -> String {
        self.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned())
    }

    pub(crate) fn watches(&self, key: &Key) -> bool {
        self.watch_namespaces.is_empty()
            || self.watch_namespaces.iter().any(|namespace| **namespace == *key.namespace)
    }
}
