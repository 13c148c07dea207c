//! What the proxy shows a certificate authority, to prove that it serves a host (RFC 8555).

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::ClientHello;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

const PATH: &str = "/.well-known/acme-challenge/";
const PROTOCOL: &[u8] = b"acme-tls/1";

#[derive(Clone, Debug)]
pub(crate) enum Challenge {
    Http { token: String, answer: Bytes },
    TlsAlpn(Arc<ServerConfig>),
}

impl Challenge {
    /// A certificate that carries the digest of the key authorization (RFC 8737, section 3).
    pub(crate) fn tls_alpn(
        host: &str,
        digest: &[u8],
    ) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let (mut params, key) = (CertificateParams::new([host.to_owned()])?, KeyPair::generate()?);
        params.custom_extensions.push(CustomExtension::new_acme_identifier(digest));
        let chain = vec![params.self_signed(&key)?.der().clone()];
        let (provider, key) = (super::provider(), PrivatePkcs8KeyDer::from(key.serialize_der()));
        // rustls's own check of the pair would refuse the extension, which is critical.
        let shown = CertifiedKey::new(chain, provider.key_provider.load_private_key(key.into())?);
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));
        config.alpn_protocols = vec![PROTOCOL.to_vec()];
        Ok(Self::TlsAlpn(Arc::new(config)))
    }
}

/// The challenges that are open, by host.
#[derive(Debug, Default)]
pub(crate) struct Challenges(ArcSwap<BTreeMap<Arc<str>, Challenge>>);

impl Challenges {
    /// Only the control thread may call it.
    pub(crate) fn set(&self, host: &Arc<str>, challenge: Option<Challenge>) {
        let mut all = BTreeMap::clone(&self.0.load());
        match challenge {
            Some(challenge) => all.insert(host.clone(), challenge),
            None => all.remove(host),
        };
        self.0.store(Arc::new(all));
    }

    /// `None` for any other token too, which may be that of a backend's own ACME client.
    #[inline]
    pub(crate) fn answer(&self, path: &str) -> Option<Bytes> {
        self.answer_for(path.strip_prefix(PATH)?)
    }

    #[cold]
    fn answer_for(&self, asked: &str) -> Option<Bytes> {
        self.0.load().values().find_map(|challenge| match challenge {
            Challenge::Http { token, answer } if token == asked => Some(answer.clone()),
            _ => None,
        })
    }

    /// The configuration for a handshake that is a validation, and nothing else.
    pub(crate) fn config_for(&self, hello: &ClientHello<'_>) -> Option<Arc<ServerConfig>> {
        hello.alpn()?.eq([PROTOCOL]).then_some(())?;
        match self.0.load().get(hello.server_name()?)? {
            Challenge::TlsAlpn(config) => Some(config.clone()),
            Challenge::Http { .. } => None,
        }
    }
}
