//! Deployments, whose ReplicaSets the real controller sizes too.

mod absence;
mod changes;
mod leader;
mod pods;
mod releases;
mod removal;
mod scaling;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rig::{App, ORIGINAL_STRATEGY, PHASE, ROLLOUT, quick, ready, tag_of, up};
use crate::support::cluster::program;
use crate::support::{Output, get};

/// Requests a second for each application: a step of 50% passes in about three seconds.
const RATE: u32 = 60;

/// A rollout that stays at this weight until the test edits it.
fn lingering(weight: u32) -> Value {
    quick(json!([{"weight": weight, "min_step": "1h"}]))
}

fn halves() -> Value {
    quick(json!([50]))
}

impl App<'_> {
    /// Creates it at `v1`.
    async fn start(&self, replicas: usize, rollout: &Value) {
        self.create(&self.manifest("v1", replicas, rollout)).await;
    }

    /// Waits for every replica to give this tag's revision a weight.
    async fn gets(&self, tag: &str, weight: f64) -> Value {
        let hash = self.hash(tag).await;
        let is_it = |it: &Value| it["canary"] == hash && it["weight"] == weight && it["run"] != 0;
        self.until(&format!("{tag} to get {weight}%"), is_it).await
    }

    /// Sends out `v2`, and brings its rollout to a phase. The steps must let it stay there.
    async fn enters(&self, phase: &str) -> Value {
        if phase == "pending" {
            self.rig.kubelet.hold_back(&self.image("v2"), 0);
        }
        self.set_image("v2").await;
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

    /// Waits until these tags, and no others, have ReplicaSets of these sizes, all up.
    async fn has_sizes(&self, sizes: &[(&str, usize)]) {
        let wanted: BTreeMap<_, _> =
            sizes.iter().map(|&(tag, size)| (tag.to_owned(), (size, size))).collect();
        let look = async || {
            let (mut seen, pods) = (BTreeMap::<_, (usize, usize)>::new(), self.pods().await);
            for set in self.owned("ReplicaSet").await {
                let tag = tag_of(&set["spec"]["template"]);
                if let size @ 1.. = set["spec"]["replicas"].as_u64().unwrap() as usize {
                    let up = up(&pods, &tag);
                    seen.insert(tag, (size, up));
                }
            }
            seen
        };
        self.wait(&format!("the sizes {sizes:?}"), look, |seen| *seen == wanted).await;
    }

    /// The pods of this tag are there, and none is ready.
    async fn assert_held(&self, tag: &str) {
        let pods = self.pods().await;
        assert!(
            pods.iter().any(|it| it.tag == tag) && ready(&pods, tag) == 0,
            "it is not held: {pods:?}"
        );
    }

    /// Waits until it runs this tag alone, and nothing of a rollout is left to hold it.
    async fn is_let_go(&self, tag: &str, replicas: usize) {
        let is_free = |it: &Value| {
            let annotations = &it["metadata"]["annotations"];
            annotations[ORIGINAL_STRATEGY].is_null()
                && it["status"]["replicas"] == it["status"]["updatedReplicas"]
                && (annotations[PHASE].is_null() || !annotations[ROLLOUT].is_null())
        };
        self.settles_at(tag, replicas).await;
        self.wait("an ordinary Deployment", async || self.object().await, is_free).await;
    }

    /// Runs kubectl in the application's namespace.
    async fn kubectl(&self, words: &[&str]) -> Output {
        let name = format!("deployment/{}", self.name);
        program("kubectl", &[words, &[&name, "--namespace", &self.rig.cluster.name]].concat()).await
    }

    async fn scale(&self, replicas: usize) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.rig.cluster.patch("Deployment", &format!("{}/scale", self.name), patch).await;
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
