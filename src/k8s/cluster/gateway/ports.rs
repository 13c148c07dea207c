//! Validates Gateways, and tells `control` of the ports that their listeners need.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};
use std::net::{IpAddr, Ipv4Addr};

use super::Dependency;
use crate::control::Control;
use crate::k8s::cluster::view::View;
use crate::k8s::cluster::{Cluster, Problem};
use crate::k8s::objects::gateway::Object;
use crate::k8s::objects::gateway::spec::Gateway;
use crate::k8s::objects::{Fault, Reason};
use crate::k8s::translate::gateway::{Condition, Listener, Protocol, ValidatedGateway, validate};
use crate::model::{GatewayPort, GatewayPortId, Key, Kind, ObjectRef};
use crate::tls::Certificate;

type GatewayPorts = BTreeMap<GatewayPortId, (GatewayPort, Vec<Certificate>)>;

#[derive(Default)]
pub(super) struct GatewayEntry {
    /// `None` from its deletion until its Gateway ports are taken down.
    pub(super) object: Option<Object<Gateway>>,
    /// What is served. `None` unless it is of one of our classes.
    pub(super) validated: Option<ValidatedGateway>,
    pub(super) dependencies: BTreeSet<Dependency>,
    secrets: Vec<Key>,
    config_maps: Vec<Key>,
    /// The Gateway has changed, but is served as it was until its new certificates have been read.
    pub(super) is_waiting: bool,
    ports: GatewayPorts,
}

impl GatewayEntry {
    pub(super) fn class(&self) -> Option<&str> {
        Some(&self.object.as_ref()?.spec.gateway_class_name)
    }
}

impl Cluster {
    pub(super) fn set_gateway(&mut self, key: Key, new: Option<Object<Gateway>>) {
        self.gateways.set_unreported(ObjectRef::new(Kind::Gateway, &key), new.is_some());
        let entry = self.gateways.gateways.entry(key.clone()).or_default();
        let old = replace(&mut entry.object, new);
        let both = old.as_ref().zip(entry.object.as_ref());
        if !both.is_some_and(|(old, new)| (&old.uid, &old.spec) == (&new.uid, &new.spec)) {
            self.stale.insert(ObjectRef::new(Kind::Gateway, &key));
        }
    }

    pub(super) fn mark_gateways(&mut self, is_concerned: impl Fn(&GatewayEntry) -> bool) {
        let concerned = self.gateways.gateways.iter().filter(|(_, entry)| is_concerned(entry));
        self.stale.extend(concerned.map(|(key, _)| ObjectRef::new(Kind::Gateway, key)));
    }

    /// Validates a Gateway, and asks for its Secrets and ConfigMaps.
    pub(super) fn prepare_gateway(&mut self, id: &ObjectRef) -> Option<ValidatedGateway> {
        let view = View::new(self);
        let validated = self.validate(&id.key, &view);
        let dependencies = view.finish().dependencies;
        let wanted = validated.as_ref().map(|it| (it.secrets.clone(), it.config_maps.clone()));
        let (secrets, config_maps) = wanted.unwrap_or_default();

        let entry = self.gateways.gateways.get(&id.key)?;
        self.certificates.secrets.replace(id, &entry.secrets, &secrets);
        self.gateways.ca_bundles.replace(id, &entry.config_maps, &config_maps);
        let is_unread = |secret| self.certificates.identity(secret).is_none();
        let is_waiting = !self.credentials.are_assumed && secrets.iter().any(is_unread)
            || self.awaits_ca_bundle(&config_maps);

        let entry = self.gateways.gateways.get_mut(&id.key)?;
        (entry.secrets, entry.config_maps) = (secrets, config_maps);
        (entry.dependencies, entry.is_waiting) = (dependencies, is_waiting);
        validated
    }

    fn validate(&self, key: &Key, view: &View) -> Option<ValidatedGateway> {
        let Object { spec, .. } = self.gateways.gateways.get(key)?.object.as_ref()?;
        let class = self.gateways.classes.get(&*spec.gateway_class_name)?;
        Some(validate(key, spec, &class.spec, &self.gateways.listener_sets.of(key), view))
    }

