//! Validates listeners, and gives each its conditions.

use std::num::NonZeroU64;

use xxhash_rust::xxh3::xxh3_64;

use super::certificates::{Certificates, Frontend};
use super::conflicts::Taken;
use super::{Condition, ConditionType, Protocol};
use crate::k8s::objects::gateway::spec::{self, GROUP, Namespaces};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{ClientCertificate, GatewayPortId, Host, Kind, ObjectRef};
use crate::tls::Identity;

#[derive(Debug)]
pub(crate) struct Listener {
    pub(crate) name: Box<str>,
    pub(crate) host: Host,
    pub(crate) port: u16,
    /// It means nothing unless the listener is accepted.
    pub(crate) protocol: Protocol,
    /// Listeners with the same port share one.
    pub(crate) gateway_port: GatewayPortId,
    pub(crate) kinds: Vec<Kind>,
    pub(super) namespaces: Namespaces,
    pub(crate) identities: Vec<Identity>,
    /// The same for all HTTPS listeners of a port.
    pub(crate) clients: Option<ClientCertificate>,
    /// `Accepted`, `ResolvedRefs` and `Conflicted`.
    pub(crate) conditions: [Condition; 3],
    /// An accepted listener keeps its port and host name from others, even while it cannot be served.
    pub(crate) is_accepted: bool,
    /// The listener can be served.
    pub(crate) is_valid: bool,
}

impl Listener {
    pub(super) fn is_refused(&self) -> bool {
        let [accepted, ..] = &self.conditions;
        !accepted.holds
    }

    pub(crate) fn conflict(&self) -> Option<&Fault> {
        let [.., conflicted] = &self.conditions;
        conflicted.fault.as_ref()
    }
}

/// Whether routes attach to both lists in the same way.
pub(super) fn attach_alike(own: &[Listener], others: &[Listener]) -> bool {
    let [own, others] = [own, others].map(|listeners| {
        listeners.iter().map(|it| {
            let Listener { name, host, gateway_port, kinds, namespaces, is_valid, .. } = it;
            (name, host, gateway_port, kinds, namespaces, is_valid)
        })
    });
    own.eq(others)
}

/// The `Accepted` condition of the listeners' owner, which holds unless all of them are bad.
pub(super) fn accepted(listeners: &[Listener], is_bad: fn(&Listener) -> bool) -> Condition {
    let fault = naming(listeners, is_bad, Reason::ListenersNotValid, "are not served");
    Condition { kind: ConditionType::Accepted, holds: !listeners.iter().all(is_bad), fault }
}

pub(super) fn unresolved(listeners: &[Listener]) -> Option<Fault> {
    let is_bad = |Listener { conditions: [_, resolved, _], .. }: &Listener| !resolved.holds;
    naming(listeners, is_bad, Reason::ListenersNotResolved, "have an invalid reference")
}

fn naming(
    listeners: &[Listener],
    is_bad: fn(&Listener) -> bool,
    reason: Reason,
    what: &str,
) -> Option<Fault> {
    let names = Vec::from_iter(listeners.iter().filter(|it| is_bad(it)).map(|it| &*it.name));
    (!names.is_empty())
        .then(|| Fault::new(reason, format!("these listeners {what}: {}", names.join(", "))))
}

/// `owner` is the Gateway, or one of its ListenerSets.
pub(super) fn validate(
    owner: &ObjectRef,
    written: &[spec::Listener],
    taken: &mut Taken,
    certificates: &mut Certificates,
) -> Vec<Listener> {
    let all = written.iter().zip(taken.add(written));
    all.map(|(written, conflict)| listener(owner, written, conflict, certificates)).collect()
}

fn listener(
    owner: &ObjectRef,
    written: &spec::Listener,
    conflict: Option<Fault>,
    certificates: &mut Certificates,
) -> Listener {
    let spec::Listener { port, allowed_routes, .. } = written;
    let protocol = Protocol::of(written);
    let host = written.hostname.as_deref().map_or(Ok(Host::Any), str::parse);
    let bad_host = host.as_ref().err().map(|why| Fault::new(Reason::UnsupportedValue, why));
    let refusal = conflict.clone().or(protocol.clone().err()).or(bad_host);

    let named = &allowed_routes.kinds;
    let served = protocol.as_ref().map_or(&[][..], |it| it.route_kinds());
    let allows = |kind: &Kind| named.is_empty() || named.iter().any(|it| it.is(GROUP, kind.name()));
    let kinds = Vec::from_iter(served.iter().copied().filter(allows));
    let unknown = named.iter().find(|it| !served.iter().any(|kind| it.is(GROUP, kind.name())));
    let why = unknown.map(|it| format!("{} is not served here", it.kind.as_deref().unwrap_or("")));
    let wrong_kind = why.map(|why| Fault::new(Reason::InvalidRouteKinds, why));

    let protocol = protocol.unwrap_or(Protocol::Http);
    let termination =
        (protocol == Protocol::Https).then(|| Termination::new(owner, written, certificates));
    let Termination { identities, lacks_certificate, unresolved, frontend } =
        termination.unwrap_or_default();

    // The id comes from the name and not the uid, so that connections outlast a Gateway that is
    // deleted and made again.
    let id =
        xxh3_64(format!("{} {port} {}", certificates.gateway.key, protocol.is_tls()).as_bytes());
    // A listener whose CAs are missing keeps its port, so that its Service stays as it is.
    let is_accepted = refusal.is_none();
    let refusal = refusal.or(frontend.refusal);
    let unresolved = wrong_kind.or(unresolved).or(frontend.unresolved);
    Listener {
        is_accepted,
        is_valid: is_accepted && refusal.is_none() && !kinds.is_empty() && !lacks_certificate,
        conditions: [
            Condition::unless(ConditionType::Accepted, refusal),
            Condition::unless(ConditionType::ResolvedRefs, unresolved),
            Condition {
                kind: ConditionType::Conflicted,
                holds: conflict.is_some(),
                fault: conflict,
            },
        ],
        name: written.name.clone(),
        host: host.unwrap_or(Host::Any),
        port: *port,
        protocol,
        gateway_port: GatewayPortId(NonZeroU64::new(id).unwrap_or(NonZeroU64::MIN)),
        kinds,
        namespaces: allowed_routes.namespaces.clone(),
        identities,
        clients: frontend.clients,
    }
}

/// What a listener needs to end TLS.
#[derive(Default)]
struct Termination {
    identities: Vec<Identity>,
    lacks_certificate: bool,
    unresolved: Option<Fault>,
    frontend: Frontend,
}

impl Termination {
    fn new(owner: &ObjectRef, written: &spec::Listener, certificates: &mut Certificates) -> Self {
        const INVALID: Reason = Reason::InvalidCertificateRef;
        let references = &written.tls.certificate_refs;
        let (shown, faults): (Vec<_>, Vec<_>) =
            references.iter().map(|it| certificates.shown(owner, it, INVALID)).unzip();
        let none = references.is_empty().then(|| Fault::new(INVALID, "it has no certificateRefs"));
        Self {
            lacks_certificate: !shown.iter().any(|it| it.is_usable),
            identities: shown.into_iter().filter_map(|it| it.identity).collect(),
            unresolved: faults.into_iter().flatten().next().or(none),
            frontend: certificates.frontend(written.port),
        }
    }
}
