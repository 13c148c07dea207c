//! Deployments, StatefulSets and what they own, as the watches give them.

mod convert;
mod pod;
mod strategy;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod types;
pub(crate) mod wire;

use std::sync::Arc;

pub(crate) use self::strategy::{Strategy, progressing};
pub(crate) use self::types::{
    Deployment, Gate, Input, Pod, ReplicaSet, StatefulSet, Workload, WorkloadSpec,
};
use super::Annotations;
use crate::model::Kind;

/// The annotation by which a user asks for rollouts.
pub(crate) const ROLLOUT: &str = "splitway.io/rollout";
/// The annotation that records that Splitway has partitioned a StatefulSet. The release 96abfe1 also
/// left it on a Deployment that it had paused.
pub(crate) const HELD: &str = "splitway.io/held";
pub(crate) const PHASE: &str = "splitway.io/rollout-phase";
pub(crate) const REASON: &str = "splitway.io/rollout-reason";
/// The annotation that keeps a Deployment's own strategy while Splitway has replaced it.
pub(crate) const ORIGINAL_STRATEGY: &str = "splitway.io/original-strategy";
/// The name of a pod's readiness gate, and of its scheduling gate.
pub(crate) const GATE: &str = "splitway.io/promoted";
pub(crate) const HASH_LABEL: &str = "pod-template-hash";
pub(crate) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
/// The mark that the release 96abfe1 put in the pod template of a canary's ReplicaSet.
pub(crate) const MARK: &str = "splitway.io/canary";
pub(crate) const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Labels or annotations, sorted by name.
pub(crate) type Pairs = Box<[(Box<str>, Box<str>)]>;

/// A Deployment or StatefulSet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Manifest {
    pub(crate) uid: Arc<str>,
    pub(crate) created: i64,
    /// Only the annotations under `splitway.io/`.
    pub(crate) annotations: Annotations,
    /// The labels of the pod template. Empty unless the workload has such an annotation.
    pub(crate) labels: Pairs,
    /// `None` where only its metadata is watched.
    pub(crate) workload: Option<Workload>,
}

/// A pod or a ReplicaSet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Dependent<T> {
    Of(Box<(Owner, T)>),
    /// It belongs to no workload. Only its existence is kept, to tell it from one not seen yet.
    Foreign,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Owner {
    /// The kind of the owning workload, or `None` if the owner is a ReplicaSet.
    pub(crate) kind: Option<Kind>,
    pub(crate) name: Arc<str>,
    pub(crate) uid: Arc<str>,
}

impl<T> Dependent<T> {
    pub(crate) fn owned(&self) -> Option<&(Owner, T)> {
        match self {
            Self::Of(owned) => Some(owned),
            Self::Foreign => None,
        }
    }
}
