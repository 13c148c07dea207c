//! An installation that may write workloads, a kubelet, and applications for them to run.
//!
//! A rollout mostly waits, so one test runs several applications side by side:
//!
//! ```ignore
//! let rig = Rig::start(2).await;
//! let shop = rig.deployment("shop");
//! shop.create(&shop.manifest("v1", 2, &quick(json!([50])))).await;
//! let load = shop.load(100).await;
//! shop.set_image("v2").await;
//! shop.reaches("v2", "promoted").await;
//! shop.settles_at("v2", 2).await;
//! load.finish().await;
//! ```

use std::fmt::Debug;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub use crate::kubernetes::rollouts::fleet::Fleet;
pub use crate::kubernetes::rollouts::says;
use crate::support::cluster::{Cluster, Kubelet, Load, POD_PORT, Record, ingress};

pub const ROLLOUT: &str = "splitway.io/rollout";
pub const HELD: &str = "splitway.io/held";
pub const ORIGINAL_STRATEGY: &str = "splitway.io/original-strategy";
pub const PHASE: &str = "splitway.io/rollout-phase";
pub const REASON: &str = "splitway.io/rollout-reason";

/// Longer than a Lease and a whole rollout together.
const PATIENCE: Duration = Duration::from_secs(180);
/// Each poll costs the API server something, and many applications poll at once.
pub const POLL: Duration = Duration::from_millis(200);

pub struct Rig {
    pub fleet: Fleet,
    pub kubelet: Kubelet,
    pub cluster: Cluster,
}

impl Rig {
    /// With this many replicas of Splitway.
    pub async fn start(size: usize) -> Self {
        Self::with(size, json!({"workloads": {"enabled": true}})).await
    }

    /// With these values for the chart.
    pub async fn with(size: usize, mut values: Value) -> Self {
        let cluster = Cluster::join().await;
        values["config"] = json!(Fleet::NO_DELAY);
        let fleet = Fleet::of(cluster.install(values).await, size).await;
        Self { fleet, kubelet: Kubelet::start(&cluster).await, cluster }
    }

    pub fn deployment(&self, name: &'static str) -> App<'_> {
        App { rig: self, kind: "Deployment", name }
    }

    pub fn stateful_set(&self, name: &'static str) -> App<'_> {
        App { rig: self, kind: "StatefulSet", name }
    }
}

/// A rollout whose steps pass after a second and under 100 canary requests.
pub fn quick(steps: Value) -> Value {
    json!({"steps": steps, "min_step": "1s", "advance_when_quiet": false,
        "too_bad": {"errors": "5%", "slow": "5%"}})
}

/// A workload, with a Service and an Ingress of its name. Its host is `NAME.test`, and its images
/// are `NAME:TAG`.
#[derive(Clone, Copy)]
pub struct App<'a> {
    pub rig: &'a Rig,
    pub kind: &'static str,
    pub name: &'static str,
}

#[derive(Debug)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub tag: String,
    /// Never while it is terminating.
    pub is_ready: bool,
    /// Its containers are ready, whatever its gates say. Never while it is terminating.
    pub is_up: bool,
    /// It has a scheduling gate, and so runs nothing.
    pub is_placeholder: bool,
    pub is_terminating: bool,
    pub annotations: Value,
}

