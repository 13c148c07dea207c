//! Certificates that OpenSSL's plainest commands make, that nginx takes, and that webpki refuses.
//!
//! `openssl req -x509` makes a CA's certificate, which people also use as their own. Before
//! OpenSSL 3.2, `openssl x509 -req` makes one of version 1.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use webpki::RawPublicKeyEntity;

use super::Validity;
use super::any_chain::{AnyChain, Signed, verify_signatures};
use super::der::{self, Fields};

/// Fails unless the certificate holds now.
pub(super) fn check_dates(certificate: &[u8]) -> Result<(), CertificateError> {
    let validity = Fields::of(certificate).and_then(|fields| fields.validity());
    let Validity { from, until } = validity.ok_or(CertificateError::BadEncoding)?;
    match Timestamp::now() {
        now if now < from => Err(CertificateError::NotValidYet),
        now if now > until => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// Whether `issuer` is named as the certificate's issuer, and its key has signed it.
pub(super) fn is_signed_by(certificate: &[u8], issuer: &[u8]) -> bool {
    let all = Fields::of(certificate).zip(Fields::of(issuer)).zip(der::Signed::of(certificate));
    let Some(((own, issuer), signed)) = all else { return false };
    let key = SubjectPublicKeyInfoDer::from(issuer.key);
    let Ok(key) = RawPublicKeyEntity::try_from(&key) else { return false };
    let algorithms = super::provider().signature_verification_algorithms.all.iter();
    let mut fitting = algorithms.filter(|it| *it.signature_alg_id() == *signed.algorithm);
    own.issuer.content == issuer.subject.content
        && fitting.any(|it| key.verify_signature(*it, signed.message, signed.signature).is_ok())
}

/// The CAs that an operator has named for a backend.
#[derive(Debug)]
pub(super) struct Roots {
    pub(super) store: Arc<RootCertStore>,
    /// The same as certificates. A backend may show one of them as its own.
    pub(super) listed: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// Checks all of a backend's certificate but its names.
    pub(super) fn vouch_for(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        if self.listed.iter().any(|root| root == leaf) {
            return Ok(check_dates(leaf)?);
        }
        let algorithms = super::provider().signature_verification_algorithms.all;
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &self.store,
            intermediates,
            now,
            algorithms,
        )
    }
}

/// Takes a certificate for which the roots vouch, and that has the server's name.
#[derive(Debug)]
pub(super) struct ByRoots {
    roots: Roots,
    signatures: Arc<AnyChain>,
}

impl ByRoots {
    pub(super) fn new(roots: Roots) -> Arc<Self> {
        Arc::new(Self { roots, signatures: AnyChain::new() })
    }
}

impl ServerCertVerifier for ByRoots {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.roots.vouch_for(leaf, intermediates, now)?;
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!(signatures);
}
