use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::Validity;
use super::der::Fields;
use crate::model::Host;

/// A certificate chain and the key that belongs to it.
#[derive(Clone, Debug)]
pub(crate) struct Identity(pub(super) Arc<CertifiedKey>);

/// Says which of the two files is at fault.
#[derive(Debug, thiserror::Error)]
pub(crate) enum IdentityError {
    #[error("{0}")]
    Certificate(String),
    #[error("{0}")]
    Key(String),
}

/// The key fits the chain, so the chain says it all.
impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

impl Identity {
    pub(crate) fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, IdentityError> {
        let chain = certificates(chain).map_err(IdentityError::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(|error| {
            IdentityError::Key(match error {
                pem::Error::NoItemsFound => {
                    "no private key found: give an unencrypted key in PEM form".to_owned()
                }
                error => format!("the key is not valid PEM: {error}"),
            })
        })?;
        match CertifiedKey::from_der(chain, key, &super::provider()) {
            Ok(identity) => Ok(Self(Arc::new(identity))),
            Err(rustls::Error::InconsistentKeys(_)) => Err(IdentityError::Key(
                "the key does not fit the certificate: use the key that it was issued for, \
                 and put the server's own certificate first in the chain"
                    .to_owned(),
            )),
            Err(rustls::Error::InvalidCertificate(error)) => Err(IdentityError::Certificate(
                format!("the certificate is not usable X.509 v3: {error}"),
            )),
            Err(_) => Err(IdentityError::Key(
                "the key is not usable: give RSA of 2048 bits or more, ECDSA or Ed25519".to_owned(),
            )),
        }
    }

    /// One that no client trusts, with a key that is kept only in memory.
    pub(crate) fn self_signed(host: &str) -> Option<Self> {
        let made = rcgen::generate_simple_self_signed([host.to_owned()]).ok()?;
        Self::from_pem(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes()).ok()
    }

    /// That of the chain's first certificate. Clients can often do without a later one that has expired.
    pub(crate) fn validity(&self) -> Option<Validity> {
        Fields::of(self.0.cert.first()?)?.validity()
    }

    /// The DNS names that the certificate is valid for.
    pub(crate) fn hosts(&self) -> Vec<Host> {
        let leaf = self.0.cert.first().and_then(|leaf| webpki::EndEntityCert::try_from(leaf).ok());
        leaf.iter()
            .flat_map(|leaf| leaf.valid_dns_names())
            .filter_map(|name| name.parse().ok())
            .collect()
    }
}

/// Every certificate in a PEM file; at least one.
pub(super) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => {
            Err("no certificate found: give one in PEM form".to_owned())
        }
        Ok(chain) => Ok(chain),
        Err(error) => Err(format!("the certificate is not valid PEM: {error}")),
    }
}

pub(super) fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
