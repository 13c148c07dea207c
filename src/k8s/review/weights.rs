//! A weights ConfigMap, whose Ingresses may be kept elsewhere.

use super::{Finding, Findings, Manifests};
use crate::k8s::cluster::Problem;
use crate::k8s::objects::Key;
use crate::k8s::translate::{INVALID, parse_splits};

const UNKNOWN: &str = "UnknownIngress";

pub(super) fn review(key: &Key, manifests: &Manifests, problems: &[&Problem]) -> Option<Findings> {
    let mut findings = Findings::default();
    let problems = problems.iter().filter(|problem| problem.reason != UNKNOWN);
    findings
        .blocks
        .extend(problems.clone().map(|it| Finding::event(it.reason, it.message.clone())));

    for (name, text) in &manifests.weights.get(key)?.splits {
        let (finding, ingress) = (Finding::about(name), key.sibling(name));
        let fault = |reason, message| Finding {
            subject: Some(name.clone()),
            ..Finding::event(reason, message)
        };
        if manifests.ingresses.contains_key(&ingress) {
            let (start, quoted) = (format!("{name}: "), format!("{name:?}"));
            let is_blamed = problems.clone().any(|Problem { reason, message, .. }| {
                if *reason == INVALID {
                    message.starts_with(&start)
                } else {
                    message.contains(&quoted)
                }
            });
            findings.works.extend((!is_blamed).then_some(finding));
        } else if let Err(error) = parse_splits(text) {
            findings.blocks.push(fault(INVALID, error));
        } else if let Some(meant) = meant(&ingress, key, manifests) {
            findings
                .blocks
                .push(fault(UNKNOWN, format!("it names no Ingress: did you mean `{meant}`?")));
        } else {
            findings.works.push(
                finding.saying("its Ingress is not in the input, so only the syntax is checked"),
            );
        }
    }
    Some(findings)
}

/// An Ingress that has no entry in the ConfigMap, and nearly this name.
fn meant<'a>(unknown: &Key, map: &Key, manifests: &'a Manifests) -> Option<&'a str> {
    let (wrong, splits) = (unknown.name.to_ascii_lowercase(), &manifests.weights.get(map)?.splits);
    let following = manifests.ingresses.range(unknown.sibling("")..).map(|(key, _)| key);
    let names =
        following.take_while(|key| key.namespace == unknown.namespace).map(|key| &*key.name);
    names
        .filter(|name| !splits.contains_key(*name))
        .find(|name| strsim::osa_distance(&wrong, name) <= 1)
}
