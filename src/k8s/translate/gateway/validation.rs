//! Validates a Gateway as a whole, and its class.

use super::certificates::{Certificates, Shown};
use super::listeners::{self, Listener};
use super::{Condition, ConditionType, GatewayLookup};
use crate::k8s::objects::gateway::spec::{Class, Gateway};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{Key, Kind, ObjectRef};

#[derive(Debug)]
pub(crate) struct ValidatedGateway {
    /// All but `Programmed`, which depends on the ports.
    pub(crate) conditions: Vec<Condition>,
    /// In the spec's order.
    pub(crate) listeners: Vec<Listener>,
    /// What it shows to the backends that have a BackendTLSPolicy.
    pub(super) client_certificate: Option<Shown>,
    /// The Secrets that it may read, whether they exist or not.
    pub(crate) secrets: Vec<Key>,
    /// The same for the ConfigMaps of CA certificates.
    pub(crate) config_maps: Vec<Key>,
}

impl ValidatedGateway {
    /// Whether routes are translated alike for both Gateways, as they are when only a listener's
    /// certificate is renewed.
    pub(crate) fn attaches_like(&self, other: &Self) -> bool {
        self.client_certificate == other.client_certificate
            && listeners::attach_alike(&self.listeners, &other.listeners)
    }
}

pub(crate) fn validate_class(class: &Class) -> Condition {
    let fault = class.parameters_ref.as_ref().map(|_| no_parameters());
    Condition::unless(ConditionType::Accepted, fault)
}

fn no_parameters() -> Fault {
    Fault::new(Reason::InvalidParameters, "Splitway takes no parametersRef: remove it")
}

pub(crate) fn validate(
    key: &Key,
    gateway: &Gateway,
    class: &Class,
    lookup: &dyn GatewayLookup,
) -> ValidatedGateway {
    let id = ObjectRef::new(Kind::Gateway, key);
    let mut certificates = Certificates::new(&id, &gateway.tls, lookup);
    let refusal = refusal(gateway, class);
    let mut listeners = listeners::validate(&id, &gateway.listeners, &mut certificates);
    for listener in listeners.iter_mut().filter(|_| refusal.is_some()) {
        (listener.is_accepted, listener.is_valid) = (false, false);
    }
    let accepted = match refusal {
        Some(_) => Condition::unless(ConditionType::Accepted, refusal),
        None => listeners::accepted(&listeners, Listener::is_refused),
    };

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
