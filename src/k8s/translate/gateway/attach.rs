//! Which listeners take a route, and for which hosts.

use super::certificates::Shown;
use super::listeners::Listener;
use super::{GatewayLookup, admits};
use crate::k8s::objects::gateway::spec::{Reference, Route};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{GatewayPortId, Host, Key, Kind, ObjectRef};

/// One of a route's `parentRefs` that names a Gateway of ours, or a ListenerSet of one.
#[derive(Debug)]
pub(crate) struct Parent {
    /// Its index in `parentRefs`.
    pub(crate) index: usize,
    pub(crate) id: ObjectRef,
    /// `Err`: why it refuses the route.
    pub(crate) attachments: Result<Vec<Attachment>, Fault>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Attachment {
    /// The listener's index in its parent's spec.
    pub(crate) listener: usize,
    /// The listener's port and host name, or `None` if it is not served.
    pub(super) place: Option<(GatewayPortId, Host)>,
    pub(super) hosts: Vec<Host>,
    /// The Gateway and its certificate for backends, if it has one.
    pub(super) client_certificate: Option<(Key, Shown)>,
}

pub(crate) fn attach(
    kind: Kind,
    key: &Key,
    route: &Route,
    lookup: &dyn GatewayLookup,
) -> Vec<Parent> {
    let hosts: Vec<Host> = match &*route.hostnames {
        [] => vec![Host::Any],
        names => names.iter().filter_map(|name| name.parse().ok()).collect(),
    };
    let parents = route.parent_refs.iter().enumerate().filter_map(|(index, reference)| {
        let id = reference.parent(key)?;
        let (gateway, validated) = lookup.gateway_of(&id)?;
        let shown = validated.client_certificate.clone().map(|it| (gateway.clone(), it));
        let allows = |it: &Listener| {
            it.kinds.contains(&kind) && admits(&it.namespaces, &id.key, key, lookup)
        };
        let attachments =
            attachments(validated.listeners_of(&id)?, reference, allows, &hosts, shown);
        Some(Parent { index, id, attachments })
    });
    parents.collect()
}

fn attachments(
    listeners: &[Listener],
    reference: &Reference,
    allows: impl Fn(&Listener) -> bool,
    hosts: &[Host],
    client_certificate: Option<(Key, Shown)>,
) -> Result<Vec<Attachment>, Fault> {
    let is_named = |it: &Listener| {
        reference.section_name.as_ref().is_none_or(|name| *name == it.name)
            && reference.port.is_none_or(|port| port == it.port)
    };
    let named = Vec::from_iter(listeners.iter().enumerate().filter(|(_, it)| is_named(it)));
    let allowed = Vec::from_iter(named.iter().filter(|(_, listener)| allows(listener)));
    let attachments =
        allowed.iter().map(|&&(listener, Listener { host: own, gateway_port, is_valid, .. })| {
            // A request has matched the listener already, so the route's own host names decide precedence.
            let hosts =
                hosts.iter().filter(|it| covers(it, own) || covers(own, it)).cloned().collect();
            let place = is_valid.then(|| (*gateway_port, own.clone()));
            Attachment { listener, place, hosts, client_certificate: client_certificate.clone() }
        });
    let attachments = Vec::from_iter(attachments.filter(|it| !it.hosts.is_empty()));
    let (reason, why) = if named.is_empty() {
        (Reason::NoMatchingParent, "the parent has no listener of that name and port")
    } else if allowed.is_empty() {
        (Reason::NotAllowedByListeners, "no listener allows this kind of route from this namespace")
    } else if attachments.is_empty() {
        (Reason::NoMatchingListenerHostname, "no listener's hostname meets the route's")
    } else {
        return Ok(attachments);
    };
    Err(Fault::new(reason, why))
}

fn covers(wide: &Host, narrow: &Host) -> bool {
    match (wide, narrow) {
        (Host::Any, _) => true,
        (Host::Wildcard(parent), Host::Exact(name) | Host::Wildcard(name)) if wide != narrow => {
            name.strip_suffix(&**parent).is_some_and(|front| front.ends_with('.'))
        }
        _ => wide == narrow,
    }
}
