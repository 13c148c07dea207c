//! What is kept of each Kubernetes object: only what routing reads, in a small form.

mod convert;
pub(crate) mod gateway;
mod uses;
pub(crate) mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use self::convert::{key_of, secret, secret_data};
use self::gateway::GatewayChange;
pub(crate) use self::uses::{BackendTls, Reach, Use};
use self::workloads::{Dependent, Id, Manifest, Pairs};
use super::store::rollouts::Record;
use super::workloads::{Pod, ReplicaSet};
use crate::model::{Aliases, Host, Match, Name, Port};
use crate::tls::Identity;

/// The label that makes a ConfigMap one of weights, with the value `true`.
pub(crate) const WEIGHTS_LABEL: &str = "splitway.io/weights";

pub(crate) type SecretData = BTreeMap<String, Vec<u8>>;

/// The namespace is empty for an object that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) namespace: Arc<str>,
    pub(crate) name: Arc<str>,
}

impl Key {
    /// Another object of the same namespace. It is the only kind that a tenant's text can name.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }

    pub(crate) fn route_name(&self) -> Name {
        Name::of_object(self)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |part: &str| part.parse::<Name>().is_ok() && !part.contains(':');
        match text.trim().to_ascii_lowercase().split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => {
                Ok(Self { namespace: namespace.into(), name: name.into() })
            }
            _ => Err(format!("{text:?} is not `namespace/name`")),
        }
    }
}

/// One object as it is now. `None`: it is gone.
#[derive(Debug)]
pub(crate) enum Change {
    Ingress(Key, Option<Ingress>),
    Class(Key, Option<Class>),
    Service(Key, Option<Service>),
    Slice(Key, Option<Slice>),
    Weights(Key, Option<WeightsMap>),
    /// Ignored unless the Secret is wanted.
    Secret(Key, Option<Result<Identity, String>>),
    /// Ignored unless a guard or a backend wants the Secret.
    SecretData(Key, Option<Result<SecretData, String>>),
    /// What the leader has stored for this Ingress, or under a workload's or a route's `stored_key`.
    Stored(Key, Option<LastGood>),
    /// The key is that of the ConfigMap.
    Rollout(Key, Option<Box<Record>>),
    Workload(Id, Option<Box<Manifest>>),
    ReplicaSet(Key, Option<Dependent<ReplicaSet>>),
    Pod(Key, Option<Dependent<Pod>>),
    Gateway(Box<GatewayChange>),
}

/// The last text of each of an Ingress's settings that could be served.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub(crate) struct LastGood {
    /// A new Ingress of the same name inherits nothing.
    pub(crate) uid: Arc<str>,
    /// Sorted pairs of an annotation's name, or `configmap`, and its text.
    pub(crate) settings: Vec<(Box<str>, Box<str>)>,
}

impl LastGood {
    /// Under this name stands the digest of the broken text that a setting's last good one replaces.
    pub(crate) fn mark(setting: &str) -> String {
        format!("{setting}!")
    }

