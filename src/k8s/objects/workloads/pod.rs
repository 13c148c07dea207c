//! From a pod as it was read to what is kept.

use super::convert::{annotation, owner, revision};
use super::wire::{self, Condition, Lean};
use super::{COST, Dependent, GATE, Gate, HASH_LABEL, Pod};
use crate::k8s::objects::convert::created;
use crate::model::Kind;

/// Within this many seconds of a pod's start, its kubelet first reports the containers as not ready.
const FIRST_REPORT: i64 = 2;

impl From<wire::Pod> for Dependent<Pod> {
    fn from(Lean { metadata: meta, spec, status, .. }: wire::Pod) -> Self {
        let Some(owner) = owner(&meta) else { return Self::Foreign };
        let revision = match owner.kind {
            None => revision(&meta, HASH_LABEL),
            Some(Kind::StatefulSet) => revision(&meta, "controller-revision-hash"),
            Some(_) => None,
        };
        let Some(revision) = revision else { return Self::Foreign };
        let condition = |name: &str| status.conditions.iter().find(|it| it.r#type == name);
        let holds = |name: &str| condition(name).is_some_and(|it| it.status == "True");
        let since = |name: &str| {
            let time = |it: &Condition| Some(it.last_transition_time.as_ref()?.0.as_second());
            condition(name).and_then(time).unwrap_or(created(&meta))
        };
        let was_gated = spec.readiness_gates.iter().any(|gate| gate.name == GATE);
        let gate = match spec.scheduling_gates.iter().any(|gate| gate.name == GATE) {
            true => Some(Gate::Scheduling),
            false => (was_gated && !holds(GATE)).then_some(Gate::Readiness),
        };
        // The loss of a node turns only `Ready` false, and does so after the containers were ready.
        let lacks_only_gate = was_gated
            && holds("ContainersReady")
            && spec.readiness_gates.iter().all(|gate| gate.name == GATE || holds(&gate.name))
            && since("Ready") <= since("ContainersReady");
        let is_leaving = meta.deletion_timestamp.is_some()
            || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let was_ready = |start: i64| {
            !holds("ContainersReady") && since("ContainersReady") > start + FIRST_REPORT
        };
        let images =
            || Vec::from_iter(spec.containers.iter().map(|it| &*it.image)).join(" ").into();
        let pod = Pod {
            name: meta.name.as_deref().unwrap_or_default().into(),
            uid: meta.uid.as_deref().unwrap_or_default().into(),
            revision,
            created: created(&meta),
            ready_since: holds("Ready").then(|| since("Ready")),
            is_leaving,
            cost: annotation(&meta, COST).map(Into::into),
            gate,
            was_gated,
            is_up: !is_leaving && (holds("Ready") || lacks_only_gate),
            has_failed: status.container_statuses.iter().any(|it| it.restart_count > 0)
                || status.start_time.as_ref().is_some_and(|start| was_ready(start.0.as_second())),
            images: owner.kind.is_some().then(images),
        };
        Self::Of(Box::new((owner, pod)))
    }
}
