//! The Gateway API's objects, and what each change to one of them makes stale.

mod attached;
mod ca_bundles;
mod features;
mod listener_sets;
mod policies;
mod ports;
mod routes;
mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use self::attached::AttachedRoutes;
use self::listener_sets::ListenerSets;
use self::policies::Policies;
use self::ports::GatewayEntry;
use self::routes::RouteEntry;
use super::view::View;
use super::wanted::Wanted;
use super::{Cluster, Problem};
use crate::k8s::objects::PolicyTls;
use crate::k8s::objects::gateway::spec::{Class, Grant, Infrastructure, Reference};
use crate::k8s::objects::gateway::{CaBundle, GatewayChange, GatewayService, Object};
use crate::k8s::translate::ClusterLookup;
use crate::k8s::translate::gateway::{GatewayLookup, ValidatedGateway, validate_class};
use crate::model::{Key, Kind, ObjectRef, Port};
use crate::tls::Identity;

#[derive(Default)]
pub(super) struct Gateways {
    /// Splitway's own classes, by name.
    classes: HashMap<Arc<str>, Object<Class>>,
    /// The Gateways of every class, since a class can become ours.
    gateways: BTreeMap<Key, GatewayEntry>,
    listener_sets: ListenerSets,
    /// Every route, whatever its parents.
    pub(super) routes: HashMap<ObjectRef, Box<RouteEntry>>,
    policies: Policies,
    ca_bundles: Wanted<CaBundle>,
    grants: BTreeMap<Key, Grant>,
    namespaces: HashMap<Arc<str>, BTreeMap<String, String>>,
    services: BTreeMap<Key, GatewayService>,
    attachments: AttachedRoutes,
    /// The dependencies that have changed since the last `reconcile`.
    changed: BTreeSet<Dependency>,
    /// The objects whose status may have to be written. `None` until this replica first leads.
    unreported: Option<BTreeSet<ObjectRef>>,
    last_parents: Arc<[Reference]>,
}

/// What a translation has looked up: a route's parent, or a namespace's grants or labels.
///
/// These change rarely, so their readers are found by a search, which saves each route an index entry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependency {
    Parent(ObjectRef),
    Grants(Arc<str>),
    Labels(Arc<str>),
}

impl Cluster {
    pub(super) fn apply_gateway_change(&mut self, change: GatewayChange) {
        match change {
            GatewayChange::Class(key, class) => self.set_gateway_class(key, class),
            GatewayChange::Gateway(key, gateway) => self.set_gateway(key, gateway),
            GatewayChange::ListenerSet(key, set) => self.set_listener_set(key, set),
            GatewayChange::Route(id, route) => self.set_route(id, route),
            GatewayChange::TlsPolicy(key, policy) => self.set_policy(key, policy),
            GatewayChange::CaBundle(key, bundle) => self.set_ca_bundle(key, bundle),
            GatewayChange::Grant(key, grant) => {
                if self.gateways.grants.get(&key) != grant.as_ref() {
                    let dependency = Dependency::Grants(key.namespace.clone());
                    self.gateways.grants.remove(&key);
                    self.gateways.grants.extend(grant.map(|grant| (key, grant)));
                    self.mark_gateways(|entry| entry.dependencies.contains(&dependency));
                    self.gateways.changed.insert(dependency);
                }
            }
            GatewayChange::Namespace(Key { name, .. }, labels) => {
                if self.gateways.namespaces.remove(&name) != labels {
                    let dependency = Dependency::Labels(name.clone());
                    self.mark_gateways(|entry| entry.dependencies.contains(&dependency));
                    self.gateways.changed.insert(dependency);
                }
                self.gateways.namespaces.extend(labels.map(|labels| (name, labels)));
            }
            GatewayChange::Service(key, service) => {
                let old = self.gateways.services.remove(&key);
                let owners =
                    old.iter().chain(&service).map(|it| ObjectRef::new(Kind::Gateway, &it.gateway));
                self.stale.extend(owners);
                self.gateways.services.extend(service.map(|service| (key, service)));
            }
        }
    }

    fn set_gateway_class(&mut self, key: Key, class: Option<Object<Class>>) {
        let class =
            class.filter(|class| *class.spec.controller_name == *self.scope.gateway_controller());
        let id = ObjectRef::new(Kind::GatewayClass, &key);
        let problem = class.as_ref().and_then(|class| {
            Some(Problem::new(&id, &class.uid, validate_class(&class.spec).fault?))
        });
        self.problems.set(&id, problem);
        let old = self.gateways.classes.remove(&key.name).map(|old| old.spec);
        let (is_ours, has_changed) =
            (class.is_some(), old.as_ref() != class.as_ref().map(|it| &it.spec));
        self.gateways.classes.extend(class.map(|class| (key.name.clone(), class)));
        if has_changed {
            self.mark_gateways(|entry| entry.class() == Some(&*key.name));
        }
        self.gateways.set_unreported(id, is_ours);
    }

    /// Asks for the Secrets and ConfigMaps that the stale objects name, without serving anything, so
    /// that a replica can read them before it turns ready.
    pub(crate) fn want_certificates(&mut self) {
        for id in Vec::from_iter(self.stale.iter().cloned()) {
            match id.kind {
                Kind::BackendTlsPolicy => self.reconcile_policy(&id),
                Kind::Gateway => drop(self.prepare_gateway(&id)),
                _ => {}
            }
        }
    }

