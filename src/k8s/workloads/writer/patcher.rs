//! Each action as a request to the API server.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::Metrics;
use super::ownership::without_our_spec;
use super::pacer::Batch;
use crate::k8s::api::connect::patch_params;
use crate::k8s::api::request::send;
use crate::k8s::objects::workloads::{
    COST, DESIRED_REPLICAS, GATE, HELD, MARK, ORIGINAL_STRATEGY, PHASE, REASON, Workload,
    WorkloadSpec, progressing,
};
use crate::k8s::workloads::plan::{Action, Limit, NO_WEBHOOK, Snapshot};
use crate::k8s::workloads::probe::Probe;
use crate::model::Key;

/// Giving up fields can conflict a few times, as the controller answers a write with its own.
const TRIES_TO_DISOWN: usize = 5;

/// Writes one batch to a workload, unless that has changed since the batch was planned.
pub(super) struct Patcher<'a> {
    client: &'a Client,
    metrics: &'a Metrics,
    probe: &'a Probe,
    key: Key,
    workload: Workload,
}

enum Answer<T> {
    Made(T),
    Conflict,
    Gone,
}

impl<'a> Patcher<'a> {
    pub(super) fn new(
        client: &'a Client,
        metrics: &'a Metrics,
        probe: &'a Probe,
        snapshot: &Snapshot,
    ) -> Self {
        let (key, workload) = (snapshot.object.key.clone(), snapshot.workload.clone());
        Self { client, metrics, probe, key, workload }
    }

    /// Stops at the first write that fails or meets a conflict: the later ones may depend on it.
    pub(super) async fn apply(self, actions: Vec<Action>) -> Batch {
        let version = self.workload.resource_version.clone();
        let mut batch = Batch { version, answered: Vec::new(), failed: None };
        for action in actions {
            match self.write(&action).await {
                Ok(_) if action == Action::CheckWebhook => {}
                Ok(Answer::Made(_) | Answer::Gone) => batch.answered.push(action),
                Ok(Answer::Conflict) => {
                    batch.answered.push(action);
                    break;
                }
                Err(error) => {
                    batch.failed = Some((action, error));
                    break;
                }
            }
        }
        batch
    }

    async fn write(&self, action: &Action) -> Result<Answer<ObjectMeta>, String> {
        let (sets, pods) = (ApiResource::erase::<ReplicaSet>(&()), ApiResource::erase::<Pod>(&()));
        let annotated = |annotations: Value| json!({ "metadata": { "annotations": annotations } });
        match action {
            Action::CheckWebhook => match self.probe.is_reached().await? {
                true => Ok(Answer::Made(ObjectMeta::default())),
                false => Err(format!(
                    "its canary's pods are not replaced or added to, since {NO_WEBHOOK}"
                )),
            },
            Action::Limit(Limit { strategy, original }) => {
                // Under `Recreate` the limits are null, which removes them.
                let it = strategy.to_json();
                let spec = json!({ "strategy": { "type": it["type"], "rollingUpdate": it["rollingUpdate"] } });
                self.amend(json!({ ORIGINAL_STRATEGY: original }), spec).await
            }
            Action::Progress { has_failed, message } => {
                self.patch_own_status(json!({ "conditions": [progressing(*has_failed, message)] }))
                    .await
            }
            Action::OpenGate { name, uid } => {
                let now = format!("{:.0}", jiff::Timestamp::now());
                let open = json!({ "type": GATE, "status": "True", "lastTransitionTime": now });
                self.patch_status(
                    &pods,
                    name,
                    json!({ "uid": uid }),
                    json!({ "conditions": [open] }),
                )
                .await
            }
            Action::Partition(at) => self.amend(json!({ HELD: "true" }), partition(*at)).await,
            Action::LetGo { resume } => {
                let spec = match &self.workload.spec {
                    WorkloadSpec::Deployment(_) if *resume => json!({ "paused": null }),
                    // With OnDelete, the API server refuses a partition.
                    WorkloadSpec::StatefulSet(spec) if *resume && spec.is_rolling => partition(0),
                    _ => json!({}),
                };
                self.amend(json!({ HELD: null }), spec).await
            }
            Action::Publish(shown) => {
                let (phase, reason) = shown.clone().unzip();
                self.amend(json!({ PHASE: phase, REASON: reason }), json!({})).await
            }
            Action::CurrentRevision(revision) => {
                self.patch_own_status(json!({ "currentRevision": revision })).await
            }
            Action::Scale { set, replicas } => {
                let mut patch = annotated(json!({ DESIRED_REPLICAS: null }));
                replicas.inspect(|replicas| patch["spec"] = json!({ "replicas": replicas }));
                self.patch(&sets, set, patch).await
            }
            Action::Unmark { set } => {
                self.patch(
                    &sets,
                    set,
                    json!({ "spec": { "template": annotated(json!({ MARK: null })) } }),
                )
                .await
            }
            Action::Cost { pod, cost } => {
                let cost = cost.map(|cost| cost.to_string());
                self.patch(&pods, pod, annotated(json!({ COST: cost }))).await
            }
            Action::DeletePod { name, uid } => {
                // The pod's successor has the same name, so the uid must match.
                let same = Preconditions { uid: Some(uid.to_string()), resource_version: None };
                let (api, params) = (self.api(&pods), DeleteParams::default().preconditions(same));
                let request = api.delete(name, &params);
                self.ask("delete", "pods", async { request.await.map(|_| Default::default()) })
                    .await
            }
        }
    }

