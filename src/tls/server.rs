//! TLS towards clients.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::Identity;
use super::any_chain::AnyChain;
use crate::model::Host;

/// An identity, and the server names that it is shown for. `Host::Any` makes it the default.
#[derive(Clone, Debug)]
pub(crate) struct Certificate {
    pub(crate) hosts: Vec<Host>,
    pub(crate) identity: Identity,
    /// The namespace that it comes from, where hosts have owners.
    pub(crate) tenant: Option<Arc<str>>,
}

type Held = (Identity, Option<Arc<str>>);

/// Certificates by server name.
#[derive(Debug, Default)]
pub(crate) struct CertificateStore {
    exact: HashMap<Arc<str>, Vec<Held>>,
    wildcard: HashMap<Arc<str>, Vec<Held>>,
    default: Vec<Held>,
}

impl CertificateStore {
    /// Of several certificates for one name, the first that the client can verify is shown.
    pub(crate) fn new<'a>(certificates: impl IntoIterator<Item = &'a Certificate>) -> Self {
        let mut store = Self::default();
        for certificate in certificates {
            for host in &certificate.hosts {
                let identities = match host {
                    Host::Exact(name) => store.exact.entry(name.clone()).or_default(),
                    Host::Wildcard(parent) => store.wildcard.entry(parent.clone()).or_default(),
                    Host::Any => &mut store.default,
                };
                identities.push((certificate.identity.clone(), certificate.tenant.clone()));
            }
        }
        store
    }

    /// Whether one is for this host, and not merely the default.
    pub(crate) fn names(&self, host: &str) -> bool {
        self.exact.contains_key(host)
            || host.split_once('.').is_some_and(|(_, parent)| self.wildcard.contains_key(parent))
    }

    /// As a Gateway does it: the most specific name decides, and a `*` stands for any number of labels.
    pub(crate) fn resolve_by_suffix(&self, hello: &ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        let mut wildcards =
            name.match_indices('.').filter_map(|(at, _)| self.wildcard.get(&name[at + 1..]));
        let held = self.exact.get(name).or_else(|| wildcards.next()).unwrap_or(&self.default);
        held.iter()
            .map(|(identity, _)| &identity.0)
            .find(|key| key.key.choose_scheme(hello.signature_schemes()).is_some())
            .cloned()
    }

    /// `may_serve` says whether a server name may get the wildcard certificate of a tenant.
    pub(crate) fn resolve(
        &self,
        hello: &ClientHello<'_>,
        may_serve: impl Fn(&str, &str) -> bool,
    ) -> Option<Arc<CertifiedKey>> {
        // rustls gives the name in lower case.
        let name = hello.server_name().unwrap_or_default().trim_end_matches('.');
        let wildcard = name
            .split_once('.')
            .and_then(|(_, parent)| self.wildcard.get(parent))
            .into_iter()
            .flatten();
        let wildcard = wildcard
            .filter(|(_, tenant)| tenant.as_ref().is_none_or(|tenant| may_serve(name, tenant)));
        let held = self.exact.get(name).into_iter().flatten().chain(wildcard).chain(&self.default);
        held.map(|(identity, _)| &identity.0)
            .find(|key| key.key.choose_scheme(hello.signature_schemes()).is_some())
            .cloned()
    }
}

/// A configuration that asks `resolve` at each handshake, so that it outlives every reload.
///
/// One that `is_mutual` asks for a certificate, and leaves it to an `Authority` to judge.
pub(crate) fn server_config(
    resolve: impl Fn(&ClientHello<'_>) -> Option<Arc<CertifiedKey>> + Send + Sync + 'static,
    is_mutual: bool,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(super::provider())
        .with_safe_default_protocol_versions()?;
    let builder = if is_mutual {
        builder.with_client_cert_verifier(AnyChain::new())
    } else {
        builder.with_no_client_auth()
    };
    let mut config = builder.with_cert_resolver(Arc::new(Resolver(resolve)));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    // Tickets resume a session on any worker, without a cache behind a shared mutex. Each
    // configuration has its own keys, so a session that was never asked for a certificate cannot
    // resume where one is wanted.
    config.ticketer = Ticketer::new()?;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(Arc::new(config))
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
