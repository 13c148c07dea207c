//! The domain for which a cookie is set, so that all the hosts of an experiment see it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::Host;

/// Each host, with the narrowest domain that it shares with the others of its registered domain.
/// Browsers share a cookie no further than that.
pub(super) fn shared(hosts: &BTreeSet<Host>) -> BTreeMap<Host, Option<Arc<str>>> {
    let mut groups = BTreeMap::<_, BTreeSet<Host>>::new();
    for host in hosts {
        let registered = host.registered_domain();
        let group = groups.entry(registered).or_default();
        group.insert(host.clone());
        // A route for any host may be the one that serves the domain's other hosts.
        if let Some(registered) = registered.filter(|_| hosts.contains(&Host::Any)) {
            group.extend([Host::Exact(registered.into()), Host::Wildcard(registered.into())]);
        }
    }
    let mut domains = BTreeMap::new();
    for (registered, group) in groups {
        let is_alone = group.len() == 1 && matches!(group.first(), Some(Host::Exact(_)));
        let first =
            group.first().and_then(Host::name).filter(|_| registered.is_some() && !is_alone);
        let mut parents = std::iter::successors(first, |name| Some(name.split_once('.')?.1));
        let domain = parents.find(|it| group.iter().all(|host| includes(it, host))).map(Arc::from);
        domains.extend(group.into_iter().map(|host| (host, domain.clone())));
    }
    domains
}

/// Whether a browser takes a cookie for `domain` from this host. A route for any host may be on one.
pub(super) fn includes(domain: &str, host: &Host) -> bool {
    host.name().is_none_or(|name| {
        name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_as_far_as_the_hosts_need_and_browsers_allow() {
        for (hosts, expected) in [
            ("www.shop.test", None),
            ("www.shop.test api.shop.test", Some("shop.test")),
            ("shop.test api.shop.test", Some("shop.test")),
            ("a.eu.shop.co.uk b.eu.shop.co.uk", Some("eu.shop.co.uk")),
            ("*.eu.shop.test", Some("eu.shop.test")),
            ("api.eu.shop.test *", Some("shop.test")),
            ("a.co.uk b.co.uk", None),
            ("a.github.io b.github.io", None),
            ("shop.de shop.fr", None),
            ("10.0.0.1 11.0.0.1", None),
        ] {
            let hosts = Vec::from_iter(hosts.split(' ').map(|it| it.parse::<Host>().unwrap()));
            let domains = shared(&hosts.iter().cloned().collect());
            assert_eq!(domains[&hosts[0]].as_deref(), expected, "{hosts:?}");
        }
    }
}