impl App<'_> {
    pub fn host(&self) -> String {
        format!("{}.test", self.name)
    }

    pub fn image(&self, tag: &str) -> String {
        format!("{}:{tag}", self.name)
    }

    /// The rollout's name, as commands take it.
    pub fn rollout(&self) -> String {
        format!("{}/{}/{}", self.kind.to_lowercase(), self.rig.cluster.name, self.name)
    }

    /// The workload, with its kind's default strategy. A null `rollout` is left out.
    pub fn manifest(&self, tag: &str, replicas: usize, rollout: &Value) -> Value {
        let labels = json!({"app": self.name});
        let container = json!({"name": "app", "image": self.image(tag)});
        let mut manifest = json!({
            "apiVersion": "apps/v1",
            "kind": self.kind,
            "metadata": {"name": self.name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            },
        });
        if !rollout.is_null() {
            manifest["metadata"]["annotations"] = json!({ROLLOUT: rollout.to_string()});
        }
        manifest
    }

    /// Applies the workload and exposes it, and waits until it serves and is adopted.
    pub async fn create(&self, manifest: &Value) {
        self.rig.cluster.apply_json(manifest.clone()).await;
        let (tag, replicas) =
            (tag_of(&manifest["spec"]["template"]), &manifest["spec"]["replicas"]);
        self.expose(&tag, replicas.as_u64().unwrap() as usize).await;
        if !manifest["metadata"]["annotations"][ROLLOUT].is_null() {
            self.reaches(&tag, "promoted").await;
        }
    }

    /// Applies the Service and the Ingress, and waits until so many pods of this tag serve.
    pub async fn expose(&self, tag: &str, replicas: usize) {
        self.create_service().await;
        self.route(self.name).await;
        self.settles_at(tag, replicas).await;
        for replica in &self.rig.fleet.replicas {
            replica.routes_to(&self.host(), tag).await;
        }
    }

    pub async fn create_service(&self) {
        let ports = json!([{"name": "http", "port": 80, "targetPort": POD_PORT}]);
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": self.name},
            "spec": {"selector": {"app": self.name}, "ports": ports},
        });
        self.rig.cluster.apply_json(service).await;
    }

    /// Sends `NAME.test` to the Service, with users known by `x-user`.
    pub async fn route(&self, name: &str) {
        let sticky = [("splitway.io/sticky", "header:x-user"), ("splitway.io/salt", "s")];
        self.rig.cluster.apply(&ingress(name, &format!("{name}.test"), self.name, &sticky)).await;
    }

    /// Requests a second, over all replicas.
    pub async fn load(&self, rate: u32) -> Load {
        self.rig.fleet.load(self.host().leak(), rate).await
    }

    pub async fn object(&self) -> Value {
        self.rig.cluster.get(self.kind, self.name).await
    }

    /// A merge patch.
    pub async fn patch(&self, patch: Value) {
        self.rig.cluster.patch(self.kind, self.name, patch).await;
    }

    pub async fn set_image(&self, tag: &str) {
        let containers = json!([{"name": "app", "image": self.image(tag)}]);
        self.patch(json!({"spec": {"template": {"spec": {"containers": containers}}}})).await;
    }

    /// Null removes the annotation.
    pub async fn set_rollout(&self, rollout: &Value) {
        let text = (!rollout.is_null()).then(|| rollout.to_string());
        self.patch(json!({"metadata": {"annotations": {ROLLOUT: text}}})).await;
    }

    /// Runs `splitway rollout ORDER`, which must succeed.
    pub async fn order(&self, order: &str) {
        self.rig.fleet.command(&[order, &self.rollout()]).finish().await.success();
    }

    /// The first replica's word on the rollout, or null.
    pub async fn status(&self) -> Value {
        self.rig.fleet.status(self.name).await
    }

    /// Waits for every replica to show such a status.
    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.rig.fleet.until(self.name, &format!("{}: {what}", self.name), holds).await
    }

    /// Waits for the rollout of this tag's revision to be in a phase.
    pub async fn reaches(&self, tag: &str, phase: &str) -> Value {
        let hash = self.hash(tag).await;
        let is_it = |it: &Value| says(&it["id"], &hash) && it["phase"] == phase && it["run"] != 0;
        self.until(&format!("{tag} ({hash}) to be {phase}"), is_it).await
    }

    /// Waits for the controller to make a revision of this tag, and returns its hash.
    pub async fn hash(&self, tag: &str) -> String {
        let (kind, template, label) = match self.kind {
            "Deployment" => ("ReplicaSet", "/spec/template", "pod-template-hash"),
            _ => ("ControllerRevision", "/data/spec/template", "controller.kubernetes.io/hash"),
        };
        let look = async || {
            let revisions = self.owned(kind).await;
            let found = revisions.iter().find(|it| tag_of(it.pointer(template).unwrap()) == tag);
            found.map(|it| it["metadata"]["labels"][label].as_str().unwrap().to_owned())
        };
        self.wait(&format!("a revision of {tag}"), look, Option::is_some).await.unwrap()
    }

    /// The objects of a kind that have the application's label.
    pub async fn owned(&self, kind: &str) -> Vec<Value> {
        self.rig.cluster.select(kind, &format!("app={}", self.name)).await
    }

    /// In the order of their names.
    pub async fn pods(&self) -> Vec<Pod> {
        self.owned("Pod").await.iter().map(Pod::of).collect()
    }

    /// Waits until so many pods run and no others, all ready and of this tag.
    pub async fn settles_at(&self, tag: &str, total: usize) -> Vec<Pod> {
        let is_it = |pods: &Vec<Pod>| pods.len() == total && ready(pods, tag) == total;
        let running =
            async || Vec::from_iter(self.pods().await.into_iter().filter(|it| !it.is_placeholder));
        self.wait(&format!("{total} pods of {tag} alone"), running, is_it).await
    }

    /// Waits for an Event with this reason on the workload.
    pub async fn event(&self, reason: &str) -> Value {
        let look = async || {
            self.rig.cluster.list("Event").await.into_iter().find(|event| {
                let about = &event["involvedObject"];
                event["reason"] == reason
                    && about["name"] == self.name
                    && about["kind"] == self.kind
            })
        };
        self.wait(&format!("the Event {reason}"), look, Option::is_some).await.unwrap()
    }

    /// Looks until what it sees will do. On giving up, it shows that and the rollout's status.
    pub async fn wait<T: Debug>(
        &self,
        what: &str,
        look: impl AsyncFn() -> T,
        holds: impl Fn(&T) -> bool,
    ) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let seen = look().await;
            if holds(&seen) {
                return seen;
            }
            if Instant::now() > deadline {
                let is_away = self.rig.fleet.replicas.is_empty();
                let status = if is_away { Value::Null } else { self.status().await };
                panic!("{}: gave up waiting for {what}: {seen:?}\n{status:#}", self.name);
            }
            sleep(POLL).await;
        }
    }
}