    /// The text to serve for the broken one of this `digest`, from a replica's own memory and the stored one.
    ///
    /// Replicas may have seen different values last. Once the leader has stored what it serves
    /// for this very text, all of them serve that.
    pub(crate) fn in_place_of<'a>(
        memory: [Option<&'a Self>; 2],
        setting: &str,
        digest: &str,
    ) -> Option<&'a str> {
        let agreed = memory[1].filter(|stored| stored.get(&Self::mark(setting)) == Some(digest));
        agreed.into_iter().chain(memory.into_iter().flatten()).find_map(|known| known.get(setting))
    }

    pub(crate) fn has_marks(&self) -> bool {
        self.settings.iter().any(|(name, _)| name.ends_with('!'))
    }

    pub(crate) fn get(&self, setting: &str) -> Option<&str> {
        self.settings.iter().find(|(name, _)| **name == *setting).map(|(_, text)| &**text)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ingress {
    pub(crate) uid: Arc<str>,
    /// In seconds.
    pub(crate) created: i64,
    pub(crate) class: Option<Arc<str>>,
    /// Only those that some part of Splitway reads, sorted by name.
    pub(crate) annotations: Box<[(Box<str>, Box<str>)]>,
    /// In the spec's order, then the default backend's, and then the copies for aliases.
    pub(crate) paths: Box<[Path]>,
    pub(crate) tls: Box<[Tls]>,
    /// The hosts whose twins, with or without `www.`, are to redirect to them.
    pub(crate) www_hosts: Box<[Host]>,
    pub(crate) shaped: Option<Box<Shaped>>,
    /// What had to be left out of the above, and why.
    pub(crate) faults: Box<[String]>,
    /// The addresses and host names in its status.
    pub(crate) addresses: Box<[Box<str>]>,
}

impl Ingress {
    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.iter().find(|(own, _)| **own == *name).map(|(_, text)| &**text)
    }

    /// The hosts that it has a path or a certificate for, some more than once.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &Host> {
        let of_paths = self.paths.iter().map(|path| &path.matched.host);
        of_paths
            .chain(self.tls.iter().flat_map(|tls| &tls.hosts))
            .filter(|host| **host != Host::Any)
    }
}

/// What is known of the paths of a canary, and of those that annotations have changed or added.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shaped {
    /// Sorted by the index of the path.
    pub(crate) joints: Vec<(usize, Joint)>,
    /// These stand in for guarded expressions that cannot be compiled, and serve nothing.
    pub(crate) closed: BTreeSet<Match>,
    pub(crate) aliases: Option<Arc<Aliases>>,
}

impl Shaped {
    pub(crate) fn joint(&self, path: usize) -> Option<&Joint> {
        let found = self.joints.binary_search_by_key(&path, |(index, _)| *index);
        Some(&self.joints[found.ok()?].1)
    }
}

/// What a canary's path must be, to join one of its main Ingress's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Joint {
    Same(Match),
    /// Letter for letter, as an expression needs it.
    Written {
        host: Host,
        is_exact: bool,
        text: Arc<str>,
    },
}

/// Whether a certificate for these `hosts` is one for `host`.
pub(crate) fn covers(hosts: &[Host], host: &Host) -> bool {
    hosts.contains(host) || host.wildcard().is_some_and(|wildcard| hosts.contains(&wildcard))
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Path {
    pub(crate) matched: Match,
    pub(crate) service: Arc<str>,
    pub(crate) port: Port,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tls {
    pub(crate) hosts: Vec<Host>,
    /// Empty for the default certificate.
    pub(crate) secret: Box<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Class {
    pub(crate) controller: Box<str>,
    pub(crate) is_default: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Service {
    /// The TCP ones.
    pub(crate) ports: Box<[ServicePort]>,
    pub(crate) external_name: Option<Arc<str>>,
    /// `None` if it is headless.
    pub(crate) cluster_ip: Option<IpAddr>,
    pub(crate) prefers_ipv6: bool,
    /// The cluster takes it out, and keeps it only for workloads.
    pub(crate) selector: Pairs,
    /// Its load balancer's addresses and host names, and its external IPs.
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
    pub(crate) http2: bool,
    pub(crate) tls: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    /// Empty if it belongs to none.
    pub(crate) service: Box<str>,
    /// The pods' port for each of the Service's port names.
    pub(crate) ports: Box<[(Box<str>, u16)]>,
    /// All but those that have stopped serving for good.
    pub(crate) endpoints: Box<[(IpAddr, Readiness)]>,
    /// The pod of each of those, if it is one. The cluster keeps them only for workloads.
    pub(crate) pods: Box<[Option<PodRef>]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodRef {
    pub(crate) name: Arc<str>,
    pub(crate) uid: Option<Box<str>>,
}

/// The better comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    Ready,
    /// Terminating, and still serving.
    Leaving,
    /// It takes no requests, but counts among the pods that should.
    Unready,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WeightsMap {
    pub(crate) uid: Arc<str>,
    pub(crate) created: i64,
    /// By the Ingress's name.
    pub(crate) splits: BTreeMap<String, String>,
}
