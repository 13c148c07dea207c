//! The report on Kubernetes objects, for a person.

use crate::inspect::check::{Finding, Object, Report, Summary, Verdict};

pub(super) fn lines(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for Object { kind, name, place, verdict, blocks, differs, works } in &report.objects {
        let verdict = match verdict {
            Verdict::Ready => "ready",
            Verdict::Differs => "ready, with differences",
            Verdict::Blocked => "blocked",
        };
        lines.push(format!("{kind} {name} ({place}): {verdict}"));
        for (label, findings) in [("blocks", blocks), ("differs", differs), ("works", works)] {
            lines.extend(findings.iter().map(|it| format!("  {label:<8} {}", describe(it))));
        }
        lines.push(String::new());
    }
    lines.extend(report.notes.iter().flat_map(|note| [format!("Note: {note}."), String::new()]));
    let Summary { ready, differs, blocked } = report.summary;
    lines.push(match report.objects.len() {
        0 => {
            "Nothing to check: there is no Ingress, Gateway, route, weights ConfigMap or annotated workload.".into()
        }
        count => format!(
            "{count} checked: {ready} ready, {differs} ready with differences, {blocked} blocked."
        ),
    });
    lines
}

fn describe(Finding { subject, setting, message, .. }: &Finding) -> String {
    let subject = subject.as_deref().map(|name| {
        let name = name.strip_prefix("nginx.ingress.kubernetes.io/").unwrap_or(name);
        setting.map_or_else(|| name.to_owned(), |setting| format!("{name} → {setting}"))
    });
    Vec::from_iter(subject.into_iter().chain(message.clone())).join(": ")
}
