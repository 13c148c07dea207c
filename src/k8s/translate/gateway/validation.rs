//! Validates a Gateway as a whole, with its ListenerSets and its class.

use std::collections::BTreeMap;

use super::certificates::{Certificates, Shown};
use super::conflicts::Taken;
use super::listeners::{self, Listener};
use super::{Condition, ConditionType, GatewayLookup, admits};
use crate::k8s::objects::gateway::spec::{Class, Gateway, ListenerSet};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{Key, Kind, ObjectRef};

#[derive(Debug)]
pub(crate) struct ValidatedGateway {
    /// All but `Programmed`, which depends on the ports.
    pub(crate) conditions: Vec<Condition>,
    /// In the spec's order.
    pub(crate) listeners: Vec<Listener>,
    /// Every ListenerSet that names it, even those that it does not take.
    pub(crate) sets: BTreeMap<Key, ValidatedSet>,
    /// What it shows to the backends that have a BackendTLSPolicy.
    pub(super) client_certificate: Option<Shown>,
    /// The Secrets that it may read, whether they exist or not.
    pub(crate) secrets: Vec<Key>,
    /// The same for the ConfigMaps of CA certificates.
    pub(crate) config_maps: Vec<Key>,
}

#[derive(Debug)]
pub(crate) struct ValidatedSet {
    pub(crate) accepted: Condition,
    /// Empty if the Gateway does not take the set.
    pub(crate) listeners: Vec<Listener>,
}

impl ValidatedSet {
    fn refused(reason: Reason, why: &str) -> Self {
        let accepted = Condition::unless(ConditionType::Accepted, Some(Fault::new(reason, why)));
        Self { accepted, listeners: Vec::new() }
    }
}

impl ValidatedGateway {
    /// Its own listeners, and those of its ListenerSets.
    pub(crate) fn all_listeners(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.iter().chain(self.sets.values().flat_map(|set| &set.listeners))
    }

    /// `parent` is this Gateway, or a ListenerSet.
    pub(crate) fn listeners_of(&self, parent: &ObjectRef) -> Option<&[Listener]> {
        match parent.kind {
            Kind::Gateway => Some(&self.listeners),
            _ => Some(&self.sets.get(&parent.key)?.listeners),
        }
    }

    /// Whether the routes of `parent` are translated alike for both Gateways, as they are when only
    /// a listener's certificate is renewed.
    pub(crate) fn attaches_like(&self, other: &Self, parent: &ObjectRef) -> bool {
        let both = self.listeners_of(parent).zip(other.listeners_of(parent));
        self.client_certificate == other.client_certificate
            && both.is_some_and(|(own, others)| listeners::attach_alike(own, others))
    }
}

pub(crate) fn validate_class(class: &Class) -> Condition {
    let fault = class.parameters_ref.as_ref().map(|_| no_parameters());
    Condition::unless(ConditionType::Accepted, fault)
}

fn no_parameters() -> Fault {
    Fault::new(Reason::InvalidParameters, "Splitway takes no parametersRef: remove it")
}

/// `sets` are the ListenerSets that name the Gateway, in the order of their precedence.
pub(crate) fn validate(
    key: &Key,
    gateway: &Gateway,
    class: &Class,
    sets: &[(&Key, &ListenerSet)],
    lookup: &dyn GatewayLookup,
) -> ValidatedGateway {
    let id = ObjectRef::new(Kind::Gateway, key);
    let mut certificates = Certificates::new(&id, &gateway.tls, lookup);
    let (refusal, mut taken) = (refusal(gateway, class), Taken::default());
    let mut listeners = listeners::validate(&id, &gateway.listeners, &mut taken, &mut certificates);
    for listener in listeners.iter_mut().filter(|_| refusal.is_some()) {
        (listener.is_accepted, listener.is_valid) = (false, false);
    }
    let accepted = match refusal {
        Some(_) => Condition::unless(ConditionType::Accepted, refusal),
        None => listeners::accepted(&listeners, Listener::is_refused),
    };

    // A listener that only lacks its CAs counts, so that withdrawing one stops no other port.
    let has_accepted_listener = listeners.iter().any(|it| it.is_accepted);
    let sets = BTreeMap::from_iter(sets.iter().map(|&(own, set)| {
        let allowed = gateway.allowed_listeners.as_ref().map(|it| &it.namespaces);
        let is_allowed =
            allowed.is_some_and(|it| it.from.is_some() && admits(it, key, own, lookup));
        let validated = if !is_allowed {
            ValidatedSet::refused(Reason::NotAllowed, "the Gateway's allowedListeners leave it out")
        } else if !has_accepted_listener {
            ValidatedSet::refused(Reason::ParentNotAccepted, "the Gateway is not accepted")
        } else {
            let id = ObjectRef::new(Kind::ListenerSet, own);
            let listeners = listeners::validate(&id, &set.listeners, &mut taken, &mut certificates);
            ValidatedSet { accepted: listeners::accepted(&listeners, |it| !it.is_valid), listeners }
        };
        (own.clone(), validated)
    }));

    let reference = gateway.tls.client_certificate();
    let (client_certificate, unresolved) = reference
        .map(|it| certificates.shown(&id, it, Reason::InvalidClientCertificateRef))
        .unzip();
    let unresolved = unresolved.flatten().or_else(|| listeners::unresolved(&listeners));
    let mut conditions = vec![accepted, Condition::unless(ConditionType::ResolvedRefs, unresolved)];
    if gateway.tls.has_insecure_fallback() {
        conditions.push(Condition::unless(ConditionType::InsecureFrontendValidationMode, None));
    }
    ValidatedGateway {
        conditions,
        listeners,
        sets,
        client_certificate,
        secrets: Vec::from_iter(certificates.secrets),
        config_maps: Vec::from_iter(certificates.config_maps),
    }
}

/// To ignore parameters or an address could expose a Gateway that was meant to be private.
fn refusal(gateway: &Gateway, class: &Class) -> Option<Fault> {
    if class.parameters_ref.is_some() {
        let cause = format!("its GatewayClass is not accepted. {}", no_parameters());
        Some(Fault::new(Reason::InvalidParameters, cause))
    } else if gateway.infrastructure.parameters_ref.is_some() {
        Some(no_parameters())
    } else if gateway.addresses.iter().any(|address| !address.value.is_empty()) {
        let why = "its Service decides its address: remove `addresses`";
        Some(Fault::new(Reason::UnsupportedAddress, why))
    } else {
        None
    }
}
