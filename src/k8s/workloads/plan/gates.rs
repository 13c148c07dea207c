//! What the webhook does to a Deployment's pods and to its `maxUnavailable`, and how that is undone.

use super::{Action, Declaration, Snapshot};
use crate::k8s::objects::workloads::{Gate, WorkloadSpec};
use crate::model::{Name, Origin, Percent};
use crate::rollout::{Fleet, Stage, State};

/// A release that is kept from going out: it is being judged, or was rolled back.
pub(super) struct Hold {
    pub(super) state: State,
    pub(super) fleet: Fleet,
}

/// A change to a Deployment's `maxUnavailable`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Limit {
    /// `None` leaves the field as it is.
    pub(crate) value: Option<Box<str>>,
    /// The value to restore later, which an annotation keeps. `None` removes the annotation.
    pub(crate) original: Option<Box<str>>,
}

impl Snapshot<'_> {
    pub(super) fn hold(&self, declaration: &Declaration) -> Option<Hold> {
        let state = self.state(declaration);
        let goes_out = state.stage == Stage::Promoted
            || state.baseline == state.canary
            || declaration.release.origin == Origin::Return;
        (!goes_out).then_some(Hold { state, fleet: declaration.fleet })
    }

    /// The gate for a new pod of a Deployment. `None` as the revision is a template that has no
    /// ReplicaSet yet. In doubt a pod is gated, since a gate can be opened but not added.
    pub(crate) fn gate(&self, revision: Option<&Name>) -> Option<Gate> {
        let declaration = self.declare()?;
        let state = self.state(&declaration);
        if revision == Some(&state.canary) {
            let is_out = self.hold(&declaration)?.state.stage.is_rolled_back();
            return Some(if is_out { Gate::Scheduling } else { Gate::Readiness });
        }
        let serving = state.serving();
        let is_judged = self.is_annotated
            && revision.is_none_or(|it| it != serving && !self.goes_back(serving, it))
            && self.can_serve(serving)
            && self.hindrance().is_none();
        is_judged.then_some(Gate::Readiness)
    }

    /// Keeps the controller from taking old pods away while a release is held. A limit that the
    /// manifest states is left alone, unless a fall in `replicas` has made it take them all.
    pub(crate) fn limit(&self) -> Option<Limit> {
        let WorkloadSpec::Deployment(spec) = &self.workload.spec else { return None };
        let (own, replicas) = (&spec.own_limit, self.workload.replicas);
        let is_held = self.gate(self.wanted_revision()).is_some();
        let is_wanted = match replicas {
            // A percentage of surge is no pods either then, which says nothing of the time after.
            0 => own.is_replaced,
            _ => spec.max_surge > 0 && (own.is_default || own.pods >= replicas),
        };
        match (own.is_replaced, is_held && is_wanted) {
            (false, true) => {
                Some(Limit { value: Some("0".into()), original: Some(own.text.clone()) })
            }
            (true, true) => None,
            (true, false) => Some(Limit { value: Some(own.text.clone()), original: None }),
            (false, false) => own.is_noted.then_some(Limit { value: None, original: None }),
        }
    }

    /// Whether a canary has traffic that its Deployment's autoscaler cannot see.
    pub(crate) fn hides_traffic(&self) -> bool {
        let hold = self.declare().and_then(|declaration| self.hold(&declaration));
        hold.is_some_and(|hold| hold.state.weight() > Percent::NONE)
    }

    /// Whether a rollback needs the ReplicaSet of this revision.
    pub(crate) fn depends_on(&self, revision: &Name) -> bool {
        let hold = self.declare().and_then(|declaration| self.hold(&declaration));
        hold.is_some_and(|hold| hold.state.baseline == *revision)
    }
}

/// Frees the pods that are gated and should serve. Those of a revision that is on its way out stay as
/// they are.
pub(super) fn open(snapshot: &Snapshot) -> Vec<Action> {
    let free = match snapshot.declare() {
        Some(declaration) => match snapshot.hold(&declaration) {
            Some(hold) => Some(hold.state.baseline),
            None => Some(declaration.release.to),
        },
        None => snapshot.wanted_revision().cloned(),
    };
    let pods = free.iter().flat_map(|revision| snapshot.staying(revision));
    let actions = pods.filter_map(|pod| match pod.gate? {
        Gate::Readiness => Some(Action::OpenGate { name: pod.name.clone(), uid: pod.uid.clone() }),
        Gate::Scheduling => Some(Action::delete(pod)),
    });
    actions.collect()
}
