//! The status that each object should have.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::features::FEATURES;
use super::routes::ParentStatus;
use crate::k8s::cluster::Cluster;
use crate::k8s::objects::gateway::spec::{GROUP, Gateway, Reference};
use crate::k8s::objects::gateway::{Object, digest_of};
use crate::k8s::objects::{Fault, Reason};
use crate::k8s::translate::gateway::{
    Condition, ConditionType, Listener, ValidatedGateway, validate_class,
};
use crate::model::{GatewayPortId, Key, Kind, ObjectRef};

/// Whether each of the Gateways' ports is open, or why not.
type Ports = BTreeMap<GatewayPortId, Result<(), String>>;

impl Cluster {
    /// The status to write, or `None` if it is up to date. It has no times, and of a route's
    /// `parents` or a policy's `ancestors` only Splitway's.
    pub(crate) fn wanted_status(&self, id: &ObjectRef, ports: &Ports) -> Option<Value> {
        // The status of a stale object would claim a generation that is not served yet.
        if self.stale.contains(id) {
            return None;
        }
        let controller = self.scope.gateway_controller();
        let key = &id.key;
        let (status, reported) = match id.kind {
            Kind::GatewayClass => {
                let class = self.gateways.classes.get(&key.name)?;
                let features = FEATURES.map(|name| json!({ "name": name }));
                let status = json!({
                    "conditions": conditions([&validate_class(&class.spec)], class.generation),
                    "supportedFeatures": Value::from_iter(features),
                });
                (status, class.reported)
            }
            Kind::Gateway => {
                let entry = self.gateways.gateways.get(key).filter(|entry| !entry.is_waiting)?;
                let (object, validated) = entry.object.as_ref().zip(entry.validated.as_ref())?;
                (self.gateway_status(id, (object, validated), ports), object.reported)
            }
            Kind::ListenerSet => {
                let object = self.gateways.listener_sets.all.get(key)?;
                (self.listener_set_status(id, object.generation, ports)?, object.reported)
            }
            Kind::BackendTlsPolicy => {
                let entry = self.gateways.policies.all.get(key).filter(|it| !it.is_waiting)?;
                let ancestors = entry.ancestors.iter().map(|Key { namespace, name }| {
                    json!({
                        "ancestorRef": {
                            "group": GROUP, "kind": "Gateway", "namespace": namespace, "name": name,
                        },
                        "controllerName": controller,
                        "conditions": conditions(&entry.conditions, entry.object.generation),
                    })
                });
                (json!({ "ancestors": Value::from_iter(ancestors) }), entry.object.reported)
            }
            _ => {
                let entry = self.gateways.routes.get(id)?;
                let Object { spec, generation, reported, .. } = entry.object.as_ref()?;
                let parents = entry.parent_statuses.iter().filter_map(|it| {
                    Some(parent_json(spec.parent_refs.get(it.index)?, it, controller, *generation))
                });
                (json!({ "parents": Value::from_iter(parents) }), *reported)
            }
        };
        let is_shared = id.kind.is_gateway_route() || id.kind == Kind::BackendTlsPolicy;
        (digest_of(is_shared.then_some(controller), &status) != reported).then_some(status)
    }

    fn gateway_status(
        &self,
        id: &ObjectRef,
        (object, gateway): (&Object<Gateway>, &ValidatedGateway),
        ports: &Ports,
    ) -> Value {
        let programmed = self.programmed(&id.key, &gateway.listeners, ports);
        let addresses = self.addresses(&id.key).iter().map(|address| {
            let kind = if address.parse::<IpAddr>().is_ok() { "IPAddress" } else { "Hostname" };
            json!({ "type": kind, "value": address })
        });
        let all = gateway.conditions.iter().chain([&programmed]);
        let mut status = json!({
            "addresses": Value::from_iter(addresses),
            "conditions": conditions(all, object.generation),
            "listeners": self.listener_statuses(id, &gateway.listeners, object.generation, ports),
        });
        // A CRD from before ListenerSets would drop the field, and the status would never match.
        if object.spec.allowed_listeners.is_some() {
            let attached = gateway.sets.values().filter(|set| set.accepted.holds);
            status["attachedListenerSets"] = attached.count().into();
        }
        status
    }

