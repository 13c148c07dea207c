//! Migrates a Deployment that the release 96abfe1 left paused, with a mark in its canary's template.
//!
//! Its canary's pods are ready, so the pause stays until each has been replaced by one with a gate.
//! Otherwise the controller would finish the release.

use super::deployment::Batch;
use super::gates::Hold;
use super::{Action, Snapshot};
use crate::k8s::objects::workloads::Deployment;

pub(super) fn resume(
    snapshot: &Snapshot,
    spec: &Deployment,
    hold: Option<&Hold>,
    batch: &mut Batch,
) {
    let has_ungated =
        |hold: &Hold| snapshot.staying(&hold.state.canary).any(|pod| pod.gate.is_none());
    if hold.is_some_and(has_ungated) || !batch.risky.is_empty() {
        return;
    }
    // With the mark still on, the controller would make another ReplicaSet for the template.
    let wanted = snapshot.wanted_revision().and_then(|revision| snapshot.set_of(revision));
    let let_go = Action::LetGo { resume: !spec.paused_by_user };
    match wanted {
        Some(set) if set.is_marked => batch.safe.push(Action::Unmark { set: set.name.clone() }),
        _ if snapshot.gate(snapshot.wanted_revision()).is_some() => batch.risky.push(let_go),
        _ => batch.safe.push(let_go),
    }
}
