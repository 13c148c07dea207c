//! An AdmissionReview in, and its answer out. There is no I/O here.
//!
//! The chart's `webhook.yaml` says which requests come. An older cluster ignores its conditions, so
//! each is checked again.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::k8s::objects::workloads::{
    GATE, Gate, HASH_LABEL, Manifest, ORIGINAL_STRATEGY, ROLLOUT, progressing, wire,
};
use crate::k8s::translate::parse_workload_rollout;
use crate::k8s::workloads::plan::Snapshot;
use crate::k8s::workloads::{Inventory, probe};
use crate::model::{Key, Kind, Name, ObjectRef};

/// The HorizontalPodAutoscaler's controller, with credentials of its own and without.
const AUTOSCALERS: [&str; 2] = [
    "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
    "system:kube-controller-manager",
];

const STRATEGY: &str = "/spec/strategy";

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    resource: Value,
    sub_resource: String,
    namespace: String,
    name: String,
    user_info: Value,
    options: Value,
    object: Value,
    old_object: Value,
}

/// The operations of a JSON Patch.
type Patch = Vec<Value>;

/// `None` if the text is no review.
pub(super) fn answer(text: &[u8], cluster: &impl Inventory) -> Option<Value> {
    let Review { request } = serde_json::from_slice(text).ok()?;
    let mut response = json!({ "uid": request.uid, "allowed": true });
    let patch = match (request.resource["resource"].as_str()?, &*request.sub_resource) {
        ("pods", "") => request.gate_pod(cluster),
        ("deployments", "") => request.keep_old_pods(cluster),
        ("deployments", "status") => request.clear_failure(cluster),
        ("deployments", "scale") => request.hold_autoscaler(cluster),
        ("configmaps", "") => Some(vec![remove(&pointer("/metadata/labels", probe::LABEL))]),
        ("replicasets", "") if request.is_pruning_baseline(cluster) == Some(true) => {
            response["allowed"] = false.into();
            response["status"] =
                json!({ "message": "Splitway keeps the revision that a rollback needs" });
            None
        }
        _ => None,
    };
    if let Some(patch) = patch.filter(|patch| !patch.is_empty()) {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
    }
    Some(
        json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }),
    )
}

impl Request {
    fn key(&self, name: &str) -> Key {
        Key { namespace: self.namespace.as_str().into(), name: name.into() }
    }

