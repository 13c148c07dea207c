//! The cluster as far as it is known, and what follows from it. There is no I/O here.
//!
//! Changes mark what they affect, and [`Cluster::settle`] works out only that. So the cost of an
//! edit does not grow with the cluster, and the outcome does not depend on the order of events.

mod backends;
mod certificates;
mod claims;
mod classes;
mod credentials;
mod gateways;
mod multi;
mod problems;
mod rollouts;
mod settle;
#[cfg(test)]
mod tests;
mod view;
mod weights;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use self::backends::{Backends, Held};
use self::gateways::Gateways;
pub(crate) use self::problems::{Kind, Problem, one_line};
pub(crate) use self::rollouts::namespace_of;
use self::workloads::Workloads;
use self::{
    certificates::Certificates, claims::Claims, classes::Classes, credentials::Credentials,
};
use self::{multi::Multi, problems::Problems, rollouts::Rollouts, weights::WeightsMaps};
use super::destinations::{Allowed, Lookup};
use super::objects::workloads::Id;
use super::objects::{Change, Ingress, Key, LastGood, Service};
use super::store::rollouts::Record;
use super::translate::{self, Canary};
use super::workloads::Snapshot;
use crate::model::{Address, FromFile, Name, Port};

/// The operator's choices of what is served.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    /// Only the IngressClass of this name, of those that name Splitway's controller.
    pub(crate) class: Option<String>,
    pub(crate) ingress_nginx: bool,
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
        self.gateway_controller.as_deref().unwrap_or(super::gateway::CONTROLLER)
    }
}

pub(crate) struct Cluster {
    scope: Scope,
    /// Of every class, since a class can become ours.
    ingresses: HashMap<Key, Box<Entry>>,
    /// What was stored, until a translation has used it, or for as long as it settles a broken setting.
    stored: HashMap<Key, LastGood>,
    classes: Classes,
    claims: Claims,
    backends: Backends,
    certificates: Certificates,
    credentials: Credentials,
    weights: WeightsMaps,
    rollouts: Rollouts,
    workloads: Workloads,
    gateways: Gateways,
    problems: Problems,
    /// For each Service, the Ingresses and routes whose translation looked it up.
    readers: Multi<Key, Key>,
    stale: BTreeSet<Key>,
}

struct Entry {
    /// `None` from its deletion until its route is taken down.
    ingress: Option<Ingress>,
    /// Of our class.
    served: bool,
    last_good: LastGood,
    /// Some setting is broken, so what is stored matters.
    has_fallen_back: bool,
    canary: Option<Box<Canary>>,
    reads: Box<[Key]>,
    uses: Box<[Held]>,
}