    fn listener_set_status(&self, id: &ObjectRef, generation: i64, ports: &Ports) -> Option<Value> {
        let gateway =
            ObjectRef { key: self.gateways.listener_sets.gateway_of(id)?, kind: Kind::Gateway };
        let entry = self.gateways.gateways.get(&gateway.key)?;
        if entry.is_waiting || self.stale.contains(&gateway) {
            return None;
        }
        let set = entry.validated.as_ref()?.sets.get(&id.key)?;
        let programmed = match set.accepted.holds {
            true => self.programmed(&gateway.key, &set.listeners, ports),
            false => Condition { kind: ConditionType::Programmed, ..set.accepted.clone() },
        };
        Some(json!({
            "conditions": conditions([&set.accepted, &programmed], generation),
            "listeners": self.listener_statuses(id, &set.listeners, generation, ports),
        }))
    }

    fn addresses(&self, gateway: &Key) -> &[String] {
        self.gateways.service_of(gateway).map_or(&[], |it| &it.addresses)
    }

    fn programmed<'a>(
        &self,
        gateway: &Key,
        listeners: impl IntoIterator<Item = &'a Listener>,
        ports: &Ports,
    ) -> Condition {
        let mut valid = listeners.into_iter().filter(|listener| listener.is_valid).peekable();
        let fault = if valid.peek().is_none() {
            Some(Fault::new(Reason::Invalid, "no listener can be served"))
        } else if self.addresses(gateway).is_empty() {
            Some(Fault::new(Reason::AddressNotAssigned, "the Gateway's Service has no address yet"))
        } else {
            valid.find_map(|listener| unprogrammed(listener, ports))
        };
        Condition::unless(ConditionType::Programmed, fault)
    }

    fn listener_statuses(
        &self,
        owner: &ObjectRef,
        listeners: &[Listener],
        generation: i64,
        ports: &Ports,
    ) -> Value {
        let status = |(place, listener): (usize, &Listener)| {
            let programmed =
                Condition::unless(ConditionType::Programmed, unprogrammed(listener, ports));
            let kinds =
                listener.kinds.iter().map(|it| json!({ "group": GROUP, "kind": it.name() }));
            json!({
                "name": listener.name,
                "supportedKinds": Value::from_iter(kinds),
                "attachedRoutes": self.gateways.attachments.count(owner, place),
                "conditions": conditions(listener.conditions.iter().chain([&programmed]), generation),
            })
        };
        listeners.iter().enumerate().map(status).collect()
    }
}

fn unprogrammed(listener: &Listener, ports: &Ports) -> Option<Fault> {
    let why = match ports.get(&listener.gateway_port) {
        _ if !listener.is_valid => {
            let invalid = || Fault::new(Reason::Invalid, "it cannot be served");
            return Some(listener.conflict().cloned().unwrap_or_else(invalid));
        }
        None => format!("port {} is not open yet", listener.port),
        Some(Err(why)) => format!("port {} is not open: {why}", listener.port),
        Some(Ok(())) => return None,
    };
    Some(Fault::new(Reason::Pending, why))
}

fn parent_json(
    parent: &Reference,
    parent_status: &ParentStatus,
    controller: &str,
    generation: i64,
) -> Value {
    let fields = [
        ("group", json!(GROUP)),
        ("kind", json!(parent_status.parent.kind.name())),
        ("namespace", json!(parent.namespace)),
        ("name", json!(parent.name)),
        ("sectionName", json!(parent.section_name)),
        ("port", json!(parent.port)),
    ];
    let well = [ConditionType::Accepted, ConditionType::ResolvedRefs]
        .map(|kind| Condition::unless(kind, None));
    let well =
        well.iter().filter(|well| parent_status.conditions.iter().all(|it| it.kind != well.kind));
    json!({
        "parentRef": Value::from_iter(fields.into_iter().filter(|(_, value)| !value.is_null())),
        "controllerName": controller,
        "conditions": conditions(well.chain(&parent_status.conditions), generation),
    })
}

fn conditions<'a>(all: impl IntoIterator<Item = &'a Condition>, generation: i64) -> Value {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|condition| condition.kind);
    let written = all.into_iter().map(|condition @ Condition { kind, holds, fault }| {
        json!({
            "type": format!("{kind:?}"),
            "status": if *holds { "True" } else { "False" },
            "reason": condition.reason(),
            "message": fault.as_ref().map(Fault::to_string).unwrap_or_default(),
            "observedGeneration": generation,
        })
    });
    written.collect()
}