    fn deployment<'a>(&self, name: &str, cluster: &'a impl Inventory) -> Option<Snapshot<'a>> {
        cluster.workload(&ObjectRef { kind: Kind::Deployment, key: self.key(name) })
    }

    fn gate_pod(&self, cluster: &impl Inventory) -> Option<Patch> {
        let (set, revision) = owner_and_revision(&self.object, "ReplicaSet")?;
        // The watch may not have brought the ReplicaSet yet, whose name is its Deployment's and the hash.
        let name = match cluster.deployment_of(&self.key(set)) {
            Some(name) => name?,
            None => set.strip_suffix(&*revision)?.strip_suffix('-')?,
        };
        let gate = self.deployment(name, cluster)?.gate(Some(&revision))?;
        let mut gates = vec![("readinessGates", json!({ "conditionType": GATE }))];
        gates.extend(
            (gate == Gate::Scheduling).then(|| ("schedulingGates", json!({ "name": GATE }))),
        );
        let patch = gates.into_iter().filter_map(|(list, gate)| {
            match self.object["spec"][list].as_array() {
                None => Some(add(&format!("/spec/{list}"), json!([gate]))),
                Some(present) => {
                    (!present.contains(&gate)).then(|| add(&format!("/spec/{list}/-"), gate))
                }
            }
        });
        Some(patch.collect())
    }

    /// Asks about the Deployment as this request would leave it.
    fn as_written<T>(
        &self,
        object: &Value,
        cluster: &impl Inventory,
        ask: impl FnOnce(Snapshot) -> T,
    ) -> Option<T> {
        let known = self.deployment(&self.name, cluster)?;
        let manifest = Manifest::from(wire::Deployment::deserialize(object).ok()?);
        let settings = manifest.annotations.get(ROLLOUT).map(|text| {
            let read = parse_workload_rollout(text).ok().map(Arc::new);
            read.or(known.settings.cloned()).unwrap_or_default()
        });
        let snapshot = Snapshot {
            workload: manifest.workload.as_ref()?,
            settings: settings.as_ref(),
            is_annotated: settings.is_some(),
            // Its Services are looked for only once it has the annotation.
            is_routed: known.is_routed || known.settings.is_none(),
            ..known
        };
        Some(ask(snapshot.with_lasting_rollback()))
    }

    /// Changes the strategy together with the template, so that the controller never sees one
    /// without the other.
    fn keep_old_pods(&self, cluster: &impl Inventory) -> Option<Patch> {
        let at = pointer("/metadata/annotations", ORIGINAL_STRATEGY);
        // `kubectl rollout undo` replaces all annotations with those that an old ReplicaSet has, so
        // the note changes only together with the field.
        let has_changed = self.object.pointer(STRATEGY) != self.old_object.pointer(STRATEGY);
        let note =
            self.object.pointer(&at).filter(|_| has_changed).or(self.old_object.pointer(&at));
        let (mut object, mut note) = (self.object.clone(), note.cloned());
        let annotations = object.pointer_mut("/metadata/annotations")?.as_object_mut()?;
        match note.clone() {
            Some(note) => annotations.insert(ORIGINAL_STRATEGY.to_owned(), note),
            None => annotations.remove(ORIGINAL_STRATEGY),
        };
        let mut patch = Patch::new();
        if let Some(limit) = self.as_written(&object, cluster, |snapshot| snapshot.limit())? {
            patch.push(add(STRATEGY, limit.strategy.to_json()));
            note = limit.original.map(|original| json!(original));
        }
        if note.as_ref() != self.object.pointer(&at) {
            patch.push(note.map_or_else(|| remove(&at), |note| add(&at, note)));
        }
        Some(patch)
    }

    /// The controller takes up an earlier template with the last one's failure still in the status,
    /// and whoever waits for the way back would give up on reading that.
    fn clear_failure(&self, cluster: &impl Inventory) -> Option<Patch> {
        let (status, old) = (&self.object["status"], &self.old_object["status"]);
        let conditions = status["conditions"].as_array()?;
        let at =
            conditions.iter().position(|it| it["reason"] == progressing(true, "")["reason"])?;
        let is_over = |it: Snapshot| {
            it.is_annotated && it.gate(it.wanted_revision()) != Some(Gate::Scheduling)
        };
        let is_stale = status["observedGeneration"] != old["observedGeneration"]
            && self.as_written(&self.object, cluster, is_over)?;
        let value = progressing(false, "The Deployment has changed.");
        is_stale.then(|| vec![json!({ "op": "replace", "path": format!("/status/conditions/{at}"), "value": value })])
    }

    /// An autoscaler measures only ready pods, and takes the old ones' lighter load for less traffic.
    fn hold_autoscaler(&self, cluster: &impl Inventory) -> Option<Patch> {
        let [old, new] = [&self.old_object, &self.object].map(|it| it["spec"]["replicas"].as_u64());
        let is_held = new < old
            && AUTOSCALERS.contains(&self.user_info["username"].as_str()?)
            && self.deployment(&self.name, cluster)?.hides_traffic();
        is_held.then(|| vec![add("/spec/replicas", json!(old))])
    }

    /// At zero replicas a Deployment counts as complete, and its controller prunes its history. Unlike
    /// kubectl and the garbage collector, it states no propagation policy.
    fn is_pruning_baseline(&self, cluster: &impl Inventory) -> Option<bool> {
        let (name, revision) = owner_and_revision(&self.old_object, "Deployment")?;
        let is_pruning =
            self.options["propagationPolicy"].is_null() && self.old_object["spec"]["replicas"] == 0;
        Some(is_pruning && self.deployment(name, cluster)?.depends_on(&revision))
    }
}

/// The name of the object's controller, if that is of this kind, and the object's revision.
fn owner_and_revision<'a>(object: &'a Value, kind: &str) -> Option<(&'a str, Name)> {
    let mut owners = object["metadata"]["ownerReferences"].as_array()?.iter();
    let owner = owners.find(|it| it["controller"] == true && it["kind"] == kind)?;
    Some((
        owner["name"].as_str()?,
        Name::of_object(object["metadata"]["labels"][HASH_LABEL].as_str()?),
    ))
}

fn pointer(map: &str, key: &str) -> String {
    format!("{map}/{}", key.replace('/', "~1"))
}

fn add(path: &str, value: Value) -> Value {
    json!({ "op": "add", "path": path, "value": value })
}

fn remove(path: &str) -> Value {
    json!({ "op": "remove", "path": path })
}
