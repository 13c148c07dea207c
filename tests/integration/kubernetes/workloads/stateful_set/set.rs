//! An application that is a StatefulSet, with a witness of its pods.

use std::ops::Deref;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::witness::Witness;
use crate::kubernetes::workloads::rig::{App, HELD, POLL, Pod, Rig, quick};
use crate::support::cluster::Load;
use crate::support::throughout;

/// Requests a second. Ten applications share two cores with the control plane.
const RATE: u32 = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Ordered,
    Parallel,
}

impl Policy {
    pub const BOTH: [Self; 2] = [Self::Ordered, Self::Parallel];

    fn name(self) -> &'static str {
        match self {
            Self::Ordered => "OrderedReady",
            Self::Parallel => "Parallel",
        }
    }
}

/// A quick rollout with `more` keys, which a busy machine cannot make slow.
pub fn settings(steps: Value, mut more: Value) -> Value {
    more["slow_after"] = json!("20s");
    more.as_object_mut().unwrap().append(quick(steps).as_object_mut().unwrap());
    more
}

/// One that is yet to be applied.
pub struct Draft<'a> {
    app: App<'a>,
    policy: Policy,
    replicas: usize,
}

impl<'a> Draft<'a> {
    pub fn new(rig: &'a Rig, name: &str, policy: Policy, replicas: usize) -> Self {
        let name = format!("{name}-{}", policy.name().to_lowercase());
        Self { app: rig.stateful_set(name.leak()), policy, replicas }
    }

    pub fn manifest(&self, rollout: &Value) -> Value {
        let mut manifest = self.app.manifest("v1", self.replicas, rollout);
        manifest["spec"]["podManagementPolicy"] = json!(self.policy.name());
        manifest
    }

    pub async fn start(self, manifest: &Value) -> Set<'a> {
        let Self { app, replicas, .. } = self;
        app.create(manifest).await;
        Set { witness: Witness::start(&app, replicas).await, app, replicas }
    }
}

pub struct Set<'a> {
    app: App<'a>,
    replicas: usize,
    pub witness: Witness,
}

impl<'a> Set<'a> {
    /// With the image `v1`, serving and adopted.
    pub async fn create(
        rig: &'a Rig,
        name: &str,
        policy: Policy,
        replicas: usize,
        rollout: &Value,
    ) -> Self {
        let draft = Draft::new(rig, name, policy, replicas);
        let manifest = draft.manifest(rollout);
        draft.start(&manifest).await
    }

    pub async fn load(&self) -> Load {
        self.app.load(RATE).await
    }

    pub async fn partition(&self) -> u64 {
        partition(&self.object().await)
    }

    pub async fn set_partition(&self, partition: u32) {
        let strategy = json!({"rollingUpdate": {"partition": partition}});
        self.patch(json!({"spec": {"updateStrategy": strategy}})).await;
    }

    /// As a probe would. The kubelet leaves it so.
    pub async fn set_ready(&self, ordinal: usize, is_ready: bool) {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let pod = format!("{}-{ordinal}/status", self.name);
        self.rig.cluster.patch("Pod", &pod, json!({"status": {"conditions": [ready]}})).await;
    }

    pub async fn has_pods(&self, what: &str, holds: impl Fn(&Vec<Pod>) -> bool) -> Vec<Pod> {
        self.wait(what, async || self.pods().await, holds).await
    }

    /// Waits for ready pods of these tags, by ordinal.
    pub async fn runs(&self, tags: &[&str]) -> Vec<Pod> {
        self.has_pods(&format!("{tags:?}"), |pods| {
            pods.iter().map(|pod| (&*pod.tag, pod.is_ready)).eq(tags.iter().map(|tag| (*tag, true)))
        })
        .await
    }

    /// For two of the leader's ticks, no pod is deleted or made.
    pub async fn keeps(&self, pods: &[Pod]) {
        throughout(Duration::from_secs(2), async || {
            assert_eq!(uids(&self.pods().await), uids(pods), "{}: its pods changed", self.name);
            sleep(POLL).await;
        })
        .await;
    }

    pub async fn ends_promoted(&self, tag: &str) {
        self.reaches(tag, "promoted").await;
        self.ends_ordinary(tag).await;
    }

    /// Every pod has this tag, and the controller takes the release for complete.
    pub async fn ends_ordinary(&self, tag: &str) {
        self.settles_at(tag, self.replicas).await;
        let is_ordinary = |it: &Value| {
            partition(it) == 0
                && it["metadata"]["annotations"][HELD].is_null()
                && it["status"]["currentRevision"] == it["status"]["updateRevision"]
        };
        self.wait("an ordinary StatefulSet", async || self.object().await, is_ordinary).await;
    }

    /// The tag is rolled back, every pod is of `v1`, and no new pod can be of another.
    pub async fn ends_undone(&self, tag: &str) -> Value {
        let status = self.reaches(tag, "rolled_back").await;
        self.settles_at("v1", self.replicas).await;
        assert_eq!(self.partition().await, i32::MAX as u64, "{}", self.name);
        status
    }

    /// Exactly: the budget was kept, and was used.
    pub fn assert_most_unavailable(&self, pods: usize) {
        let (most, name) = (self.witness.most_unavailable(), self.name);
        assert_eq!(most, pods, "{name}: the available pods were {}", self.witness.history());
    }

    /// Waits for `splitway_workload_NAME` to have a value.
    pub async fn measures(&self, name: &str, value: u32) {
        let series = format!("splitway_workload_{name}{{workload=\"{}\"}}", self.name);
        let look = async || self.rig.fleet.replicas[0].metrics().await.get(&series);
        self.wait(&format!("{series} to be {value}"), look, |it| *it == Some(value.into())).await;
    }
}

impl<'a> Deref for Set<'a> {
    type Target = App<'a>;

    fn deref(&self) -> &App<'a> {
        &self.app
    }
}

fn partition(object: &Value) -> u64 {
    object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0)
}

pub fn uids(pods: &[Pod]) -> Vec<(&str, bool)> {
    pods.iter().map(|pod| (&*pod.uid, pod.is_terminating)).collect()
}
