//! Leads a route's rules to backends that speak TLS, where a Service has a BackendTLSPolicy.

use std::collections::BTreeMap;

use crate::k8s::objects::{BackendOptions, BackendUse, PolicyTls};
use crate::k8s::translate::gateway::GatewayLookup;
use crate::model::{Name, Rule};

type Uses = BTreeMap<Name, BackendUse>;

/// It comes last, so that it also covers the Services that only annotations name.
pub(super) fn apply(rules: &mut [Rule], uses: &mut Uses, lookup: &dyn GatewayLookup) {
    let governed = take_governed(uses, lookup);
    for name in rules.iter_mut().flat_map(backends) {
        if let Some((used, tls)) = governed.get(name) {
            *name = add_use(uses, used, tls.clone());
        }
    }
}

/// Takes out the uses that have a policy.
fn take_governed(
    uses: &mut Uses,
    lookup: &dyn GatewayLookup,
) -> BTreeMap<Name, (BackendUse, PolicyTls)> {
    let governed = uses.iter().filter_map(|(name, used)| {
        let BackendUse::Service(service, port, _) = used else { return None };
        let tls = lookup.tls_policy(service, port)?;
        Some((name.clone(), (used.clone(), tls)))
    });
    let governed = BTreeMap::from_iter(governed);
    uses.retain(|name, _| !governed.contains_key(name));
    governed
}

fn backends(rule: &mut Rule) -> impl Iterator<Item = &mut Name> {
    let variants = rule.variants.iter_mut().chain(&mut rule.spares).map(|it| &mut it.backend);
    variants.chain(rule.mirrors.iter_mut().map(|mirror| &mut mirror.to))
}

/// Adds the use as it is under a policy, and returns its backend's name.
fn add_use(uses: &mut Uses, plain: &BackendUse, tls: PolicyTls) -> Name {
    let mut used = plain.clone();
    if let BackendUse::Service(_, _, options) = &mut used {
        let others = options.take().unwrap_or_default();
        *options = Some(Box::new(BackendOptions { tls: None, policy: Some(tls), ..*others }));
    }
    let name = used.backend_name();
    uses.insert(name.clone(), used);
    name
}
