//! BackendTLSPolicies: which one holds for a Service's port, and which Gateways it concerns.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;

use crate::k8s::cluster::multi_map::MultiMap;
use crate::k8s::cluster::view::View;
use crate::k8s::cluster::{Cluster, Problem};
use crate::k8s::objects::gateway::Object;
use crate::k8s::objects::gateway::spec::TlsPolicy;
use crate::k8s::objects::{Fault, PolicyTls, Reason};
use crate::k8s::translate::gateway::{Condition, ConditionType, ValidatedPolicy, validate_policy};
use crate::model::{Key, Kind, ObjectRef};

#[derive(Default)]
pub(super) struct Policies {
    /// Every policy, since a route of ours can come to use its Service.
    pub(super) all: HashMap<Key, PolicyEntry>,
    by_service: MultiMap<Key, Key>,
    /// The policies whose conditions or Gateways may have changed since the last `reconcile`.
    touched: BTreeSet<Key>,
}

#[derive(Default)]
pub(super) struct PolicyEntry {
    pub(super) object: Object<TlsPolicy>,
    /// What is served. A new policy has none, and closes its Services, until its ConfigMaps are read.
    validated: Option<ValidatedPolicy>,
    /// The policy has changed, but is served as it was until its new ConfigMaps have been read.
    pub(super) is_waiting: bool,
    config_maps: Vec<Key>,
    /// Our Gateways that have a route to one of its Services.
    pub(super) ancestors: BTreeSet<Key>,
    pub(super) conditions: Vec<Condition>,
}

impl Policies {
    /// A policy for the port itself comes before one for the whole Service.
    pub(super) fn for_port(&self, service: &Key, port: Option<&str>) -> Option<PolicyTls> {
        let policy = self.winner(service, port).or_else(|| self.winner(service, None))?;
        let validated = self.all.get(policy)?.validated.as_ref();
        let client = validated.and_then(|it| it.client.clone().ok());
        Some(PolicyTls { policy: policy.clone(), gateway: None, client })
    }

    /// The oldest of the policies with this very target, and of those the first by name.
    fn winner(&self, service: &Key, section: Option<&str>) -> Option<&Key> {
        let rivals = self.by_service.get(service).iter().filter_map(|key| {
            let Object { spec, created, .. } = &self.all.get(key)?.object;
            let is_rival = spec.targets(key).any(|it| it.0 == *service && it.1 == section);
            is_rival.then_some((created, key))
        });
        rivals.min().map(|(_, key)| key)
    }

    pub(super) fn touch<'a>(&mut self, services: impl IntoIterator<Item = &'a Key>) {
        self.touched.extend(services.into_iter().flat_map(|it| self.by_service.get(it)).cloned());
    }

    fn services(&self, key: &Key) -> Vec<Key> {
        let targets = self.all.get(key).into_iter().flat_map(|it| it.object.spec.targets(key));
        targets.map(|(service, _)| service).collect()
    }
}

impl Cluster {
    pub(super) fn set_policy(&mut self, key: Key, new: Option<Object<TlsPolicy>>) {
        let id = ObjectRef::new(Kind::BackendTlsPolicy, &key);
        self.gateways.set_unreported(id.clone(), new.is_some());
        let old = self.gateways.policies.all.get_mut(&key).map(|entry| &mut entry.object);
        if let Some((old, new)) = old.zip(new.as_ref())
            && (&old.uid, &old.spec) == (&new.uid, &new.spec)
        {
            return old.clone_from(new);
        }

        self.mark_users_of_policy(&key);
        let policies = &mut self.gateways.policies;
        policies.services(&key).iter().for_each(|it| policies.by_service.remove(it, &key));
        if let Some(object) = new {
            policies.all.entry(key.clone()).or_default().object = object;
            policies.services(&key).iter().for_each(|it| policies.by_service.insert(it, &key));
            self.stale.insert(id);
        } else if let Some(gone) = policies.all.remove(&key) {
            self.gateways.ca_bundles.replace(&id, &gone.config_maps, &[]);
            self.problems.set(&id, []);
        }
    }

    /// Marks the routes to the policy's Services, and the other policies of those.
    fn mark_users_of_policy(&mut self, key: &Key) {
        let services = self.gateways.policies.services(key);
        let readers = services.iter().flat_map(|service| self.readers.get(service));
        self.stale.extend(readers.filter(|id| id.kind.is_gateway_route()).cloned());
        self.gateways.policies.touch(&services);
    }

    /// Validates a policy, and asks for its ConfigMaps.
    pub(super) fn reconcile_policy(&mut self, id: &ObjectRef) {
        let Some(entry) = self.gateways.policies.all.get(&id.key) else { return };
        let validated = validate_policy(&id.key, &entry.object.spec, &View::new(self));
        self.gateways.ca_bundles.replace(id, &entry.config_maps, &validated.config_maps);
        let is_waiting = self.awaits_ca_bundle(&validated.config_maps);

        let Some(entry) = self.gateways.policies.all.get_mut(&id.key) else { return };
        (entry.is_waiting, entry.config_maps) = (is_waiting, validated.config_maps.clone());
        if !is_waiting {
            entry.validated = Some(validated);
        }
        self.gateways.policies.touched.insert(id.key.clone());
        self.mark_users_of_policy(&id.key);
    }

    /// Works out the statuses and the problems of policies, once the routes have been translated.
    pub(super) fn report_policies(&mut self) {
        for key in take(&mut self.gateways.policies.touched) {
            let Some(entry) = self.gateways.policies.all.get(&key) else { continue };
            let Some(validated) = &entry.validated else { continue };
            let refusal = validated.client.as_ref().err().cloned();
            let refusal = self.fault_of_targets(&key, &entry.object.spec).or(refusal);
            let conditions = vec![
                Condition::unless(ConditionType::Accepted, refusal),
                Condition::unless(ConditionType::ResolvedRefs, validated.unresolved.clone()),
            ];
            let services = self.gateways.policies.services(&key);
            let routes = services.iter().flat_map(|service| self.readers.get(service));
            let routes = routes.filter(|route| route.kind != Kind::TlsRoute);
            let ancestors = BTreeSet::from_iter(routes.flat_map(|it| self.gateways.serving(it)));

            // A policy that concerns none of our Gateways is another controller's to judge.
            let is_ours = !ancestors.is_empty() || self.problems.lists_all;
            let id = ObjectRef::new(Kind::BackendTlsPolicy, &key);
            let faults = conditions.iter().filter_map(|it| it.fault.clone()).filter(|_| is_ours);
            self.problems.set(&id, faults.map(|it| Problem::new(&id, &entry.object.uid, it)));
            if let Some(entry) = self.gateways.policies.all.get_mut(&key) {
                (entry.ancestors, entry.conditions) = (ancestors, conditions);
            }
            self.gateways.set_unreported(id, true);
        }
    }

    fn fault_of_targets(&self, key: &Key, policy: &TlsPolicy) -> Option<Fault> {
        if policy.targets(key).next().is_none() {
            return Some(Fault::new(Reason::Invalid, "none of its targetRefs is a Service"));
        }
        policy.targets(key).find_map(|(service, section)| {
            if let Some((found, name)) = self.backends.service(&service).zip(section)
                && found.ports.iter().all(|port| *port.name != *name)
            {
                let why = format!("the Service {service} has no TCP port named {name:?}");
                return Some(Fault::new(Reason::TargetNotFound, why));
            }
            let winner =
                self.gateways.policies.winner(&service, section).filter(|it| *it != key)?;
            let why = format!("the policy {winner} comes first for the Service {service}");
            Some(Fault::new(Reason::Conflicted, why))
        })
    }
}
