//! How many pods a workload's revisions need. Where they share a fixed number, traffic and pods move in turns.
//!
//! One pod is taken to carry `1 / replicas` of the traffic.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::State;
use crate::model::Percent;

/// How much more than its usual load a pod of the baseline may get from a rollback.
const OVERLOAD: f64 = 1.5;

/// A workload's size, and the limits within which its pods may move to the canary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Fleet {
    pub(crate) replicas: u32,
    /// The most pods that the canary can have while the baseline has one. At least 1.
    pub(crate) most: u32,
    /// The most pods that the workload's controller leaves the baseline while a release is held.
    pub(crate) most_old: u32,
    /// How many pods the canary may have beyond those that traffic has freed. At least 1.
    pub(crate) slack: u32,
    /// The user has paused the workload in its own spec.
    pub(crate) is_paused: bool,
    /// The workload's template is no longer the revision that is being rolled out.
    pub(crate) is_superseded: bool,
    /// The baseline keeps its pods until the promotion, so the canary's are additional ones.
    pub(crate) keeps_baseline: bool,
    /// The canary has no pod that serves, and none that has failed: they were evicted, or are starting.
    pub(crate) is_replacing: bool,
    /// For how long no further pod may turn ready: a Deployment's `progressDeadlineSeconds`.
    pub(crate) patience: Option<Duration>,
    pub(crate) update: Update,
}

/// How far a workload's own controller is with its template, as `kubectl rollout status` would say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Update {
    UnderWay,
    Complete,
    TimedOut,
}

/// The part of a workload's state that its pods follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Sizing {
    /// The weight that the canary is being scaled for.
    pub(crate) aim: Percent,
    /// The last weight that every replica of the proxy had applied.
    pub(crate) confirmed: Percent,
    /// The weight, while pods keep it between two steps or over 0 after a rollback.
    pub(crate) between: Option<Percent>,
}

impl Fleet {
    /// The pods that the canary needs for this weight.
    pub(super) fn need(&self, weight: Percent) -> u32 {
        weight.of(self.replicas).min(self.most).max(1)
    }

    /// The most pods that the canary can have now. The baseline keeps those that its traffic needs.
    pub(super) fn room(&self, state: &State) -> u32 {
        let moved = state.weight().min(state.sizing.unwrap_or_default().confirmed);
        let freed = self.replicas - moved.rest().of(self.replicas);
        freed.saturating_add(self.slack).min(self.most)
    }

    /// The canary's size in an open rollout.
    pub(crate) fn pods_wanted(&self, state: &State) -> u32 {
        let Sizing { aim, confirmed, .. } = state.sizing.unwrap_or_default();
        self.need(aim.max(confirmed).max(state.weight())).min(self.room(state))
    }

    /// The canary's size after a rollback: enough for what any replica may still send it.
    pub(crate) fn pods_kept(&self, state: &State) -> u32 {
        let weight = state.weight().max(state.sizing.unwrap_or_default().confirmed);
        // The weight was rounded. Six pods of nine carry 66.67%, and the baseline needs the seventh.
        let exact = Percent::of_basis_points(weight.basis_points().saturating_sub(1));
        exact.of(self.replicas).max((weight > Percent::NONE).into())
    }

    /// The weight that this many pods carry.
    pub(super) fn share_of(&self, pods: u32) -> Percent {
        let basis_points = (u64::from(pods) * 10_000).div_ceil(self.replicas.max(1).into());
        Percent::of_basis_points(basis_points.try_into().unwrap_or(u16::MAX))
    }

    /// The weight that a baseline with this many ready pods cannot take back until it has more.
    pub(super) fn overflow(&self, ready: u32) -> Percent {
        if ready >= self.most_old {
            return Percent::NONE;
        }
        let carried = OVERLOAD * f64::from(ready) / f64::from(self.replicas.max(1));
        Percent::of_basis_points((carried * 1e4).round() as u16).rest()
    }
}