    pub(super) fn reconcile_gateway(&mut self, key: &Key, control: &mut Control) {
        let id = ObjectRef::new(Kind::Gateway, key);
        let validated = self.prepare_gateway(&id);
        // Without this wait, a listener that is given another Secret would close its port while
        // that is read.
        let Some(entry) = self.gateways.gateways.get(key).filter(|it| !it.is_waiting) else {
            return;
        };
        let uid = entry.object.as_ref().map(|it| it.uid.clone()).unwrap_or_default();
        let faults = validated.iter().flat_map(|it| faults_of(&it.conditions, &it.listeners));
        self.problems.set(&id, faults.map(|fault| Problem::new(&id, &uid, fault)));
        let ports = validated.as_ref().map(|it| self.gateway_ports(key, it)).unwrap_or_default();
        let old = self.gateways.gateways.get_mut(key).and_then(|it| it.validated.take());
        self.reconcile_listener_sets(key, old.as_ref(), validated.as_ref());

        let Some(entry) = self.gateways.gateways.get_mut(key) else { return };
        let mut before = take(&mut entry.ports);
        for (id, new) in &ports {
            if !before.remove(id).is_some_and(|old| is_same(&old, new)) {
                control.set_gateway_port(*id, Some((new.0.clone(), &new.1)));
            }
        }
        before.into_keys().for_each(|id| control.set_gateway_port(id, None));
        let both = old.as_ref().zip(validated.as_ref());
        let is_unused = old.is_none() && validated.is_none();
        if !is_unused && !both.is_some_and(|(old, new)| old.attaches_like(new, &id)) {
            self.gateways.changed.insert(Dependency::Parent(id.clone()));
        }
        (entry.validated, entry.ports) = (validated, ports);
        let exists = entry.object.is_some();
        if !exists {
            self.gateways.gateways.remove(key);
        }
        self.gateways.set_unreported(id, exists);
    }

    /// A listener gets no port until the Gateway's Service says which one to bind for it.
    fn gateway_ports(&self, key: &Key, validated: &ValidatedGateway) -> GatewayPorts {
        let ip = self.scope.gateway_listen.unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        let (service, mut ports) = (self.gateways.service_of(key), GatewayPorts::new());
        for listener in validated.all_listeners().filter(|listener| listener.is_valid) {
            let Some(target) = service.and_then(|it| it.ports.get(&listener.port)) else {
                continue;
            };
            let (port, certificates) = ports.entry(listener.gateway_port).or_insert_with(|| {
                let port = GatewayPort {
                    id: listener.gateway_port,
                    name: key.to_string(),
                    address: (ip, *target).into(),
                    public_port: listener.port,
                    is_tls: listener.protocol.is_tls(),
                    clients: None,
                    listeners: Vec::new(),
                    passthrough: Vec::new(),
                };
                (port, Vec::new())
            });
            add_listener(port, listener);
            certificates.extend(listener.identities.iter().map(|identity| Certificate {
                hosts: vec![listener.host.clone()],
                identity: identity.clone(),
                tenant: None,
            }));
        }
        // A broken listener keeps its host, so its requests get a 404 and not the routes of a wider
        // listener.
        for listener in validated.all_listeners().filter(|it| it.is_accepted && !it.is_valid) {
            if let Some((port, _)) = ports.get_mut(&listener.gateway_port) {
                add_listener(port, listener);
            }
        }
        ports
    }
}

fn add_listener(port: &mut GatewayPort, listener: &Listener) {
    if listener.protocol == Protocol::Passthrough {
        port.passthrough.push(listener.host.clone());
    } else {
        port.listeners.push(listener.host.clone());
        port.clients.clone_from(&listener.clients);
    }
}

fn is_same(old: &(GatewayPort, Vec<Certificate>), new: &(GatewayPort, Vec<Certificate>)) -> bool {
    let [old_ones, new_ones] =
        [old, new].map(|(_, all)| all.iter().map(|it| (&it.hosts, &it.identity)));
    old.0 == new.0 && old_ones.eq(new_ones)
}

/// The faults of a Gateway or a ListenerSet.
pub(super) fn faults_of<'a>(
    conditions: impl IntoIterator<Item = &'a Condition>,
    listeners: &[Listener],
) -> Vec<Fault> {
    let of_listeners = listeners.iter().flat_map(|Listener { name, conditions, .. }| {
        let faults = conditions.iter().filter_map(|condition| condition.fault.as_ref());
        faults.map(move |it| Fault::new(it.reason, format!("the listener {name}: {it}")))
    });
    // The listeners' own faults already say that some are not valid.
    let is_summary =
        |it: &Fault| matches!(it.reason, Reason::ListenersNotValid | Reason::ListenersNotResolved);
    let own = conditions.into_iter().filter_map(|it| it.fault.clone()).filter(|it| !is_summary(it));
    of_listeners.chain(own).collect()
}
