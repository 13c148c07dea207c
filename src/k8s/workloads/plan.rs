//! Deployments and StatefulSets that roll out by traffic. There is no I/O here.
//!
//! What is known of a workload and its stored rollout goes in. Out come the release that it declares,
//! and the writes that make its pods follow the traffic. Nothing is remembered in between, so any
//! replica can take over at any moment. `docs/workloads.md` gives the behaviour.

mod cost;
mod declare;
mod deployment;
mod gates;
mod obstacles;
mod stateful_set;
mod takeover;
#[cfg(test)]
mod tests;
mod titles;

use std::sync::{Arc, LazyLock};

pub(crate) use self::gates::Limit;
pub(crate) use self::obstacles::NO_WEBHOOK;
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
    /// `None` once the annotation is removed, unless a rollback [lasts](Self::with_lasting_rollback).
    pub(crate) settings: Option<&'a Arc<Rollout>>,
    pub(crate) is_annotated: bool,
    pub(crate) stored: Option<&'a State>,
    /// A state is stored and cannot be read, so `stored` being `None` proves nothing.
    pub(crate) is_unreadable: bool,
    /// Some route leads to its pods.
    pub(crate) is_routed: bool,
    /// The API server has not reached the webhook for some time.
    pub(crate) lacks_webhook: bool,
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
    /// Fails unless the API server reaches the webhook.
    CheckWebhook,
    Limit(Limit),
    /// Sets a Deployment's condition `Progressing`.
    Progress {
        has_failed: bool,
        message: String,
    },
    OpenGate {
        name: Arc<str>,
        uid: Arc<str>,
    },
    /// Sets the partition, and the annotation that says that Splitway did.
    Partition(u32),
    /// Removes that annotation. If `resume`, also clears `spec.paused` or the partition.
    LetGo {
        resume: bool,
    },
    /// Sets or removes the annotations that show the phase and its reason.
    Publish(Option<(String, String)>),
    /// Also removes the ReplicaSet's `desired-replicas`, and with `None` does only that.
    Scale {
        set: Arc<str>,
        replicas: Option<u32>,
    },
    /// Removes the mark from a ReplicaSet's pod template.
    Unmark {
        set: Arc<str>,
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
    fn delete(pod: &Pod) -> Self {
        Self::DeletePod { name: pod.name.clone(), uid: pod.uid.clone() }
    }

    /// Whether the action writes the workload itself, and so changes its resourceVersion.
    pub(super) fn is_of_workload(&self) -> bool {
        matches!(
            self,
            Self::Limit(_)
                | Self::Progress { .. }
                | Self::Partition(_)
                | Self::LetGo { .. }
                | Self::Publish(_)
                | Self::CurrentRevision(_)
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
        let declaration = self.declare();
        let hold = declaration.as_ref().and_then(|declaration| self.hold(declaration));
        let declared = declaration.as_ref().map(|it| (self.state(it), it.fleet));
        let mut actions = match (&self.workload.spec, &declared) {
            // The watch may not have brought the ReplicaSets yet, which must not end a hold.
            (_, None) if self.settings.is_some() => Vec::new(),
            (WorkloadSpec::Deployment(spec), _) => {
                let target = declaration.as_ref().map(|it| &it.release.to);
                let target = target.or_else(|| self.wanted_revision());
                deployment::follow(self, spec, target, hold.as_ref(), now)
            }
            (WorkloadSpec::StatefulSet(spec), Some((state, fleet))) => {
                stateful_set::follow(self, spec, (state, fleet), hold.is_none(), now)
            }
            (WorkloadSpec::StatefulSet(spec), None) => stateful_set::let_go(self, spec),
        };
        if self.is_unreadable && self.settings.is_some() {
            actions.retain(|action| self.holds(action));
            return actions;
        }
        // Each write to the workload needs the version that the last one left.
        let shown = declared.map(|(state, _)| Status::new(self.name, &state, ""));
        let shown = shown.map(|it| (it.phase.label().to_owned(), it.reason.unwrap_or_default()));
        if actions.first().is_none_or(|it| *it == Action::CheckWebhook)
            && shown != self.workload.published
        {
            actions = vec![Action::Publish(shown)];
        }
        actions.extend(cost::actions(self));
        actions
    }

    /// What any replica writes. A StatefulSet's controller does not wait for a leader, and could
    /// finish a release in the time that an election takes.
    pub(super) fn urgent_actions(&self, now: i64) -> Vec<Action> {
        // After the start a follower only renews a hold, as the leader may have let go since.
        let is_new = self.declare().is_some_and(|declaration| self.state(&declaration).run == 0);
        let is_urgent = |action: &Action| {
            is_new || self.workload.is_held && *action == Action::Partition(stateful_set::FROZEN)
        };
        self.actions(now)
            .into_iter()
            .filter(|action| self.holds(action) && is_urgent(action))
            .collect()
    }

    /// Whether the action does nothing but keep a StatefulSet's controller from going on.
    fn holds(&self, action: &Action) -> bool {
        match (action, &self.workload.spec) {
            (Action::Partition(new), WorkloadSpec::StatefulSet(spec)) => {
                !self.workload.is_held || *new > spec.partition
            }
            _ => false,
        }
    }

    /// When the oldest pod of the baseline was made, in Unix seconds.
    pub(crate) fn baseline_since(&self) -> Option<i64> {
        self.staying(&self.declare()?.release.from).map(|pod| pod.created).min()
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

impl<'a> Snapshot<'a> {
    /// Keeps a rollback in force after the annotation is gone, until the template changes.
    pub(crate) fn with_lasting_rollback(self) -> Self {
        static DEFAULTS: LazyLock<Arc<Rollout>> = LazyLock::new(Arc::default);
        let is_of_template =
            |it: &State| self.wanted_revision().is_none_or(|wanted| *wanted == it.canary);
        let lasts = self.rollback().is_some_and(is_of_template);
        Self { settings: self.settings.or(lasts.then_some(&*DEFAULTS)), ..self }
    }

    /// The stored state, if it is a rollback of this workload and not of an earlier one of its name.
    fn rollback(&self) -> Option<&'a State> {
        self.stored.filter(|it| it.stage.is_rolled_back() && it.since >= self.workload.created)
    }

    fn set_of(&self, revision: &Name) -> Option<&'a ReplicaSet> {
        self.sets.iter().copied().find(|set| set.revision == *revision)
    }

    /// The pods of a revision that are not on their way out.
    fn staying(&self, revision: &Name) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(move |pod| pod.revision == *revision && !pod.is_leaving)
    }

    fn ready_pods(&self, revision: &Name) -> u32 {
        self.staying(revision).filter(|pod| pod.is_ready()).count() as u32
    }
}
