//! Deployments and StatefulSets that roll out by traffic: `plan` decides, and `writer` patches.

pub(crate) mod plan;
pub(crate) mod probe;
pub(crate) mod writer;

use std::collections::BTreeSet;

use self::plan::Snapshot;
use crate::model::{Key, ObjectRef};

/// The workloads that a replica knows of. `cluster` keeps them, and `writer` reads them through this.
pub(crate) trait Inventory {
    /// Every workload with an annotation of Splitway's or with state. There is none while they are off.
    fn workloads(&self) -> impl Iterator<Item = Snapshot<'_>>;
    /// One workload, whether it has a rollout or not.
    fn workload(&self, workload: &ObjectRef) -> Option<Snapshot<'_>>;
    /// The name of a ReplicaSet's Deployment, if it has one. `None` if the ReplicaSet has not been seen.
    fn deployment_of(&self, set: &Key) -> Option<Option<&str>>;
    /// Counts a second. True if that has changed what is to be reported.
    fn count_second(&mut self) -> bool;
    /// The workloads that have changed since the last call.
    fn take_touched(&mut self) -> BTreeSet<ObjectRef>;
    /// Sets or clears why a workload cannot be written. True if that is a change.
    fn set_write_failure(&mut self, workload: &ObjectRef, failure: Option<&str>) -> bool;
}
