//! Gateways, ListenerSets, routes and BackendTLSPolicies. Each fault that a status would show blocks.

mod assumed;
mod manifests;

use std::collections::BTreeSet;

pub(super) use self::assumed::changes;
pub(super) use self::manifests::GatewayManifests;
use super::{Finding, Findings, Manifests};
use crate::k8s::objects::gateway::spec::{Listener, Reference};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{Kind, ObjectRef};

pub(super) fn review(id: &ObjectRef, manifests: &Manifests, faults: &[&Fault]) -> Findings {
    let (all, mut findings) = (&manifests.gateway_api, Findings::default());
    for fault in faults {
        match fault.reason {
            Reason::IgnoredAnnotation => findings.differs.push(Finding::of(fault)),
            _ => findings.blocks.push(Finding::of(fault)),
        }
    }
    for (name, _) in all.routes.get(id).iter().flat_map(|route| route.annotations.iter()) {
        if !faults.iter().any(|fault| fault.is_about(name)) {
            findings.works.push(Finding::about(name));
        }
    }

    let namespaces = references(id, all).into_iter().map(|it| it.key(&id.key).namespace);
    let ungranted = BTreeSet::from_iter(namespaces).into_iter().filter(|namespace| {
        *namespace != id.key.namespace && all.grants.keys().all(|it| it.namespace != *namespace)
    });
    let notes = ungranted.map(|namespace| {
        format!("it needs a ReferenceGrant in the namespace {namespace}, and the input has none")
    });
    let notes = notes.chain(all.notes.get(id).into_iter().flatten().cloned());
    findings.differs.extend(notes.map(|note| Finding::default().saying(note)));
    findings
}

/// The references of an object that can lead to another namespace.
fn references<'a>(id: &ObjectRef, all: &'a GatewayManifests) -> Vec<&'a Reference> {
    let secrets =
        |listeners: &'a [Listener]| listeners.iter().flat_map(|it| &it.tls.certificate_refs);
    let mut found = Vec::new();
    if let Some(gateway) = all.gateways.get(&id.key).filter(|_| id.kind == Kind::Gateway) {
        let (listeners, tls) = (&gateway.spec.listeners, &gateway.spec.tls);
        let validations = listeners.iter().filter_map(|it| tls.validation(it.port));
        found.extend(validations.flat_map(|it| &it.ca_certificate_refs));
        found.extend(secrets(listeners).chain(tls.client_certificate()));
    }
    if let Some(set) = all.listener_sets.get(&id.key).filter(|_| id.kind == Kind::ListenerSet) {
        found.extend(secrets(&set.spec.listeners));
    }
    for rule in all.routes.get(id).iter().flat_map(|route| &route.spec.rules) {
        let mirrors = rule.filters.iter().filter_map(|it| it.request_mirror.as_ref());
        found.extend(mirrors.map(|it| &it.backend_ref));
        found.extend(rule.backend_refs.iter().map(|it| &it.to));
    }
    found
}
