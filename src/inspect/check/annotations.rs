//! Describes the annotations that have no problem: each works, or is not needed.

use super::{Finding, Findings};
use crate::config::Setting;
use crate::k8s::translate::nginx::PREFIX;
use crate::k8s::translate::nginx::table::{self, Support};

pub(super) fn is_meaningless(annotation: &str) -> bool {
    table::lookup(annotation).is_some_and(|it| it.support == Support::Meaningless)
}

pub(super) fn describe(
    annotation: &str,
    (is_on_canary, is_of_nginx): (bool, bool),
    findings: &mut Findings,
) {
    let finding = Finding::about(annotation);
    let short = annotation.strip_prefix(PREFIX).unwrap_or_default();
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
    let finding = Finding { setting: row.setting.map(Setting::key), ..finding };
    match row.support {
        _ if is_of_nginx && row.for_class.is_some() => findings.works.push(finding),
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
