//! The CA certificates that a list of references leads to.

use super::{GatewayLookup, is_granted};
use crate::k8s::objects::gateway::spec::Reference;
use crate::k8s::objects::{Fault, Reason};
use crate::model::{Key, Kind, ObjectRef};

#[derive(Default)]
pub(super) struct Authorities {
    /// The certificates of the valid references.
    pub(super) pem: Vec<u8>,
    /// A command takes some ConfigMap, which it has not read, to be valid.
    pub(super) is_assumed: bool,
    /// What is wrong with the first invalid reference.
    pub(super) unresolved: Option<Fault>,
    /// The ConfigMaps that may be read, whether they exist or not.
    pub(super) config_maps: Vec<Key>,
}

impl Authorities {
    /// `check` says whether one ConfigMap's certificates are fit for their use.
    pub(super) fn resolve(
        owner: &ObjectRef,
        references: &[Reference],
        check: impl Fn(&[u8]) -> Result<(), String>,
        lookup: &dyn GatewayLookup,
    ) -> Self {
        let mut all = Self::default();
        for reference in references {
            if let Err(fault) = all.add(owner, reference, &check, lookup) {
                all.unresolved.get_or_insert(fault);
            }
        }
        all
    }

    fn add(
        &mut self,
        owner: &ObjectRef,
        reference: &Reference,
        check: impl Fn(&[u8]) -> Result<(), String>,
        lookup: &dyn GatewayLookup,
    ) -> Result<(), Fault> {
        let key = reference.key(&owner.key);
        if !reference.is("", "ConfigMap") {
            let kind = reference.kind.as_deref().unwrap_or("object");
            let why = format!("the {kind} {key} is not served: put `ca.crt` in a ConfigMap");
            return Err(match owner.kind {
                Kind::Gateway => Fault::new(Reason::InvalidCACertificateKind, why),
                _ => Fault::new(Reason::InvalidKind, why),
            });
        }
        if !is_granted(lookup, (owner.kind.name(), &owner.key), ("ConfigMap", &key)) {
            let why = format!("no ReferenceGrant allows the ConfigMap {key}");
            return Err(Fault::new(Reason::RefNotPermitted, why));
        }
        self.config_maps.push(key.clone());
        let Some(bundle) = lookup.ca_bundle(&key) else {
            self.is_assumed |= lookup.assumes_certificates();
            return Ok(());
        };
        let pem = bundle.clone().and_then(|pem| check(&pem).map(|()| pem)).map_err(|why| {
            let why = format!("the ConfigMap {key} cannot be used: {why}");
            Fault::new(Reason::InvalidCACertificateRef, why)
        })?;
        // Past the start of the bundle, a byte order mark would hide the certificate after it.
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
        self.pem.extend(pem.iter().chain(b"\n"));
        Ok(())
    }

    /// The fault of the `Accepted` condition, if nobody could be trusted.
    pub(super) fn refusal(&self) -> Option<Fault> {
        let why = "none of its caCertificateRefs is valid";
        (self.pem.is_empty() && !self.is_assumed)
            .then(|| Fault::new(Reason::NoValidCACertificate, why))
    }
}