impl Cluster {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            ingresses: HashMap::new(),
            stored: HashMap::new(),
            classes: Classes::default(),
            claims: Claims::new(scope.share_hosts),
            backends: Backends::new(&scope),
            certificates: Certificates::new(scope.default_certificate.clone()),
            credentials: Credentials::default(),
            weights: WeightsMaps::default(),
            rollouts: Rollouts::default(),
            workloads: Workloads::new(scope.workloads),
            gateways: Gateways::default(),
            problems: Problems::default(),
            readers: Multi::default(),
            stale: BTreeSet::new(),
            scope,
        }
    }

    /// For the commands, which read no Secret: one that is not given is taken to be usable.
    pub(crate) fn without_secrets(scope: Scope) -> Self {
        let mut cluster = Self::new(scope);
        cluster.credentials.are_assumed = true;
        cluster
    }

    /// For `check`, which assumes Services too, and lists every problem.
    pub(crate) fn for_review(scope: Scope) -> Self {
        let mut cluster = Self::without_secrets(scope);
        (cluster.backends.are_assumed, cluster.problems.lists_all) = (true, true);
        cluster
    }

    pub(crate) fn apply(&mut self, change: Change) {
        match change {
            Change::Ingress(key, ingress) => self.set_ingress(&key, ingress),
            Change::Class(key, class) => {
                if self.classes.set(key.name, class) {
                    let all: Vec<_> = self
                        .ingresses
                        .iter()
                        .map(|(key, entry)| (key.clone(), entry.ingress.clone()))
                        .collect();
                    // Its class decides an Ingress's defaults too.
                    if self.scope.ingress_nginx {
                        self.stale.extend(all.iter().map(|(key, _)| key.clone()));
                    }
                    all.into_iter().for_each(|(key, ingress)| self.set_ingress(&key, ingress));
                }
            }
            Change::Service(key, mut service) => {
                let selector = service.as_mut().map(|it| std::mem::take(&mut it.selector));
                self.workloads.set_selector(&key, selector.unwrap_or_default());
                if self.backends.set_service(&key, service) {
                    self.stale.extend(self.readers.get(&key).iter().cloned());
                }
            }
            Change::Slice(key, mut slice) => {
                if let Some(slice) = slice.as_mut().filter(|_| !self.scope.workloads) {
                    slice.pods = Box::default();
                }
                self.backends.set_slice(key, slice);
            }
            Change::Weights(key, map) => self.weights.set(&key, map, &mut self.stale),
            Change::Secret(key, secret) => {
                self.certificates.set_secret(&key, secret, &mut self.stale)
            }
            Change::SecretData(key, data) => {
                if self.credentials.set(&key, data, &mut self.stale) {
                    self.backends.secret_changed(&key);
                }
            }
            Change::Stored(key, stored) => match Id::of_stored_key(&key) {
                Some(id) => self.workloads.set_stored(id, stored),
                None => self.set_stored(key, stored),
            },
            Change::Rollout(key, record) => {
                self.rollouts.set(key, record.map(|record| *record), &mut self.stale)
            }
            Change::Workload(id, manifest) => self.workloads.set(id, manifest.map(|it| *it)),
            Change::ReplicaSet(key, set) => {
                self.backends.saw(&key);
                self.workloads.set_replica_set(key, set);
            }
            Change::Pod(key, pod) => {
                self.backends.saw(&key);
                self.workloads.set_pod(key, pod);
            }
            Change::Gateway(change) => self.apply_gateway_change(*change),
        }
    }

    fn set_stored(&mut self, key: Key, stored: Option<LastGood>) {
        let progress = |it: &Entry| (it.has_fallen_back, it.served && !it.last_good.uid.is_empty());
        let of_ingress = self.ingresses.get(&key).map(|entry| progress(entry));
        let (has_fallen_back, is_translated) =
            of_ingress.or_else(|| self.gateways.progress(&key)).unwrap_or_default();
        if has_fallen_back {
            self.stale.insert(key.clone());
        }
        match stored.filter(|stored| !is_translated || stored.has_marks()) {
            Some(stored) => self.stored.insert(key, stored),
            None => self.stored.remove(&key),
        };
    }

    /// What the operator's file declares: its hosts are not a tenant's, and its backends may follow Services.
    pub(crate) fn set_file(&mut self, file: &FromFile) {
        self.claims.set_file(&file.matches, &mut self.stale);
        self.backends.set_file(&file.services);
    }

    fn set_ingress(&mut self, key: &Key, new: Option<Ingress>) {
        let served =
            new.as_ref().is_some_and(|new| self.classes.is_ours(new.class.as_deref(), &self.scope));
        let entry = self.ingresses.entry(key.clone()).or_insert_with(|| {
            let (last_good, reads, uses) = Default::default();
            Box::new(Entry {
                ingress: None,
                served: false,
                last_good,
                has_fallen_back: false,
                canary: None,
                reads,
                uses,
            })
        });
        let (old, was_served) = (
            std::mem::replace(&mut entry.ingress, new),
            std::mem::replace(&mut entry.served, served),
        );
        if old.is_some() != entry.ingress.is_some() {
            self.weights.ingress_came_or_went(key);
        }
        let (old, new) =
            (old.as_ref().filter(|_| was_served), entry.ingress.as_ref().filter(|_| served));
        match (old, new) {
            (Some(old), Some(new)) if claims_the_same(old, new) => {
                if (&old.class, &old.annotations, &old.faults)
                    == (&new.class, &new.annotations, &new.faults)
                {
                    return;
                }
            }
            _ => {
                self.claims.replace(key, old, new, &mut self.stale);
                self.certificates.replace(key, old, new);
            }
        }
        // Before it is translated, so that a replica reads them before it turns ready.
        secrets_of(key, new).for_each(|secret| self.credentials.add(key, &secret));
        self.stale.insert(key.clone());
    }

    /// The Ingresses of our classes, canaries too.
    pub(crate) fn served(&self) -> impl Iterator<Item = (&Key, &Ingress)> {
        self.ingresses
            .iter()
            .filter(|(_, entry)| entry.served)
            .filter_map(|(key, entry)| Some((key, entry.ingress.as_ref()?)))
    }

    /// With whether it is served.
    pub(crate) fn ingress_of_any_class(&self, key: &Key) -> Option<(&Ingress, bool)> {
        let entry = self.ingresses.get(key)?;
        Some((entry.ingress.as_ref()?, entry.served))
    }

    /// What the leader stores.
    pub(crate) fn last_good(&self) -> impl Iterator<Item = (&Key, &LastGood)> {
        self.ingresses
            .iter()
            .map(|(key, entry)| (key, &entry.last_good))
            .chain(self.workloads.last_good())
            .chain(self.gateways.last_good())
            .filter(|(_, last_good)| !last_good.settings.is_empty())
    }

    pub(crate) fn stored_rollouts(&self) -> impl Iterator<Item = &Record> {
        self.rollouts.iter()
    }

    /// Every workload with an annotation of Splitway's or with state. There is none while they are off.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = Snapshot<'_>> {
        self.workloads.snapshots(&self.rollouts)
    }

    /// By the name of its rollout, whether it has one or not.
    pub(crate) fn workload(&self, name: &str) -> Option<Snapshot<'_>> {
        self.workloads.snapshot(&workloads::id_of(name)?, &self.rollouts)
    }

    /// The workloads of which something has changed since the last call.
    pub(crate) fn take_touched_workloads(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.workloads.touched)
    }

    /// Sets or clears why a workload cannot be written. True if that is news.
    pub(crate) fn set_write_failure(&mut self, workload: &Name, failure: Option<&str>) -> bool {
        let problem = failure.and_then(|failure| {
            let (id, uid) = (workloads::id_of(workload)?, &self.workload(workload)?.workload.uid);
            Some(Problem::new(id.kind, &id.key, uid, "CannotWrite", failure.to_owned()))
        });
        self.problems.set_unwritten(workload, problem)
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter()
    }

    pub(crate) fn service(&self, key: &Key) -> Option<&Service> {
        self.backends.service(key)
    }

    /// The pods that take a Service's requests. There is at least one.
    pub(crate) fn service_addresses(
        &self,
        service: &Key,
        port: u16,
    ) -> Result<Vec<SocketAddr>, String> {
        self.backends.pods(service, &Port::Number(port))
    }

    /// The weights ConfigMap whose entry for this Ingress counts.
    pub(crate) fn weights_map_of(&self, ingress: &Key) -> Option<&Key> {
        self.weights.entry_for(ingress).map(|entry| entry.map)
    }

    pub(crate) fn wants_certificate(&self, secret: &Key) -> bool {
        self.certificates.wants(secret)
    }

    pub(crate) fn wants_secret_data(&self, secret: &Key) -> bool {
        self.credentials.wants(secret)
    }

    /// Some more than once.
    pub(crate) fn wanted_secrets(&self) -> impl Iterator<Item = &Key> {
        self.certificates.wanted().chain(self.credentials.wanted())
    }

    /// The wanted Secrets for which no change has come yet.
    pub(crate) fn unread_secrets(&self) -> impl Iterator<Item = &Key> {
        self.certificates.unread().chain(self.credentials.unread())
    }

    /// The backends of URLs that name a host. Their endpoints are for a resolver to set.
    pub(crate) fn lookups(&self) -> &BTreeMap<Name, Lookup> {
        self.backends.lookups()
    }

    /// The backends of ExternalName Services. Their endpoints are for a resolver to set.
    pub(crate) fn external_backends(&self) -> &BTreeMap<Name, Vec<Address>> {
        self.backends.external()
    }
}

fn secrets_of(key: &Key, ingress: Option<&Ingress>) -> impl Iterator<Item = Key> {
    ingress.into_iter().flat_map(translate::secrets_of).map(|name| key.sibling(&name))
}

fn claims_the_same(old: &Ingress, new: &Ingress) -> bool {
    (&old.uid, &old.paths, &old.tls) == (&new.uid, &new.paths, &new.tls)
        && (&old.www_hosts, &old.shaped) == (&new.www_hosts, &new.shaped)
        && translate::is_canary(old) == translate::is_canary(new)
}
