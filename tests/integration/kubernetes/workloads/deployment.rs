//! Deployments, whose ReplicaSets the real controller sizes too.

mod absence;
mod changes;
mod leader;
mod pods;
mod releases;
mod removal;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rig::{App, HELD, PHASE, ROLLOUT, quick, ready, tag_of};
use crate::support::get;

/// Requests a second for each application: a step of 50% passes in about three seconds.
const RATE: u32 = 60;

/// A rollout that stays at this weight until the test edits it.
fn lingering(weight: u32) -> Value {
    quick(json!([{"weight": weight, "min_step": "1h"}]))
}

fn halves() -> Value {
    quick(json!([50]))
}

fn is_marked(set: &Value) -> bool {
    set["spec"]["template"]["metadata"]["annotations"]["splitway.io/canary"] == "true"
}

impl App<'_> {
    /// Creates it at `v1`, with the strategy that the docs recommend.
    async fn start(&self, replicas: usize, rollout: &Value) {
        self.create(&self.careful("v1", replicas, rollout)).await;
    }

    fn careful(&self, tag: &str, replicas: usize, rollout: &Value) -> Value {
        let mut manifest = self.manifest(tag, replicas, rollout);
        manifest["spec"]["strategy"] =
            json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}});
        manifest
    }

    /// Waits for every replica to give this tag's revision a weight.
    async fn gets(&self, tag: &str, weight: f64) -> Value {
        let hash = self.hash(tag).await;
        let is_it = |it: &Value| it["canary"] == hash && it["weight"] == weight && it["run"] != 0;
        self.until(&format!("{tag} to get {weight}%"), is_it).await
    }

    /// Sets the image. Where the controller's first batch is the whole release, Splitway must act
    /// before that is ready, so those pods start slowly enough however busy the machine is.
    async fn send_out(&self, tag: &str) {
        let (spec, image) = (self.object().await["spec"].take(), self.image(tag));
        if spec["replicas"] != 1 && spec["strategy"]["rollingUpdate"]["maxSurge"] != "100%" {
            return self.set_image(tag).await;
        }
        self.rig.kubelet.hold_back(&image, 0);
        self.set_image(tag).await;
        let is_safe = |set: &Value| {
            let is_partial = set["spec"]["replicas"].as_u64() < spec["replicas"].as_u64();
            tag_of(&set["spec"]["template"]) == tag && (is_marked(set) || is_partial)
        };
        let sets = async || self.owned("ReplicaSet").await;
        self.wait("the canary to be set apart", sets, |sets| sets.iter().any(is_safe)).await;
        self.rig.kubelet.let_ready(&image);
    }

    /// Sends out `v2`, and brings its rollout to a phase. The steps must let it stay there.
    async fn enters(&self, phase: &str) -> Value {
        if phase == "pending" {
            self.rig.kubelet.hold_back(&self.image("v2"), 0);
        }
        self.send_out("v2").await;
        if let "progressing" | "paused" | "rolled_back" = phase {
            self.gets("v2", 50.0).await;
        }
        match phase {
            "paused" => self.order("pause").await,
            "rolled_back" => self.order("abort").await,
            _ => {}
        }
        self.reaches("v2", phase).await
    }

    /// Waits until these tags, and no others, have ReplicaSets of these sizes, all ready.
    async fn has_sizes(&self, sizes: &[(&str, usize)]) {
        let wanted: BTreeMap<_, _> =
            sizes.iter().map(|&(tag, size)| (tag.to_owned(), (size, size))).collect();
        let look = async || {
            let (mut seen, pods) = (BTreeMap::<_, (usize, usize)>::new(), self.pods().await);
            for set in self.owned("ReplicaSet").await {
                let tag = tag_of(&set["spec"]["template"]);
                if let size @ 1.. = set["spec"]["replicas"].as_u64().unwrap() as usize {
                    let (total, ready) = (seen.get(&tag).map_or(0, |it| it.0), ready(&pods, &tag));
                    seen.insert(tag, (total + size, ready));
                }
            }
            seen
        };
        self.wait(&format!("the sizes {sizes:?}"), look, |seen| *seen == wanted).await;
    }

    async fn assert_held(&self) {
        let object = self.object().await;
        let is_held = object["metadata"]["annotations"][HELD] == "true";
        assert!(is_held && object["spec"]["paused"] == true, "it is not held: {object:#}");
    }

    /// Waits until it runs this tag alone, and nothing of a rollout is left to hold it.
    async fn is_let_go(&self, tag: &str, replicas: usize) {
        let is_free = |it: &Value| {
            let annotations = &it["metadata"]["annotations"];
            it["spec"]["paused"] != true
                && annotations[HELD].is_null()
                && (annotations[PHASE].is_null() || !annotations[ROLLOUT].is_null())
        };
        self.wait("an ordinary Deployment", async || self.object().await, is_free).await;
        self.settles_at(tag, replicas).await;
        for set in self.owned("ReplicaSet").await {
            assert!(set["spec"]["replicas"] == 0 || !is_marked(&set), "a mark is left: {set:#}");
        }
    }

    /// Waits for the end of a good release.
    async fn is_promoted(&self, tag: &str, replicas: usize) -> Value {
        let status = self.reaches(tag, "promoted").await;
        assert_ne!(status["baseline"], status["canary"], "it was not judged: {status:#}");
        self.is_let_go(tag, replicas).await;
        status
    }

    /// The tags that the same users reach on a host, through the first replica.
    async fn sample(&self, host: &str, users: usize) -> Vec<String> {
        let call = |user: usize| get("/").host(host).header("x-user", &user.to_string());
        self.rig.fleet.replicas[0].client().await.sample(users, call).await
    }

    /// Of the pods that are not terminating.
    async fn uids(&self) -> Vec<String> {
        self.pods().await.into_iter().filter(|pod| !pod.is_terminating).map(|pod| pod.uid).collect()
    }
}

/// Runs futures of different types at once, on the heap.
macro_rules! side_by_side {
    ($($story:expr),+ $(,)?) => { tokio::join!($(Box::pin($story)),+) };
}
use side_by_side;
