//! The cluster as one translation sees it. Each lookup is noted, so that a change there brings a
//! new translation.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::Cluster;
use super::backends::Backends;
use super::gateway::Dependency;
use crate::k8s::objects::{BackendUse, Cause, Ingress, SecretData, Service};
use crate::k8s::options::Scope;
use crate::k8s::translate::nginx::Config;
use crate::k8s::translate::{Canary, ClusterLookup};
use crate::model::{Host, Key, Match, Name, Port};
use crate::rollout::State;

pub(super) struct View<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) asked: RefCell<Lookups>,
    /// A cache: many paths share a backend, and its TLS keys are slow to parse.
    checked: RefCell<BTreeMap<Name, Result<(), Cause>>>,
}

#[derive(Default)]
pub(super) struct Lookups {
    pub(super) secrets: BTreeSet<Key>,
    pub(super) services: BTreeSet<Key>,
    pub(super) dependencies: BTreeSet<Dependency>,
}

impl<'a> View<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, asked: RefCell::default(), checked: RefCell::default() }
    }

    pub(super) fn finish(self) -> Lookups {
        self.asked.into_inner()
    }
}

impl Cluster {
    /// Whether this Ingress is the one to redirect a `www` twin. Routes of the twin's own come first.
    pub(super) fn check_twin(&self, key: &Key, twin: &Host) -> Result<(), String> {
        let has_paths = |key: &Key| {
            let ingress = self.ingress_of_any_class(key);
            ingress.is_some_and(|(it, _)| it.paths.iter().any(|path| path.matched.host == *twin))
        };
        self.claims.check_twin(key, twin, has_paths)
    }
}

impl ClusterLookup for View<'_> {
    fn service(&self, key: &Key) -> Option<&Service> {
        self.asked.borrow_mut().services.insert(key.clone());
        self.cluster.backends.service(key)
    }

    fn secret(&self, key: &Key) -> Result<&SecretData, Cause> {
        self.asked.borrow_mut().secrets.insert(key.clone());
        self.cluster.credentials.get(key)
    }

    fn assumes_secret(&self, key: &Key) -> bool {
        self.cluster.credentials.assumes(key)
    }

    fn check_backend(&self, service: &Key, port: &Port) -> Result<(), String> {
        self.asked.borrow_mut().services.insert(service.clone());
        self.cluster.backends.check(service, port)
    }

    fn check_use(&self, used: &BackendUse) -> Result<(), Cause> {
        let Cluster { backends, credentials, .. } = self.cluster;
        let check = || {
            let mut asked = self.asked.borrow_mut();
            asked.secrets.extend(used.secret());
            asked.services.extend(Backends::service_of(used));
            backends.check_use(used, credentials)
        };
        self.checked.borrow_mut().entry(used.backend_name()).or_insert_with(check).clone()
    }

    fn check_path(&self, ingress: &Key, matched: &Match) -> Result<(), String> {
        match self.cluster.claims.is_twin(ingress, &matched.host) {
            true => self.cluster.check_twin(ingress, &matched.host),
            false => self.cluster.claims.check_path(ingress, matched),
        }
    }

    fn server_of(&self, matched: &Match) -> Option<&Key> {
        self.cluster.claims.winner(matched).map(|rank| &rank.key)
    }

    fn nginx_config(&self, ingress: &Ingress) -> Result<&Config, Cause> {
        self.cluster.nginx_config(ingress)
    }

    fn scope(&self) -> &Scope {
        &self.cluster.scope
    }

    fn safe_to_ignore(&self, annotation: &str) -> bool {
        let short = annotation.rsplit('/').next().unwrap_or(annotation);
        self.cluster.scope.ignored_annotations.iter().any(|it| it == annotation || it == short)
    }

    fn has_mistyped_key(&self, ingress: &Key) -> bool {
        self.cluster.weights.has_mistyped_key(ingress)
    }

    fn experiment(&self, key: &Key) -> Option<&str> {
        // No Service has a dot in its name, so the two kinds can share one list of readers.
        self.asked.borrow_mut().services.insert(key.clone());
        self.cluster.weights.entry_for(key).map(|entry| entry.text)
    }

    fn is_partial(&self) -> bool {
        self.cluster.backends.are_assumed
    }

    fn rollout_state(&self, route: &str) -> (Option<&State>, Option<&String>) {
        self.cluster.rollouts.get(route)
    }

    fn canaries(&self, namespace: &str, matched: &Match) -> Vec<&Canary> {
        let all = self.cluster.claims.canaries(matched).into_iter();
        let own = all.filter(|key| *key.namespace == *namespace);
        own.filter_map(|key| self.cluster.ingresses.get(key)?.canary.as_deref()).collect()
    }
}
