//! Which annotations the translator's problems are about, and what becomes of the others.

use super::{Finding, Findings};
use crate::k8s::translate::nginx::table::{self, Support};

pub(super) const NGINX: &str = "nginx.ingress.kubernetes.io/";

/// A message names the annotation at fault in full, before any other.
pub(super) fn is_blamed(annotation: &str, message: &str) -> bool {
    let is_of_name = |letter: char| letter.is_ascii_alphanumeric() || "./-_".contains(letter);
    let first = message.split(|letter| !is_of_name(letter)).find(|word| word.contains(".io/"));
    // Splitway's own keys may be written with dashes.
    let usual = |name: &str| name.to_ascii_lowercase().replace('-', "_");
    first.is_some_and(|first| usual(first) == usual(annotation))
}

/// The annotations of a message such as `these have no effect: a, b (without c)`.
pub(super) fn listed(message: &str) -> impl Iterator<Item = &str> {
    let list = message.split_once(": ").filter(|(start, _)| !start.contains('/'));
    list.into_iter().flat_map(|(_, list)| list.split(", ")).filter_map(|it| it.split(' ').next())
}

pub(super) fn is_listed(annotation: &str, message: &str) -> bool {
    let short = annotation.split_once('/').filter(|(prefix, _)| *prefix != "splitway.io");
    listed(message)
        .any(|name| name == short.map_or(annotation, |(_, short)| short) || name == annotation)
}

pub(super) fn is_meaningless(short_name: &str) -> bool {
    table::lookup(&format!("{NGINX}{short_name}"))
        .is_some_and(|it| it.support == Support::Meaningless)
}

/// For one against which the translator has said nothing.
pub(super) fn describe(annotation: &str, is_on_canary: bool, findings: &mut Findings) {
    let finding = Finding::about(annotation);
    let short = annotation.strip_prefix(NGINX).unwrap_or_default();
    if is_on_canary && !short.starts_with("canary") {
        return findings
            .works
            .push(finding.saying("a canary has its main Ingress's settings instead"));
    } else if !is_on_canary && short.starts_with("canary-") {
        return findings
            .differs
            .push(finding.saying("it has no effect, since this is not a canary"));
    }
    let Some(row) = table::lookup(annotation) else { return findings.works.push(finding) };
    let finding = Finding { setting: Some(row.setting).filter(|it| !it.is_empty()), ..finding };
    match row.support {
        Support::Same => findings.works.push(finding),
        Support::Differs => findings.differs.push(finding.saying(row.note)),
        Support::Meaningless => {
            findings.works.push(finding.saying(format!("it has no meaning here. {}", row.note)));
        }
        Support::Unsupported | Support::UnsupportedGuard => {
            findings.works.push(finding.saying("with this value it asks for nothing"));
        }
    }
}
