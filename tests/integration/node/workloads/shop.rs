//! One release of the chart that `tests/node/shop` writes.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::kubernetes::workloads::rig::{Pod, ready};
use crate::node::rig::{Endpoint, Installation, Node, until};
use crate::support::cluster::{Load, program};
use crate::support::{Dir, Output, Protocol, get, run, splitway};

/// Returns the chart's path.
pub async fn write_chart(dir: &Dir) -> String {
    program("tests/node/shop", &[&dir.root().to_string_lossy()]).await.success();
    dir.path("shop").display().to_string()
}

#[derive(Clone, Copy)]
pub struct Shop<'a> {
    pub node: &'a Node,
    pub splitway: &'a Installation,
    pub chart: &'a str,
    /// The team's kubeconfig.
    pub team: &'a Path,
    /// What [`Self::apply`] makes of the chart's Deployment.
    pub kind: &'static str,
    /// Of the release, and of each of its objects.
    pub name: &'static str,
}

/// Clients that connect to a cluster IP for each call, so that kube-proxy draws a pod for each.
pub struct Callers {
    answers: Arc<Mutex<BTreeSet<String>>>,
    _task: JoinSet<()>,
}

impl Callers {
    /// Who has answered since the last time, with `nobody` for a call that failed.
    pub fn take(&self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *self.answers.lock().unwrap()))
    }
}

impl Shop<'_> {
    fn host(&self) -> String {
        format!("{}.test", self.name)
    }

    /// Runs one of Helm's commands on the release and its chart.
    pub async fn helm(&self, helm: &str, words: &[&str], tag: &str, values: &Value) -> Output {
        let hosts = json!([{"host": self.host(), "paths": [{"path": "/", "pathType": "Prefix"}]}]);
        let mut values = values.clone();
        if values["ingress"].is_null() {
            values["ingress"] = json!({"enabled": true, "className": "splitway", "hosts": hosts});
        }
        values["image"] = json!({"repository": "shop", "tag": tag});
        values["fullnameOverride"] = json!(self.name);
        let dir = Dir::new();
        let file = format!("--values={}", dir.write("values.json", &values.to_string()).display());
        program(
            helm,
            &[words, &[self.name, self.chart, &file, "--namespace", &self.node.name]].concat(),
        )
        .await
    }

    /// As a GitOps tool does.
    pub async fn apply(&self, tag: &str, values: &Value) -> Output {
        self.with_manifest("apply", tag, values).await
    }

    /// It fails if the cluster has drifted from the manifest.
    pub async fn diff(&self, tag: &str, values: &Value) -> Output {
        self.with_manifest("diff", tag, values).await
    }

    async fn with_manifest(&self, verb: &str, tag: &str, values: &Value) -> Output {
        let (dir, text) =
            (Dir::new(), self.helm("helm", &["template", "--skip-tests"], tag, values).await);
        let text = text.success().replace("kind: Deployment", &format!("kind: {}", self.kind));
        let file = format!("--filename={}", dir.write("all.yaml", &text).display());
        program("kubectl", &[verb, "--server-side", &file, "--namespace", &self.node.name]).await
    }

    /// Runs kubectl on the workload.
    pub async fn kubectl(&self, words: &[&str]) -> Output {
        program(
            "kubectl",
            &[words, &[self.kind, self.name, "--namespace", &self.node.name]].concat(),
        )
        .await
    }

    pub async fn object(&self) -> Value {
        self.node.get(self.kind, self.name).await
    }

    /// Runs `splitway rollout` as the workload's team, which has only the role `edit` in its namespace.
    pub async fn rollout(&self, words: &[&str]) -> Output {
        let name = format!("{}/{}", self.kind.to_lowercase(), self.name);
        let mut command = splitway(&["rollout"]);
        run(command.args(words).args([&name, "--kubernetes"]).env("KUBECONFIG", self.team)).await
    }

    pub async fn order(&self, verb: &str) {
        self.rollout(&[verb]).await.success();
    }

    /// Waits for a release that is judged to have this phase and weight.
    pub async fn reaches(&self, phase: &str, weight: f64) {
        until(&format!("{} to be {phase} at {weight}%", self.name), async || {
            let status: Value =
                self.rollout(&["status", "--json"]).await.success().parse().unwrap();
            status["phase"] == phase
                && status["weight"] == weight
                && status["baseline"] != status["canary"]
        })
        .await;
    }

    pub async fn has_pods(&self, what: &str, holds: impl Fn(&[Pod]) -> bool) -> Vec<Pod> {
        let mut pods = Vec::new();
        until(&format!("{} to have {what}", self.name), async || {
            let all =
                self.node.select("Pod", &format!("app.kubernetes.io/instance={}", self.name)).await;
            pods = all.iter().map(Pod::of).collect();
            holds(&pods)
        })
        .await;
        pods
    }

    /// Waits until so many pods of this tag run and no others, and the proxy leads to them. Returns their uids.
    pub async fn serves(&self, tag: &str, replicas: usize) -> Vec<String> {
        let running = |pods: &[Pod]| pods.iter().filter(|pod| !pod.is_placeholder).count();
        let pods = self
            .has_pods(&format!("{replicas} pods of {tag}"), |it| {
                [ready(it, tag), running(it)] == [replicas; 2]
            })
            .await;
        self.splitway.http().leads_to(&self.host(), tag).await;
        pods.into_iter().filter(|pod| pod.is_ready).map(|pod| pod.uid).collect()
    }

    /// POSTs through the proxy, which no rescue can hide the failure of.
    pub async fn load(&self) -> Load {
        Load::at(&[self.splitway.http().address], Protocol::Http1, self.host().leak(), 40).await
    }

    /// Returns once a call has been answered.
    pub async fn call_cluster_ip(&self) -> Callers {
        let service = self.node.get("Service", self.name).await;
        let ip: IpAddr = service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap();
        let call = async move || {
            let answer = async {
                let mut client =
                    Endpoint::plain(SocketAddr::new(ip, 80)).connect(Protocol::Http1).await.ok()?;
                Some(
                    client.open(get("/")).await.ok()?.headers()["x-backend"]
                        .to_str()
                        .ok()?
                        .to_owned(),
                )
            };
            timeout(Duration::from_secs(5), answer).await.ok().flatten()
        };
        until("the cluster IP to answer", async || call().await.is_some()).await;
        let (answers, mut task) = (Arc::<Mutex<BTreeSet<String>>>::default(), JoinSet::new());
        let record = answers.clone();
        task.spawn(async move {
            loop {
                let answer = call().await.unwrap_or("nobody".to_owned());
                record.lock().unwrap().insert(answer);
                sleep(Duration::from_millis(50)).await;
            }
        });
        Callers { answers, _task: task }
    }
}
