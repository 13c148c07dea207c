//! Ends the handshake of a client for whom an authority does not vouch.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
};

use super::Authority;
use super::any_chain::{AnyChain, Signed, verify_signatures};

#[derive(Debug)]
pub(super) struct Vouched {
    authority: Authority,
    signatures: Arc<AnyChain>,
}

impl Vouched {
    pub(super) fn new(authority: Authority) -> Arc<Self> {
        Arc::new(Self { authority, signatures: AnyChain::new() })
    }
}

impl ClientCertVerifier for Vouched {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let chain = [leaf].into_iter().chain(intermediates).map(|it| it.to_vec().into());
        self.authority.verify(&Vec::from_iter(chain), None).map_err(|why| {
            let why: Box<dyn std::error::Error + Send + Sync> = why.into();
            CertificateError::Other(OtherError(why.into()))
        })?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!(signatures);
}
