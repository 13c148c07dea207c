//! Validates a BackendTLSPolicy, and makes the TLS client that it describes.

use rustls::pki_types::ServerName;

use super::GatewayLookup;
use super::authorities::Authorities;
use crate::k8s::objects::gateway::spec::{SubjectAltName, TlsPolicy};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{Key, Kind, ObjectRef};
use crate::tls::{AltName, Client};

#[derive(Debug)]
pub(crate) struct ValidatedPolicy {
    /// `Err`: why the policy is not accepted.
    pub(crate) client: Result<Client, Fault>,
    pub(crate) unresolved: Option<Fault>,
    /// The ConfigMaps that it may read, whether they exist or not.
    pub(crate) config_maps: Vec<Key>,
}

pub(crate) fn validate_policy(
    key: &Key,
    policy: &TlsPolicy,
    lookup: &dyn GatewayLookup,
) -> ValidatedPolicy {
    let id = ObjectRef::new(Kind::BackendTlsPolicy, key);
    let check = |pem: &[u8]| Client::new(Some(pem), None, None).map(drop);
    let authorities =
        Authorities::resolve(&id, &policy.validation.ca_certificate_refs, check, lookup);
    let client = client(policy, &authorities, lookup);
    let Authorities { unresolved, config_maps, .. } = authorities;
    ValidatedPolicy { client, unresolved, config_maps }
}

fn client(
    TlsPolicy { validation, .. }: &TlsPolicy,
    authorities: &Authorities,
    lookup: &dyn GatewayLookup,
) -> Result<Client, Fault> {
    let invalid = |why: String| Fault::new(Reason::Invalid, why);
    let ca = match validation.well_known.as_deref().unwrap_or_default() {
        "" => Some(authorities.refusal().map_or(Ok(&*authorities.pem), Err)?),
        "System" => None,
        other => return Err(invalid(format!("{other:?} is not served: use `System`"))),
    };
    let name = ServerName::try_from(validation.hostname.to_string())
        .map_err(|_| invalid(format!("{:?} is not a host name", validation.hostname)))?;
    let names = validation.subject_alt_names.iter().filter_map(|name| match name {
        SubjectAltName::Hostname { hostname } => {
            Some(AltName::Dns(hostname.to_ascii_lowercase().into()))
        }
        SubjectAltName::Uri { uri } => Some(AltName::Uri(uri.clone())),
        SubjectAltName::Unknown => None,
    });
    let client = if lookup.assumes_certificates() {
        // A command connects to no backend, and need not have the replicas' certificates.
        Client::unverified(Some(name), None)
    } else if validation.subject_alt_names.is_empty() {
        Client::new(ca, Some(name), None)
    } else {
        Client::with_alt_names(ca, name, &Vec::from_iter(names))
    };
    client.map_err(invalid)
}
