//! Steps a StatefulSet by its partition, within a budget of unavailable pods.
//!
//! The partition is lowered only over pods that may all go at once, so the budget holds whether the
//! controller replaces one at a time or many, and whether or not it minds the other pods.

use std::collections::BTreeMap;

use super::{Action, Budget, Pod, Snapshot, StatefulSet};
use crate::model::{Name, Rollout};
use crate::rollout::{Fleet, Stage, State};

/// Over every ordinal, also those that an autoscaler has yet to add.
const FROZEN: u32 = i32::MAX as u32;

struct Pods<'a> {
    /// By their distance from the first ordinal.
    by_index: BTreeMap<u32, &'a Pod>,
    replicas: u32,
    available_if_ready_by: i64,
}

impl<'a> Pods<'a> {
    fn new(snapshot: &Snapshot<'a>, spec: &StatefulSet, now: i64) -> Self {
        let replicas = snapshot.workload.replicas;
        let by_index = snapshot.pods.iter().filter_map(|&pod| {
            let ordinal: u32 = pod.name.rsplit('-').next()?.parse().ok()?;
            Some((ordinal.checked_sub(spec.first_ordinal).filter(|index| *index < replicas)?, pod))
        });
        // Without a minimum, a node's clock that is ahead of ours must not matter.
        let ready_by =
            if spec.min_ready_seconds > 0 { now - spec.min_ready_seconds } else { i64::MAX };
        Self { by_index: by_index.collect(), replicas, available_if_ready_by: ready_by }
    }

    fn is_available(&self, pod: &Pod) -> bool {
        pod.is_ready() && pod.ready_since <= Some(self.available_if_ready_by)
    }

    fn unavailable(&self) -> u32 {
        self.replicas - self.by_index.values().filter(|pod| self.is_available(pod)).count() as u32
    }
}

pub(super) fn budget(
    snapshot: &Snapshot,
    spec: &StatefulSet,
    settings: &Rollout,
    now: i64,
) -> Budget {
    let allowed = settings.max_unavailable(snapshot.workload.replicas);
    Budget { unavailable: Pods::new(snapshot, spec, now).unavailable(), allowed }
}

pub(super) fn follow(
    snapshot: &Snapshot,
    spec: &StatefulSet,
    state: &State,
    fleet: &Fleet,
    now: i64,
) -> Vec<Action> {
    let (workload, pods) = (snapshot.workload, Pods::new(snapshot, spec, now));
    let is_done = state.stage == Stage::Promoted || state.baseline == state.canary;
    if fleet.is_paused || !spec.is_rolling {
        return let_go(snapshot);
    }
    if is_done && !workload.is_held {
        return unblock(&pods, state, workload.is_observed && !fleet.is_superseded);
    }
    let is_leaving = fleet.is_superseded || matches!(state.stage, Stage::RolledBack(_));
    let goal = match () {
        () if is_leaving => FROZEN,
        () if is_done => 0,
        () => fleet.replicas.saturating_sub(fleet.pods_wanted(state)),
    };
    if goal > spec.partition || !workload.is_held {
        return vec![Action::Partition(goal.max(spec.partition))];
    }
    // A pod that is deleted now would come back by a partition that the controller has not seen.
    if !workload.is_observed || fleet.is_superseded && state.stage.is_open() {
        return Vec::new();
    }
    // The last release may not have ended, and then the controller would go back to the one before it.
    let below = if is_leaving { state.serving() } else { &state.baseline };
    if goal > 0 && spec.current_revision.as_ref() != Some(below) {
        return vec![Action::CurrentRevision(below.clone())];
    }

    let partition = spec.partition.min(fleet.replicas);
    let wanted = |index: u32| if index >= partition { &state.canary } else { below };
    let kept = if is_leaving { fleet.pods_kept(state) } else { 0 };
    let outdated = outdated(&pods, wanted, (&state.canary, kept));
    let mut free = i64::from(fleet.slack) - i64::from(pods.unavailable());
    let mut spend = |pod: &Pod| {
        let is_free = !pods.is_available(pod);
        free -= i64::from(!is_free);
        is_free || free >= 0
    };
    // On the way to the end, what is below the partition will be replaced anyway.
    let due = outdated.iter().filter(|(index, _)| *index >= partition || !is_done);
    let mut actions: Vec<_> =
        due.filter(|(_, pod)| spend(pod)).map(|(_, pod)| delete(pod)).collect();

    let passes = |index: &u32| {
        pods.by_index.get(index).is_none_or(|pod| pod.revision == state.canary || spend(pod))
    };
    let lowered = (goal..partition).rev().take_while(passes).last();
    if let (Some(lowered), true) = (lowered, actions.is_empty()) {
        actions.push(Action::Partition(lowered));
    } else if is_done && spec.partition == 0 && outdated.is_empty()
        || is_done && fleet.replicas == 0
    {
        actions.push(Action::LetGo { resume: true });
    }
    actions
}

/// The pods that do not have the revision of their place, the highest first, but for `kept` ready ones of the canary.
fn outdated<'a>(
    pods: &Pods<'a>,
    wanted: impl Fn(u32) -> &'a Name,
    (canary, mut kept): (&Name, u32),
) -> Vec<(u32, &'a Pod)> {
    let staying = pods.by_index.iter().rev().filter(|(_, pod)| !pod.is_leaving);
    let wrong =
        staying.filter(|(index, pod)| pod.revision != *wanted(**index)).filter(|(_, pod)| {
            let is_kept = kept > 0 && pod.revision == *canary && pod.is_ready();
            kept -= u32::from(is_kept);
            !is_kept
        });
    wrong.map(|(index, pod)| (*index, *pod)).collect()
}

/// The controller waits for ever on an old pod that is not ready, though a new one might be.
fn unblock(pods: &Pods, state: &State, is_current: bool) -> Vec<Action> {
    let stuck = pods.by_index.values().filter(|pod| {
        is_current
            && state.run != 0
            && pod.revision != state.canary
            && !pod.is_leaving
            && !pod.is_ready()
    });
    stuck.map(|pod| delete(pod)).collect()
}

fn delete(pod: &Pod) -> Action {
    Action::DeletePod { name: pod.name.clone(), uid: pod.uid.clone() }
}

pub(super) fn let_go(snapshot: &Snapshot) -> Vec<Action> {
    Vec::from_iter(snapshot.workload.is_held.then_some(Action::LetGo { resume: true }))
}