impl Pod {
    pub fn of(pod: &Value) -> Self {
        let metadata = &pod["metadata"];
        let is_terminating = !metadata["deletionTimestamp"].is_null();
        let holds = |name: &str| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            !is_terminating && conditions.any(|it| it["type"] == name && it["status"] == "True")
        };
        Self {
            name: metadata["name"].as_str().unwrap().to_owned(),
            uid: metadata["uid"].as_str().unwrap().to_owned(),
            tag: tag_of(pod),
            is_ready: holds("Ready"),
            is_up: holds("ContainersReady"),
            is_placeholder: !pod["spec"]["schedulingGates"].is_null(),
            is_terminating,
            annotations: metadata["annotations"].clone(),
        }
    }
}

/// How many pods of this tag are ready.
pub fn ready(pods: &[Pod], tag: &str) -> usize {
    pods.iter().filter(|pod| pod.tag == tag && pod.is_ready).count()
}

/// How many would be, but for their gate.
pub fn up(pods: &[Pod], tag: &str) -> usize {
    pods.iter().filter(|pod| pod.tag == tag && pod.is_up).count()
}

/// Of a pod or a pod template.
pub fn tag_of(pod: &Value) -> String {
    let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
    image.split_once(':').unwrap().1.to_owned()
}

/// Stops a load in which the pods of a `bad*` tag failed requests, and nothing else did.
pub async fn finish_with_only_bad_failing(load: Load) -> Record {
    let record = load.stop().await;
    let stray = record.failed.iter().find(|answer| !answer.contains(r#""x-backend": "bad"#));
    assert_eq!(stray, None, "a request failed elsewhere than on a bad pod");
    assert!(!record.failed.is_empty(), "no request reached a bad pod");
    record
}