    /// Patches the workload, unless it has changed.
    async fn amend(&self, annotations: Value, spec: Value) -> Result<Answer<ObjectMeta>, String> {
        let version = &self.workload.resource_version;
        let metadata = json!({ "resourceVersion": version, "annotations": annotations });
        let answer = self.patch_own(json!({ "metadata": metadata, "spec": spec })).await?;
        if let Answer::Made(metadata) = &answer
            && let Err(error) = self.disown(metadata.clone()).await
        {
            // The write stands, and the next one tries this again.
            tracing::warn!(workload = %self.key, error, "cannot give up a workload's fields");
        }
        Ok(answer)
    }

    async fn disown(&self, mut metadata: ObjectMeta) -> Result<(), String> {
        for _ in 0..TRIES_TO_DISOWN {
            let Some(managers) = without_our_spec(&metadata) else { return Ok(()) };
            let version = &metadata.resource_version;
            let patch = json!({ "resourceVersion": version, "managedFields": managers });
            let Answer::Conflict = self.patch_own(json!({ "metadata": patch })).await? else {
                return Ok(());
            };
            // An empty patch reads the workload, without the right to get it.
            let Answer::Made(newer) = self.patch_own(json!({})).await? else { return Ok(()) };
            metadata = newer;
        }
        Err("it keeps changing".to_owned())
    }

    async fn patch_own(&self, patch: Value) -> Result<Answer<ObjectMeta>, String> {
        self.patch(&self.own_kind(), &self.key.name, patch).await
    }

    async fn patch(
        &self,
        kind: &ApiResource,
        name: &str,
        patch: Value,
    ) -> Result<Answer<ObjectMeta>, String> {
        let (api, params, patch) = (self.api(kind), patch_params(), Patch::Merge(patch));
        let request = api.patch(name, &params, &patch);
        self.ask("patch", &kind.plural, async { Ok(request.await?.metadata) }).await
    }

    /// Patches the workload's status, unless the workload has changed.
    async fn patch_own_status(&self, status: Value) -> Result<Answer<ObjectMeta>, String> {
        let unchanged = json!({ "resourceVersion": self.workload.resource_version });
        self.patch_status(&self.own_kind(), &self.key.name, unchanged, status).await
    }

    /// A condition replaces only the one of its type. `metadata` is what the object must still have.
    async fn patch_status(
        &self,
        kind: &ApiResource,
        name: &str,
        metadata: Value,
        status: Value,
    ) -> Result<Answer<ObjectMeta>, String> {
        let patch = Patch::Strategic(json!({ "metadata": metadata, "status": status }));
        let (api, params) = (self.api(kind), patch_params());
        let request = api.patch_status(name, &params, &patch);
        self.ask("patch", &format!("{}/status", kind.plural), async { Ok(request.await?.metadata) })
            .await
    }

    async fn ask<T>(
        &self,
        verb: &str,
        resource: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<Answer<T>, String> {
        let answer = send(verb, resource, async {
            match request.await {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(Answer::Conflict),
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(Answer::Gone),
                answer => answer.map(Answer::Made),
            }
        });
        let answer = answer.await;
        let result = match answer {
            Ok(Answer::Made(_)) => "ok",
            Ok(Answer::Conflict | Answer::Gone) => "conflict",
            Err(_) => "error",
        };
        self.metrics.count_write(resource, result);
        answer
    }

    fn own_kind(&self) -> ApiResource {
        match self.workload.spec {
            WorkloadSpec::Deployment(_) => ApiResource::erase::<Deployment>(&()),
            WorkloadSpec::StatefulSet(_) => ApiResource::erase::<StatefulSet>(&()),
        }
    }

    fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.key.namespace, kind)
    }
}

/// A merge patch of the partition, which also creates `rollingUpdate` if that is absent.
fn partition(at: u32) -> Value {
    json!({ "updateStrategy": { "rollingUpdate": { "partition": at } } })
}
