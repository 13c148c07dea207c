//! Steps a StatefulSet by its partition, within a budget of unavailable pods.
//!
//! The partition is lowered only over pods that may all go at once, so the budget holds whether the
//! controller replaces one at a time or many, and whether or not it minds the other pods.

use std::collections::BTreeMap;

use super::{Action, Budget, Snapshot};
use crate::k8s::objects::workloads::{Pod, StatefulSet};
use crate::model::{Name, Rollout};
use crate::rollout::{Fleet, Stage, State};

/// A partition above every ordinal, also those that an autoscaler has yet to add.
pub(super) const FROZEN: u32 = i32::MAX as u32;

struct Pods<'a> {
    /// The pods, by their distance from the first ordinal.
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

    /// Whether all pods are ready and updated. The controller then resets `currentRevision` itself.
    fn are_updated(&self, spec: &StatefulSet) -> bool {
        let is_updated =
            |pod: &&&Pod| pod.is_ready() && spec.update_revision.as_ref() == Some(&pod.revision);
        self.by_index.values().filter(is_updated).count() as u32 == self.replicas
    }

    fn unavailable(&self) -> u32 {
        self.replicas - self.by_index.values().filter(|pod| self.is_available(pod)).count() as u32
    }
}

/// Decides which further pods one batch may take down.
struct Allowance<'a> {
    pods: &'a Pods<'a>,
    free: i64,
    /// An ordered StatefulSet would not replace a pod that comes after an unavailable one.
    first_gap: Option<u32>,
    /// The revision that has the rest of the traffic, and so keeps its last available pod.
    serving: &'a Name,
    spare: i64,
}

impl<'a> Allowance<'a> {
    fn new(pods: &'a Pods<'a>, spec: &StatefulSet, allowed: u32, serving: &'a Name) -> Self {
        let is_gap =
            |index: &u32| !pods.by_index.get(index).is_some_and(|it| pods.is_available(it));
        let first_gap = spec.is_ordered.then(|| (0..pods.replicas).find(is_gap)).flatten();
        let free = i64::from(allowed) - i64::from(pods.unavailable());
        let own =
            pods.by_index.values().filter(|it| it.revision == *serving && pods.is_available(it));
        Self { pods, free, first_gap, serving, spare: own.count() as i64 - 1 }
    }

    /// Whether the pod may go, which uses up budget unless it is unavailable already.
    fn take(&mut self, index: u32, pod: &Pod) -> bool {
        if !self.pods.is_available(pod) {
            return true;
        }
        self.free -= 1;
        let is_serving = pod.revision == *self.serving;
        self.spare -= i64::from(is_serving);
        self.free >= 0
            && (!is_serving || self.spare >= 0)
            && self.first_gap.is_none_or(|gap| index < gap)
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

/// `is_done`: the canary is to go out to every pod.
pub(super) fn follow(
    snapshot: &Snapshot,
    spec: &StatefulSet,
    (state, fleet): (&State, &Fleet),
    is_done: bool,
    now: i64,
) -> Vec<Action> {
    let (workload, pods) = (snapshot.workload, Pods::new(snapshot, spec, now));
    if fleet.is_paused || !spec.is_rolling {
        return let_go(snapshot, spec);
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
    // Pods under the partition are made from the current revision. Left to the controller, that
    // changes only once every pod is updated and ready, which the last release may never have been.
    let below = match () {
        () if is_leaving => state.serving(),
        () if is_done => &state.canary,
        () => &state.baseline,
    };
    if spec.current_revision.as_ref() != Some(below) && !pods.are_updated(spec) {
        return vec![Action::CurrentRevision(below.clone())];
    }

    let partition = spec.partition.min(fleet.replicas);
    let wanted = |index: u32| if index >= partition { &state.canary } else { below };
    // There is no surge: a baseline of one pod cannot take enough traffic to free a second.
    let kept =
        if is_leaving { fleet.pods_kept(state).min(fleet.replicas.saturating_sub(2)) } else { 0 };
    let outdated = outdated(&pods, wanted, (&state.canary, kept));
    if is_done && !is_leaving && outdated.is_empty() {
        return let_go(snapshot, spec);
    }
    let mut allowance = Allowance::new(&pods, spec, fleet.slack, below);
    let due = outdated.iter().filter(|(index, pod)| allowance.take(*index, pod));
    let deletions: Vec<_> = due.map(|(_, pod)| Action::delete(pod)).collect();
    if is_done || !deletions.is_empty() {
        return deletions;
    }
    let passes = |index: &u32| {
        let pod = pods.by_index.get(index);
        pod.is_none_or(|pod| pod.revision == state.canary || allowance.take(*index, pod))
    };
    Vec::from_iter((goal..partition).rev().take_while(passes).last().map(Action::Partition))
}

/// The pods that do not have the revision of their place, but for `kept` ready ones of the canary.
///
/// The highest come first and the lowest are kept, so a batch that has not seen the last one's
/// deletions yet chooses the same pods again.
fn outdated<'a>(
    pods: &Pods<'a>,
    wanted: impl Fn(u32) -> &'a Name,
    (canary, mut kept): (&Name, u32),
) -> Vec<(u32, &'a Pod)> {
    let staying = pods.by_index.iter().filter(|(_, pod)| !pod.is_leaving);
    let wrong =
        staying.filter(|(index, pod)| pod.revision != *wanted(**index)).filter(|(_, pod)| {
            let is_kept = kept > 0 && pod.revision == *canary && pod.is_ready();
            kept -= u32::from(is_kept);
            !is_kept
        });
    let mut outdated: Vec<_> = wrong.map(|(index, pod)| (*index, *pod)).collect();
    outdated.reverse();
    outdated
}

/// Deletes old pods that are not ready. The controller would wait for them for ever.
fn unblock(pods: &Pods, state: &State, is_current: bool) -> Vec<Action> {
    let stuck = pods.by_index.values().filter(|pod| {
        is_current
            && state.run != 0
            && pod.revision != state.canary
            && !pod.is_leaving
            && !pod.is_ready()
    });
    stuck.map(|pod| Action::delete(pod)).collect()
}

pub(super) fn let_go(snapshot: &Snapshot, spec: &StatefulSet) -> Vec<Action> {
    let resume = !spec.partitioned_by_user;
    Vec::from_iter(snapshot.workload.is_held.then_some(Action::LetGo { resume }))
}
