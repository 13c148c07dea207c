//! Verifies a backend by other names than the one that it is asked for.

use std::sync::Arc;

use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use webpki::EndEntityCert;

use super::any_chain::{AnyChain, Signed, verify_signatures};
use super::openssl::Roots;

/// A subject alternative name.
#[derive(Clone, Debug, Hash)]
pub(crate) enum AltName {
    /// In lower case. A leading `*` stands for any number of labels.
    Dns(Box<str>),
    Uri(Box<str>),
}

impl AltName {
    fn is_in(&self, certificate: &EndEntityCert) -> bool {
        match self {
            Self::Uri(uri) => certificate.valid_uri_names().any(|own| own == &**uri),
            Self::Dns(name) => match name.strip_prefix('*') {
                Some(suffix) => certificate
                    .valid_dns_names()
                    .any(|own| own.to_ascii_lowercase().ends_with(suffix)),
                None => ServerName::try_from(&**name)
                    .is_ok_and(|name| certificate.verify_is_valid_for_subject_name(&name).is_ok()),
            },
        }
    }
}

/// Takes a certificate that leads to one of the roots, and has one of the names.
#[derive(Debug)]
pub(super) struct AltNames {
    roots: Roots,
    names: Box<[AltName]>,
    signatures: Arc<AnyChain>,
}

impl AltNames {
    pub(super) fn new(roots: Roots, names: &[AltName]) -> Arc<Self> {
        Arc::new(Self { roots, names: names.into(), signatures: AnyChain::new() })
    }
}

impl ServerCertVerifier for AltNames {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.roots.vouch_for(leaf, intermediates, now)?;
        let leaf = EndEntityCert::try_from(leaf).map_err(|_| CertificateError::BadEncoding)?;
        match self.names.iter().any(|name| name.is_in(&leaf)) {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::NotValidForName.into()),
        }
    }

    verify_signatures!(signatures);
}
