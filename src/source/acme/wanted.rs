//! Which hosts of a file get a certificate by ACME, and from whom.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use instant_acme::LetsEncrypt;

use crate::config;
use crate::model::{Host, Route};
use crate::tls::Certificate;

#[derive(Debug)]
pub(in crate::source) struct Wanted {
    pub(super) settings: Settings,
    pub(super) hosts: BTreeSet<Arc<str>>,
    /// A sentence on each host that can get none.
    pub(in crate::source) left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Settings {
    pub(super) directory: String,
    pub(super) email: String,
    /// The roots to trust for the directory, in PEM.
    pub(super) ca: Option<Vec<u8>>,
}

impl Wanted {
    /// A host that a certificate from a file is for, and not merely the default for, gets none
    /// unless it is in `hosts`. That lets it have the new one before the file's is taken away.
    pub(in crate::source) fn new(
        written: &config::Acme,
        ca: Option<Vec<u8>>,
        routes: &[Route],
        from_files: &[Certificate],
    ) -> Self {
        let own = written.directory.as_ref().map(|url| format!("{url}{}", url.target));
        let covered = BTreeSet::from_iter(from_files.iter().flat_map(|it| &it.hosts));
        let listed = written.hosts.as_ref().map_or(&[][..], |hosts| &hosts.0);
        let is_covered = |host: &Host| {
            !listed.contains(host)
                && (covered.contains(host)
                    || host.wildcard().is_some_and(|it| covered.contains(&it)))
        };
        let matches = routes.iter().flat_map(|route| &route.rules).flat_map(|rule| &rule.matches);
        let named = matches.map(|it| &it.host).chain(listed);
        let (mut hosts, mut left_out) = (BTreeSet::new(), Vec::new());
        for host in BTreeSet::from_iter(named).into_iter().filter(|host| !is_covered(host)) {
            let why = match host {
                Host::Any => continue,
                Host::Wildcard(_) => "name each host under it in `acme.hosts`",
                Host::Exact(name) if name.starts_with('[') || name.parse::<Ipv4Addr>().is_ok() => {
                    "it is an address"
                }
                Host::Exact(name) if own.is_none() && !is_public(name) => "it is not a public name",
                Host::Exact(name) => {
                    hosts.insert(name.clone());
                    continue;
                }
            };
            left_out.push(format!("`[acme]` gets no certificate for {host}: {why}"));
        }
        if hosts.is_empty() && left_out.is_empty() && from_files.is_empty() {
            left_out.push("`[acme]` gets no certificate: give a route a `host`".to_owned());
        }
        let directory = own.unwrap_or_else(|| LetsEncrypt::Production.url().to_owned());
        Self { settings: Settings { directory, email: written.email.clone(), ca }, hosts, left_out }
    }
}

/// `localhost`, `shop.internal` and `shop.test` end in nothing that the Public Suffix List knows.
fn is_public(name: &str) -> bool {
    psl::suffix(name.as_bytes()).is_some_and(|suffix| suffix.is_known())
}
