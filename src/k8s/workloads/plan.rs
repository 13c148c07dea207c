//! Deployments and StatefulSets that roll out by traffic. There is no I/O here.
//!
//! What is known of a workload and its stored rollout goes in. Out come the release that it declares,
//! and the writes that make its pods follow the traffic. Nothing is remembered in between, so any
//! replica can take over at any moment. `docs/workloads.md` gives the behaviour.

mod cost;
mod declare;
mod deployment;
mod stateful_set;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::k8s::objects::workloads::{Pod, ReplicaSet, Workload, WorkloadSpec};
use crate::model::{Name, ObjectRef, Release, Rollout};
use crate::rollout::{Fleet, State, Status};

/// One workload as it is now.
pub(crate) struct Snapshot<'a> {
    pub(crate) object: &'a ObjectRef,
    /// The name of its rollout.
    pub(crate) name: &'a Name,
    pub(crate) workload: &'a Workload,
    pub(crate) sets: Vec<&'a ReplicaSet>,
    pub(crate) pods: Vec<&'a Pod>,
    /// `None` once the annotation is removed.
    pub(crate) settings: Option<&'a Arc<Rollout>>,
    pub(crate) stored: Option<&'a State>,
    /// A state is stored and cannot be read, so `stored` being `None` proves nothing.
    pub(crate) is_unreadable: bool,
    /// Some route leads to its pods.
    pub(crate) is_routed: bool,
}

/// What a workload asks of its rollout.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declaration {
    pub(crate) release: Release,
    pub(crate) fleet: Fleet,
}

/// One write. They are made in order, and the first that fails ends the batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Sets `spec.paused`, and the annotation that says that Splitway did.
    Pause,
    /// Sets the partition, and that annotation.
    Partition(u32),
    /// Removes that annotation. If `resume`, also clears `spec.paused` or the partition.
    LetGo {
        resume: bool,
    },
    /// Sets or removes the annotations that show the phase and its reason.
    Publish(Option<(String, String)>),
    Scale {
        set: Arc<str>,
        replicas: u32,
    },
    /// Adds or removes the annotation in a ReplicaSet's pod template that sets it apart.
    Mark {
        set: Arc<str>,
        on: bool,
    },
    /// Sets `status.currentRevision`, from which pods below the partition are made.
    CurrentRevision(Name),
    DeletePod {
        name: Arc<str>,
        uid: Arc<str>,
    },
    Cost {
        pod: Arc<str>,
        cost: Option<i32>,
    },
}

impl Action {
    /// Whether the action writes the workload itself, and so changes its resourceVersion.
    pub(super) fn is_of_workload(&self) -> bool {
        !matches!(
            self,
            Self::Scale { .. } | Self::Mark { .. } | Self::DeletePod { .. } | Self::Cost { .. }
        )
    }
}

/// How many of a StatefulSet's pods are unavailable, and how many may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Budget {
    pub(crate) unavailable: u32,
    pub(crate) allowed: u32,
}

impl Snapshot<'_> {
    /// The stored state under the present declaration. Pods of its `serving` revision are `stable`.
    pub(crate) fn state(&self, declaration: &Declaration) -> State {
        State::under(self.stored, &declaration.release)
    }

    /// What the leader writes. `now` is in Unix seconds.
    pub(super) fn actions(&self, now: i64) -> Vec<Action> {
        if self.workload.is_deleted {
            return Vec::new();
        }
        let declared = self.declare().map(|it| (self.state(&it), it.fleet));
        let mut actions = match (&self.workload.spec, &declared) {
            (WorkloadSpec::Deployment(spec), Some((state, fleet))) => {
                deployment::follow(self, spec, state, fleet)
            }
            (WorkloadSpec::StatefulSet(spec), Some((state, fleet))) => {
                stateful_set::follow(self, spec, state, fleet, now)
            }
            // The watch may not have brought the ReplicaSets yet, which must not end a hold.
            (_, None) if self.settings.is_some() => Vec::new(),
            (WorkloadSpec::Deployment(spec), None) => deployment::let_go(self, spec),
            (WorkloadSpec::StatefulSet(spec), None) => stateful_set::let_go(self, spec),
        };
        if self.is_unreadable && self.settings.is_some() {
            actions.retain(|action| self.holds(action));
            return actions;
        }
        // Each write to the workload needs the version that the last one left.
        let shown = declared.map(|(state, _)| Status::new(self.name, &state, ""));
        let shown = shown.map(|it| (it.phase.label().to_owned(), it.reason.unwrap_or_default()));
        if actions.is_empty() && shown != self.workload.published {
            actions.push(Action::Publish(shown));
        }
        actions.extend(cost::actions(self));
        actions
    }

    /// What any replica writes. The workload's own controller does not wait for a leader, and could
    /// finish a release in the time that an election takes.
    pub(super) fn urgent_actions(&self, now: i64) -> Vec<Action> {
        // After the start a follower only renews a hold, as the leader may have let go since.
        let is_new = self.declare().is_some_and(|declaration| self.state(&declaration).run == 0);
        let is_urgent = |action: &Action| match action {
            _ if is_new => true,
            Action::Partition(partition) => {
                self.workload.is_held && *partition == stateful_set::FROZEN
            }
            _ => self.workload.is_held && *action == Action::Pause,
        };
        self.actions(now)
            .into_iter()
            .filter(|action| self.holds(action) && is_urgent(action))
            .collect()
    }

    /// Whether the action does nothing but keep the workload's own controller from going on.
    fn holds(&self, action: &Action) -> bool {
        match (action, &self.workload.spec) {
            (Action::Pause | Action::Mark { on: true, .. }, _) => true,
            (Action::Partition(new), WorkloadSpec::StatefulSet(spec)) => {
                !self.workload.is_held || *new > spec.partition
            }
            _ => false,
        }
    }

    pub(crate) fn budget(&self, now: i64) -> Option<Budget> {
        match &self.workload.spec {
            WorkloadSpec::StatefulSet(spec) => {
                Some(stateful_set::budget(self, spec, self.settings?, now))
            }
            WorkloadSpec::Deployment(_) => None,
        }
    }
}
