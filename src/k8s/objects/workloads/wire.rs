//! The few fields that are read of each kind.
//!
//! The API's own types would build every container of every pod, and would drop from a pod template
//! the fields that are newer than they are.

use std::borrow::Cow;
use std::marker::PhantomData;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::Resource;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::template::Template;

pub(crate) type Deployment = Lean<apps::Deployment, Spec, Status>;
pub(crate) type StatefulSet = Lean<apps::StatefulSet, Spec, Status>;
pub(crate) type ReplicaSet = Lean<apps::ReplicaSet, Spec, IgnoredAny>;
pub(crate) type Pod = Lean<core::Pod, PodSpec, PodStatus>;

/// An object of the kind `K`.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Lean<K, Spec, Status> {
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: Spec,
    #[serde(default)]
    pub(super) status: Status,
    #[serde(skip)]
    kind: PhantomData<K>,
}

/// The spec of a Deployment, a StatefulSet or a ReplicaSet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(super) replicas: Option<u32>,
    pub(super) template: Template,
    pub(super) paused: bool,
    #[serde(alias = "updateStrategy")]
    pub(super) strategy: Strategy,
    pub(super) pod_management_policy: Option<String>,
    pub(super) min_ready_seconds: i64,
    pub(super) progress_deadline_seconds: Option<u32>,
    pub(super) ordinals: Ordinals,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    pub(super) r#type: Option<String>,
    pub(super) rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    pub(super) max_surge: Option<IntOrString>,
    pub(super) max_unavailable: Option<IntOrString>,
    pub(super) partition: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Ordinals {
    pub(super) start: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(super) observed_generation: Option<i64>,
    pub(super) current_revision: Option<String>,
    pub(super) update_revision: Option<String>,
    pub(super) replicas: u32,
    pub(super) updated_replicas: u32,
    pub(super) ready_replicas: u32,
    pub(super) available_replicas: u32,
    pub(super) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub(super) containers: Vec<Container>,
    pub(super) readiness_gates: Vec<NamedGate>,
    pub(super) scheduling_gates: Vec<NamedGate>,
}

/// A container in a pod's spec, or in its status.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) image: String,
    pub(super) restart_count: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct NamedGate {
    #[serde(alias = "conditionType")]
    pub(super) name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodStatus {
    pub(super) phase: Option<String>,
    pub(super) start_time: Option<Time>,
    pub(super) conditions: Vec<Condition>,
    pub(super) container_statuses: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    pub(super) r#type: String,
    pub(super) status: String,
    pub(super) reason: Option<String>,
    pub(super) last_transition_time: Option<Time>,
    pub(super) last_update_time: Option<Time>,
}

impl<K: Resource<DynamicType = ()>, Spec, Status> Resource for Lean<K, Spec, Status> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(none: &()) -> Cow<'_, str> {
        K::kind(none)
    }

    fn group(none: &()) -> Cow<'_, str> {
        K::group(none)
    }

    fn version(none: &()) -> Cow<'_, str> {
        K::version(none)
    }

    fn plural(none: &()) -> Cow<'_, str> {
        K::plural(none)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