    /// The objects whose status may have changed since the last call. The first call returns none.
    pub(crate) fn take_unreported(&mut self) -> Vec<ObjectRef> {
        Vec::from_iter(self.gateways.unreported.replace(BTreeSet::new()).unwrap_or_default())
    }

    pub(crate) fn all_gateway_ids(&self) -> Vec<ObjectRef> {
        let Gateways { classes, gateways, listener_sets, routes, policies, .. } = &self.gateways;
        let classes = classes.keys().map(|name| Key { name: name.clone(), ..Key::default() });
        let classes = classes.map(|key| ObjectRef { key, kind: Kind::GatewayClass });
        let gateways = gateways.keys().map(|key| ObjectRef::new(Kind::Gateway, key));
        let policies = policies.all.keys().map(|key| ObjectRef::new(Kind::BackendTlsPolicy, key));
        let sets = listener_sets.all.keys().map(|key| ObjectRef::new(Kind::ListenerSet, key));
        classes.chain(gateways).chain(sets).chain(policies).chain(routes.keys().cloned()).collect()
    }

    pub(crate) fn generation_of(&self, id: &ObjectRef) -> Option<i64> {
        self.gateways.version_of(id).map(|(_, generation)| generation)
    }

    /// The Gateways of our classes, and the Gateways' Services that exist.
    pub(crate) fn gateway_services(
        &self,
    ) -> (Vec<WantedService<'_>>, Vec<(&Key, &GatewayService)>) {
        let wanted = self.gateways.gateways.iter().filter_map(|(key, entry)| {
            // A listener that this replica cannot serve may still be served by the others.
            let accepted = entry.validated.as_ref()?.all_listeners().filter(|it| it.is_accepted);
            let ports = BTreeSet::from_iter(accepted.map(|listener| listener.port));
            let infrastructure = &entry.object.as_ref()?.spec.infrastructure;
            Some((key.clone(), ports, infrastructure))
        });
        (wanted.collect(), self.gateways.services.iter().collect())
    }
}

/// A Gateway, and the ports of its accepted listeners.
type WantedService<'a> = (Key, BTreeSet<u16>, &'a Infrastructure);

impl Gateways {
    /// A deleted object is taken out, so that the set stays bounded on a replica that no longer leads.
    fn set_unreported(&mut self, id: ObjectRef, exists: bool) {
        if let Some(unreported) = &mut self.unreported {
            if exists {
                unreported.insert(id)
            } else {
                unreported.remove(&id)
            };
        }
    }

    /// The object's uid and generation.
    pub(super) fn version_of(&self, id: &ObjectRef) -> Option<(&Arc<str>, i64)> {
        match id.kind {
            Kind::GatewayClass => self.classes.get(&id.key.name).map(Object::version),
            Kind::Gateway => self.gateways.get(&id.key)?.object.as_ref().map(Object::version),
            Kind::ListenerSet => self.listener_sets.all.get(&id.key).map(Object::version),
            Kind::BackendTlsPolicy => Some(self.policies.all.get(&id.key)?.object.version()),
            _ => self.routes.get(id)?.object.as_ref().map(Object::version),
        }
    }

    fn service_of(&self, gateway: &Key) -> Option<&GatewayService> {
        self.services.values().find(|service| service.gateway == *gateway)
    }
}

impl GatewayLookup for View<'_> {
    fn gateway_of(&self, parent: &ObjectRef) -> Option<(&Key, &ValidatedGateway)> {
        let Gateways { gateways, listener_sets, .. } = &self.cluster.gateways;
        let (key, entry) = gateways.get_key_value(&listener_sets.gateway_of(parent)?)?;
        Some((key, entry.validated.as_ref()?))
    }

    fn labels_of_namespace(&self, namespace: &str) -> Option<&BTreeMap<String, String>> {
        self.asked.borrow_mut().dependencies.insert(Dependency::Labels(namespace.into()));
        self.cluster.gateways.namespaces.get(namespace)
    }

    fn grants_in(&self, namespace: &str) -> Vec<&Grant> {
        let first = Key { namespace: namespace.into(), ..Key::default() };
        self.asked.borrow_mut().dependencies.insert(Dependency::Grants(first.namespace.clone()));
        let from_there = self.cluster.gateways.grants.range(first..);
        from_there.take_while(|(key, _)| *key.namespace == *namespace).map(|(_, it)| it).collect()
    }

    fn identity(&self, secret: &Key) -> Option<Result<Identity, String>> {
        self.cluster.certificates.identity(secret)
    }

    fn assumes_certificates(&self) -> bool {
        self.cluster.credentials.are_assumed
    }

    fn fault_of(&self, secret: &Key) -> Option<String> {
        self.cluster.certificates.fault(secret)
    }

    fn ca_bundle(&self, config_map: &Key) -> Option<&CaBundle> {
        self.cluster.gateways.ca_bundles.read.get(config_map)
    }

    fn tls_policy(&self, service: &Key, port: &Port) -> Option<PolicyTls> {
        let name = self.service(service).and_then(|it| it.port(port)).map(|port| &*port.name);
        self.cluster.gateways.policies.for_port(service, name)
    }
}
