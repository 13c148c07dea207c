//! A stand-in for the scheduler and the kubelet, so that real controllers have pods to manage.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::{Namespace, POD_PORT, pod_address};
use crate::support::{Backend, echo};

const NODE: &str = "stand-in";
const POLL: Duration = Duration::from_millis(100);
const START_UP: Duration = Duration::from_millis(500);
/// Polls for which a deleted pod must get no request before it stops.
const QUIET_POLLS: u32 = 10;
/// Polls after which the test fails, if the pod still gets requests.
const GRACE_POLLS: u32 = 100;

/// Runs each Pod of a namespace as an echoing `Backend` that signs with its image's tag.
/// With a tag `bad*` it answers 500, and with `stuck*` it never turns ready. It minds gates.
pub struct Kubelet {
    task: JoinHandle<()>,
    probes: Probes,
}

/// By image.
type Probes = Arc<Mutex<HashMap<String, Probe>>>;

#[derive(Clone, Copy)]
enum Probe {
    /// No pod turns ready while this many are.
    UpTo(usize),
    Failing,
}

struct Running {
    name: String,
    image: String,
    server: Backend,
    started: Instant,
    start_time: String,
    /// Its containers pass their probe.
    is_ready: bool,
    /// The conditions `ContainersReady` and `Ready` as last written.
    reported: [Value; 2],
    requests: usize,
    quiet: u32,
    terminating: u32,
}

impl Kubelet {
    pub async fn start(namespace: &Namespace) -> Self {
        // A pod is listed in an EndpointSlice only if its Node exists.
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}});
        namespace.apply_json(node).await;
        let probes = Probes::default();
        Self { task: tokio::spawn(run(namespace.clone(), probes.clone())), probes }
    }

    /// No pod of an image such as `shop:v2` turns ready while `most` are. Those that are stay so.
    pub fn hold_back(&self, image: &str, most: usize) {
        self.probes.lock().unwrap().insert(image.to_owned(), Probe::UpTo(most));
    }

    /// Its pods fail their readiness probe, though they still answer.
    pub fn turn_unready(&self, image: &str) {
        self.probes.lock().unwrap().insert(image.to_owned(), Probe::Failing);
    }

    /// Undoes `hold_back` and `turn_unready`.
    pub fn let_ready(&self, image: &str) {
        self.probes.lock().unwrap().remove(image);
    }

    pub(super) async fn report_running(namespace: &Namespace, pod: &str, address: Ipv4Addr) {
        let status = status(&address.to_string(), vec![condition("Ready", true)]);
        namespace.patch("Pod", &format!("{pod}/status"), json!({"status": status})).await;
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Pods are known by uid, and each write names it, since a StatefulSet reuses names.
async fn run(namespace: Namespace, probes: Probes) {
    let mut running = HashMap::<String, Running>::new();
    loop {
        let pods = namespace.list("Pod").await;
        running.retain(|uid, _| pods.iter().any(|pod| pod["metadata"]["uid"] == **uid));
        for pod in &pods {
            let text = |field: &str| pod["metadata"][field].as_str().unwrap();
            let (name, uid) = (text("name"), text("uid"));
            if !pod["metadata"]["deletionTimestamp"].is_null() {
                if running.get_mut(uid).is_none_or(Running::has_drained) {
                    running.remove(uid);
                    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                    write(&namespace, Method::DELETE, name, &options).await;
                }
            } else if let Some(known) = running.get(uid) {
                let probe = probes.lock().unwrap().get(&known.image).copied();
                let is_ready = known.passes(probe, running.values());
                let known = running.get_mut(uid).unwrap();
                known.is_ready = is_ready;
                known.report(&namespace, pod).await;
            } else if pod["spec"]["schedulingGates"].is_null() {
                let started = Running::start(name, pod).await;
                let binding =
                    json!({"metadata": {"name": name, "uid": uid}, "target": {"name": NODE}});
                write(&namespace, Method::POST, &format!("{name}/binding"), &binding).await;
                running.insert(uid.to_owned(), started);
            }
        }
        sleep(POLL).await;
    }
}

/// Returns false if the pod has changed or gone since it was listed, or its namespace is going.
async fn write(namespace: &Namespace, method: Method, pod: &str, body: &Value) -> bool {
    match namespace.api.call(method, &namespace.name, "Pod", pod, body).await {
        Err(kube::Error::Api(status)) if [403, 404, 409, 422].contains(&status.code) => false,
        answer => answer.map(|_| true).unwrap(),
    }
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

fn condition(name: &str, holds: bool) -> Value {
    json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now()})
}

fn status(address: &str, conditions: Vec<Value>) -> Value {
    json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": conditions})
}

impl Running {
    async fn start(name: &str, pod: &Value) -> Self {
        let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
        let (_, tag) = image.split_once(':').unwrap();
        let code =
            if tag.starts_with("bad") { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
        let handler = move |request| async move {
            let mut answer = echo(request).await;
            *answer.status_mut() = code;
            answer
        };
        Self {
            name: name.to_owned(),
            image: image.to_owned(),
            server: Backend::start_at((pod_address(), POD_PORT).into(), tag, handler).await,
            started: Instant::now(),
            start_time: now(),
            is_ready: false,
            reported: Default::default(),
            requests: 0,
            quiet: 0,
            terminating: 0,
        }
    }

    fn passes<'a>(&self, probe: Option<Probe>, all: impl Iterator<Item = &'a Self>) -> bool {
        let is_up = self.started.elapsed() >= START_UP && !self.server.name.starts_with("stuck");
        let ready = all.filter(|it| it.image == self.image && it.is_ready && it.terminating == 0);
        match probe {
            None => is_up,
            Some(Probe::UpTo(most)) => self.is_ready || is_up && ready.count() < most,
            Some(Probe::Failing) => false,
        }
    }

    /// Writes the conditions if they have changed, and so leaves alone what a test has written.
    async fn report(&mut self, namespace: &Namespace, pod: &Value) {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let mut conditions = list(&pod["status"]["conditions"]);
        let is_open = |gate: &Value| {
            conditions
                .iter()
                .any(|it| it["type"] == gate["conditionType"] && it["status"] == "True")
        };
        let is_ready = self.is_ready && list(&pod["spec"]["readinessGates"]).iter().all(is_open);
        let mut own = [condition("ContainersReady", self.is_ready), condition("Ready", is_ready)];
        for (new, old) in
            own.iter_mut().zip(&self.reported).filter(|(new, old)| new["status"] == old["status"])
        {
            *new = old.clone();
        }
        if own == self.reported {
            return;
        }
        conditions.retain(|it| own.iter().all(|own| own["type"] != it["type"]));
        let mut status =
            status(&self.server.address.ip().to_string(), [conditions, own.to_vec()].concat());
        status["startTime"] = json!(self.start_time);
        let patch = json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status});
        if write(namespace, Method::PATCH, &format!("{}/status", self.name), &patch).await {
            self.reported = own;
        }
    }

    /// Stands for a preStop hook that is long enough, however slow the machine is.
    fn has_drained(&mut self) -> bool {
        let requests = self.server.requests();
        self.quiet = if requests == self.requests { self.quiet + 1 } else { 0 };
        self.requests = requests;
        self.terminating += 1;
        assert!(self.terminating < GRACE_POLLS, "a terminating pod is still sent requests");
        self.quiet >= QUIET_POLLS
    }
}
