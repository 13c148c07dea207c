//! A weights ConfigMap, whose routes may be kept elsewhere.

use std::sync::Arc;

use super::{Finding, Findings, Manifests};
use crate::k8s::objects::{Fault, Reason, experiment_of_key, routes_of_weights_key, weights_key};
use crate::k8s::translate::parse_splits;
use crate::model::Key;

pub(super) fn review(key: &Key, manifests: &Manifests, faults: &[&Fault]) -> Option<Findings> {
    let mut findings = Findings::default();
    let faults = faults.iter().filter(|fault| fault.reason != Reason::UnknownIngress);
    findings.blocks.extend(faults.clone().map(|fault| Finding::of(fault)));

    for (name, text) in &manifests.weights.get(key)?.splits {
        let (finding, ingress) = (Finding::about(name), key.sibling(name));
        let fault = |reason, message| Finding {
            subject: Some(name.clone()),
            ..Finding::of(&Fault::new(reason, message))
        };
        let route = &routes_of_weights_key(&ingress)[0];
        let kind = route.kind.name();
        if manifests.ingresses.contains_key(&ingress)
            || manifests.gateway_api.routes.contains_key(route)
            || experiment_of_key(name).is_some()
        {
            let is_blamed = faults.clone().any(|fault| fault.is_about(name));
            findings.works.extend((!is_blamed).then_some(finding));
        } else if let Err(error) = parse_splits(text) {
            findings.blocks.push(fault(Reason::InvalidSetting, error));
        } else if let Some(meant) = meant(&ingress, key, manifests) {
            let why = format!("it names no {kind}: did you mean `{meant}`?");
            findings.blocks.push(fault(Reason::UnknownIngress, why));
        } else {
            let note = format!("its {kind} is not in the input, so only the syntax is checked");
            findings.works.push(finding.saying(note));
        }
    }
    Some(findings)
}

/// The key of a route that has no entry in the ConfigMap, and nearly this name.
fn meant(unknown: &Key, map: &Key, manifests: &Manifests) -> Option<Arc<str>> {
    let (wrong, splits) = (unknown.name.to_ascii_lowercase(), &manifests.weights.get(map)?.splits);
    let following = manifests.ingresses.range(unknown.sibling("")..).map(|(key, _)| key);
    let is_near = |key: &&Key| key.namespace == unknown.namespace;
    let routes =
        manifests.gateway_api.routes.keys().filter(|id| is_near(&&id.key)).map(weights_key);
    let keys = following.take_while(is_near).cloned().chain(routes);
    keys.map(|key| key.name)
        .filter(|name| !splits.contains_key(&**name))
        .find(|name| strsim::osa_distance(&wrong, name) <= 1)
}
