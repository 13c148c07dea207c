//! A server whose key is made here and kept only in memory. Its clients trust the certificate itself.

use std::error::Error;
use std::sync::Arc;

use rcgen::{CertifiedKey, generate_simple_self_signed};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

pub(crate) struct SelfSigned {
    pub(crate) pem: String,
    pub(crate) config: Arc<ServerConfig>,
}

impl SelfSigned {
    pub(crate) fn new(host: &str) -> Result<Self, String> {
        let make = || -> Result<_, Box<dyn Error>> {
            let CertifiedKey { cert, signing_key } =
                generate_simple_self_signed([host.to_owned()])?;
            let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der());
            let config = ServerConfig::builder_with_provider(super::provider())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(vec![cert.der().clone()], key.into())?;
            Ok(Self { pem: cert.pem(), config: Arc::new(config) })
        };
        make().map_err(|error| format!("cannot make a certificate for {host}: {error}"))
    }
}
