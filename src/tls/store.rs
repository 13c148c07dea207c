//! Which certificate a client is shown.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rustls::server::ClientHello;
use rustls::sign::CertifiedKey;

use super::Identity;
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
    /// The hosts that ingress-nginx would redirect to HTTPS, whether or not their certificate is there.
    expected: HashSet<Host>,
    /// The parents of the wildcards among those, whose hosts it redirects too.
    expected_parents: HashSet<Arc<str>>,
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

    pub(crate) fn expecting(self, hosts: &[Host]) -> Self {
        let parents = hosts.iter().filter_map(|host| match host {
            Host::Wildcard(parent) => Some(parent.clone()),
            _ => None,
        });
        Self {
            expected: hosts.iter().cloned().collect(),
            expected_parents: parents.collect(),
            ..self
        }
    }

    /// Whether a certificate is expected for this host or its wildcard, or is there by its name.
    pub(crate) fn lists(&self, host: &Host) -> bool {
        let is_under_wildcard = |name: &str| {
            name.split_once('.').is_some_and(|it| self.expected_parents.contains(it.1))
        };
        self.expected.contains(host)
            || matches!(host, Host::Exact(name) if self.exact.contains_key(name) || is_under_wildcard(name))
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
