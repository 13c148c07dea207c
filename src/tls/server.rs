//! TLS towards clients.

use std::fmt;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, NoClientAuth, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{NamedGroup, ServerConfig};

use super::Authority;
use super::any_chain::AnyChain;
use super::vouched::Vouched;

/// What a handshake wants of the client.
pub(crate) enum ClientAuth {
    Off,
    /// It asks for a certificate, and leaves it to an `Authority` to judge later.
    Asked,
    /// It fails without a certificate for which this authority vouches.
    Required(Authority),
}

/// rustls ranks P-384 above X25519 and P-256 whatever the client prefers, which costs a client
/// without a post-quantum group a second round trip, and the proxy twice the CPU. So P-384 is
/// there only for a client that puts it before those two.
#[derive(Debug)]
pub(crate) struct Server {
    usual: Arc<ServerConfig>,
    with_p384: Arc<ServerConfig>,
}

impl Server {
    /// It asks `resolve` at each handshake, so that it outlives every reload.
    pub(crate) fn new(
        resolve: impl Fn(&ClientHello<'_>) -> Option<Arc<CertifiedKey>> + Send + Sync + 'static,
        clients: ClientAuth,
    ) -> Result<Self, rustls::Error> {
        // Tickets resume a session on any worker, without a cache behind a shared mutex. Each
        // server has its own keys, so a session that was never asked for a certificate cannot
        // resume where one is wanted.
        let (resolver, ticketer) = (Arc::new(Resolver(resolve)), Ticketer::new()?);
        let verifier: Arc<dyn ClientCertVerifier> = match clients {
            ClientAuth::Off => Arc::new(NoClientAuth),
            ClientAuth::Asked => AnyChain::new(),
            ClientAuth::Required(authority) => Vouched::new(authority),
        };
        let config = |provider| -> Result<_, rustls::Error> {
            let builder = ServerConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()?;
            let builder = builder.with_client_cert_verifier(verifier.clone());
            let mut config = builder.with_cert_resolver(resolver.clone());
            config.alpn_protocols =
                vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
            config.ticketer = ticketer.clone();
            config.session_storage = Arc::new(NoServerSessionStorage {});
            Ok(Arc::new(config))
        };
        let mut usual = CryptoProvider::clone(&super::provider());
        usual.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        Ok(Self { usual: config(usual.into())?, with_p384: config(super::provider())? })
    }

    pub(crate) fn config_for(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        use NamedGroup::{X25519, secp256r1, secp384r1};
        let mut offered = hello.named_groups().unwrap_or_default().iter();
        match offered.find(|group| matches!(group, X25519 | secp256r1 | secp384r1)) {
            Some(secp384r1) => self.with_p384.clone(),
            _ => self.usual.clone(),
        }
    }
}

struct Resolver<F>(F);

impl<F> ResolvesServerCert for Resolver<F>
where
    F: Fn(&ClientHello<'_>) -> Option<Arc<CertifiedKey>> + Send + Sync,
{
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0(&hello)
    }
}

impl<F> fmt::Debug for Resolver<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Resolver")
    }
}
