//! Tells whether a GitOps tool would undo an edit.

use kube::api::ObjectMeta;

struct Tool {
    name: &'static str,
    /// Labels and annotations that it puts on what it applies.
    marks: &'static [&'static str],
    field_managers: &'static [&'static str],
}

const TOOLS: [Tool; 2] = [
    Tool {
        name: "Argo CD",
        // Its older default, `app.kubernetes.io/instance`, is on nearly everything that Helm makes.
        marks: &["argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"],
        field_managers: &["argocd-controller", "argocd-application-controller"],
    },
    Tool {
        name: "Flux",
        marks: &["kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"],
        field_managers: &["kustomize-controller", "helm-controller"],
    },
];

/// What to tell someone who has just edited the object.
pub(super) fn warnings(meta: &ObjectMeta) -> impl Iterator<Item = String> {
    of(meta).map(|tool| {
        format!("{tool} manages this object and will undo the edit: make it in Git as well")
    })
}

/// The names of the tools that manage the object.
fn of(meta: &ObjectMeta) -> impl Iterator<Item = &'static str> {
    let manages = |tool: &&Tool| {
        let mut keys = meta.labels.iter().chain(&meta.annotations).flat_map(|map| map.keys());
        let entries = meta.managed_fields.iter().flatten();
        let mut managers = entries.filter_map(|entry| entry.manager.as_deref());
        keys.any(|key| tool.marks.contains(&key.as_str()))
            || managers.any(|manager| tool.field_managers.contains(&manager))
    };
    TOOLS.iter().filter(manages).map(|tool| tool.name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_is_known_by_a_label_an_annotation_or_a_field_manager() {
        for (meta, tools) in [
            (json!({"annotations": {"argocd.argoproj.io/tracking-id": "x"}}), &["Argo CD"][..]),
            (json!({"labels": {"helm.toolkit.fluxcd.io/name": "x"}}), &["Flux"]),
            (json!({"managedFields": [{"manager": "kustomize-controller"}]}), &["Flux"]),
            (json!({"labels": {"app.kubernetes.io/instance": "x"}}), &[]),
        ] {
            assert_eq!(Vec::from_iter(of(&serde_json::from_value(meta).unwrap())), tools);
        }
    }
}
