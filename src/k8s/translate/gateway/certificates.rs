//! The certificates that a Gateway shows, and those that it asks of its clients.

use std::collections::{BTreeMap, BTreeSet};

use super::authorities::Authorities;
use super::{GatewayLookup, is_granted};
use crate::k8s::objects::gateway::spec::{GatewayTls, Reference};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{ClientCertificate, Key, ObjectRef, Verify};
use crate::tls::{Authority, Identity};

/// Resolves the references of one Gateway and its ListenerSets, and notes what may be read.
pub(super) struct Certificates<'a> {
    pub(super) gateway: &'a ObjectRef,
    tls: &'a GatewayTls,
    lookup: &'a dyn GatewayLookup,
    pub(super) secrets: BTreeSet<Key>,
    pub(super) config_maps: BTreeSet<Key>,
    frontends: BTreeMap<u16, Frontend>,
}

/// What a reference to a TLS Secret leads to.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shown {
    pub(crate) identity: Option<Identity>,
    /// There is an identity, or a command takes the Secret to have one.
    pub(crate) is_usable: bool,
}

/// What a port asks of its clients.
#[derive(Clone, Default)]
pub(super) struct Frontend {
    pub(super) clients: Option<ClientCertificate>,
    /// No client could be verified, so the port's HTTPS listeners are not served.
    pub(super) refusal: Option<Fault>,
    pub(super) unresolved: Option<Fault>,
}

impl<'a> Certificates<'a> {
    pub(super) fn new(
        gateway: &'a ObjectRef,
        tls: &'a GatewayTls,
        lookup: &'a dyn GatewayLookup,
    ) -> Self {
        let (secrets, config_maps, frontends) = Default::default();
        Self { gateway, tls, lookup, secrets, config_maps, frontends }
    }

    /// `invalid` is the reason of any fault but a missing grant. A Secret that has broken has a
    /// fault, though its last good certificate is still shown.
    pub(super) fn shown(
        &mut self,
        owner: &ObjectRef,
        reference: &Reference,
        invalid: Reason,
    ) -> (Shown, Option<Fault>) {
        let (secret, lookup) = (reference.key(&owner.key), self.lookup);
        let unusable = |reason, why: String| (Shown::default(), Some(Fault::new(reason, why)));
        if !reference.is("", "Secret") {
            return unusable(invalid, format!("{secret} is not a Secret"));
        }
        if !is_granted(lookup, (owner.kind.name(), &owner.key), ("Secret", &secret)) {
            let why = format!("no ReferenceGrant allows the Secret {secret}");
            return unusable(Reason::RefNotPermitted, why);
        }
        self.secrets.insert(secret.clone());
        match lookup.identity(&secret) {
            None => (Shown { identity: None, is_usable: lookup.assumes_certificates() }, None),
            Some(Ok(identity)) => {
                let fault = lookup.fault_of(&secret).map(|why| Fault::new(invalid, why));
                (Shown { identity: Some(identity), is_usable: true }, fault)
            }
            Some(Err(why)) => {
                unusable(invalid, format!("the Secret {secret} cannot be used: {why}"))
            }
        }
    }

    pub(super) fn frontend(&mut self, port: u16) -> Frontend {
        let Some(validation) = self.tls.validation(port) else { return Frontend::default() };
        let resolve = || {
            let (references, check) =
                (&validation.ca_certificate_refs, |pem: &[u8]| Authority::new(pem).map(drop));
            let authorities = Authorities::resolve(self.gateway, references, check, self.lookup);
            let refusal = authorities.refusal();
            self.config_maps.extend(authorities.config_maps);
            let clients = ClientCertificate {
                pem: authorities.pem.into(),
                verify: if validation.is_insecure() { Verify::Report } else { Verify::Required },
                forward: validation.is_insecure(),
                ..ClientCertificate::default()
            };
            Frontend { clients: Some(clients), refusal, unresolved: authorities.unresolved }
        };
        self.frontends.entry(port).or_insert_with(resolve).clone()
    }
}
