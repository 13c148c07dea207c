//! Takes any certificate, but only from a peer that proves that it has the key.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use webpki::{EndEntityCert, RawPublicKeyEntity};

use super::der::Fields;

pub(super) type Signed = Result<HandshakeSignatureValid, Error>;

#[derive(Debug)]
pub(super) struct AnyChain(WebPkiSupportedAlgorithms);

impl AnyChain {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(super::provider().signature_verification_algorithms))
    }

    pub(super) fn schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }

    pub(super) fn tls12(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        let key = key(cert)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // Here a scheme does not name the curve, so it stands for several algorithms.
        let schemes = self.0.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        schemes
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    pub(super) fn tls13(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        crypto::verify_tls13_signature_with_raw_key(message, &key(cert)?, signed, &self.0)
    }
}

/// Also of a certificate that webpki does not read, such as one of version 1.
fn key<'a>(cert: &'a CertificateDer) -> Result<SubjectPublicKeyInfoDer<'a>, CertificateError> {
    match EndEntityCert::try_from(cert) {
        Ok(cert) => Ok(cert.subject_public_key_info()),
        Err(_) => {
            Fields::of(cert).map(|fields| fields.key.into()).ok_or(CertificateError::BadEncoding)
        }
    }
}

/// The methods that the verifiers of clients and of servers have in common. Another verifier names
/// its field that holds an [`AnyChain`].
macro_rules! verify_signatures {
    ($($field:ident)?) => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            cert: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Signed {
            self$(.$field)?.tls12(message, cert, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            cert: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Signed {
            self$(.$field)?.tls13(message, cert, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self$(.$field)?.schemes()
        }
    };
}

pub(super) use verify_signatures;

impl ClientCertVerifier for AnyChain {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}

impl ServerCertVerifier for AnyChain {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}
