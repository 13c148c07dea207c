//! What the rest of the controller may ask of the cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use super::{Cluster, Problem, turns};
use crate::k8s::destinations::Lookup;
use crate::k8s::objects::{
    LastGood, Owner, OwnerShard, Service, StoredRollout, experiment_key, weights_key,
};
use crate::k8s::store::SHARDS;
use crate::k8s::workloads::Inventory;
use crate::model::{Address, Experiment, Host, Key, Kind, Name, ObjectRef, Port, Url};

impl Cluster {
    /// The last good settings of every object, for the leader to store.
    pub(crate) fn last_good(&self) -> impl Iterator<Item = (ObjectRef, &LastGood)> {
        let workloads = self.workloads.last_good().map(|(id, last_good)| (id.clone(), last_good));
        let routes = self.all_translated().map(|(id, it)| (id, &it.last_good));
        routes.chain(workloads).filter(|(_, last_good)| !last_good.settings.is_empty())
    }

    /// The owners of hosts as this replica knows them, which the leader stores. Some come twice.
    pub(crate) fn owners(&self) -> impl Iterator<Item = (Arc<str>, Owner)> {
        let unserved = self.ingresses.iter().filter(|(_, entry)| !entry.served);
        self.claims.owners(
            unserved.filter_map(|(key, entry)| Some((&*key.namespace, entry.ingress.as_ref()?))),
        )
    }

    /// The owners of hosts as they were last read from the store.
    pub(crate) fn stored_owners(&self) -> &[OwnerShard; SHARDS] {
        self.claims.stored_owners()
    }

    pub(crate) fn stored_rollouts(&self) -> impl Iterator<Item = &StoredRollout> {
        self.rollouts.iter()
    }

    pub(crate) fn uid_of(&self, object: &ObjectRef) -> Option<Arc<str>> {
        match object.kind {
            Kind::Ingress => Some(self.ingress_of_any_class(&object.key)?.0.uid.clone()),
            kind if kind.is_workload() => Some(self.workload(object)?.workload.uid.clone()),
            _ => self.gateways.version_of(object).map(|(uid, _)| uid.clone()),
        }
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter()
    }

    /// The hosts that a broken guard closes as a whole, each with the Ingress that has the guard.
    pub(crate) fn closed_hosts(&self) -> impl Iterator<Item = (&Host, &Key)> {
        let closing = self.ingresses.iter().filter(|(_, entry)| entry.closes_hosts);
        closing.flat_map(move |(key, entry)| {
            let hosts = entry.ingress.iter().flat_map(|ingress| ingress.hosts());
            let own =
                hosts.filter(move |host| self.claims.check_host(&key.namespace, host).is_ok());
            own.map(move |host| (host, key))
        })
    }

    /// Fails for a tenant's URL that the destination policy refuses without looking its host up.
    pub(crate) fn check_url(&self, namespace: &str, url: &Url) -> Result<(), String> {
        self.backends.check_url(Some(namespace), url)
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

    /// The weights ConfigMap whose entry for this route counts.
    pub(crate) fn weights_map_of(&self, route: &ObjectRef) -> Option<&Key> {
        self.weights.entry_for(&weights_key(route)).map(|entry| entry.map)
    }

    /// The ConfigMap that declares an experiment, and its uid.
    pub(crate) fn map_of_experiment(
        &self,
        experiment: &Experiment,
    ) -> Option<(ObjectRef, Arc<str>)> {
        let key = experiment_key(experiment.namespace.as_ref()?, &experiment.label);
        let entry = self.weights.entry_for(&key)?;
        Some((ObjectRef::new(Kind::ConfigMap, entry.map), entry.uid.clone()))
    }

    pub(crate) fn wants_certificate(&self, secret: &Key) -> bool {
        self.certificates.secrets.contains(secret)
    }

    pub(crate) fn wants_secret_data(&self, secret: &Key) -> bool {
        self.credentials.secrets.contains(secret)
    }

    /// The Secrets that served objects name, some more than once.
    pub(crate) fn wanted_secrets(&self) -> impl Iterator<Item = &Key> {
        self.certificates.secrets.keys().chain(self.credentials.secrets.keys())
    }

    /// The wanted Secrets that have not been read yet. Namespaces take turns.
    pub(crate) fn unread_secrets(&self) -> impl Iterator<Item = &Key> {
        let unread = [&self.certificates.secrets.unread, &self.credentials.secrets.unread];
        turns::alternate(turns::by_turns(unread[0]), turns::by_turns(unread[1]))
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
