//! A stand-in for the scheduler and the kubelet, so that real controllers have pods to manage.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Namespace, POD_PORT, pod_address};
use crate::support::{Backend, echo};

const NODE: &str = "stand-in";
const POLL: Duration = Duration::from_millis(100);
/// Polls for which a deleted pod must get no request before it stops.
const QUIET_POLLS: u32 = 10;
/// Polls after which the test fails, if the pod still gets requests.
const GRACE_POLLS: u32 = 100;

/// Runs each Pod of a namespace as an echoing `Backend` that signs with its image's tag.
pub struct Kubelet(JoinHandle<()>);

struct Running {
    server: Backend,
    requests: usize,
    quiet: u32,
    terminating: u32,
}

impl Kubelet {
    pub async fn start(namespace: &Namespace) -> Self {
        // A pod is listed in an EndpointSlice only if its Node exists.
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}});
        namespace.apply_json(node).await;
        Self(tokio::spawn(run(namespace.clone())))
    }

    pub(super) async fn report_running(namespace: &Namespace, pod: &str, address: Ipv4Addr) {
        let status = json!({
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        namespace.patch("Pod", &format!("{pod}/status"), json!({"status": status})).await;
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn run(namespace: Namespace) {
    let (mut running, mut seen) = (HashMap::new(), HashSet::new());
    loop {
        for pod in namespace.list("Pod").await {
            let name = pod["metadata"]["name"].as_str().unwrap();
            if pod["metadata"]["deletionTimestamp"].is_null() {
                if seen.insert(name.to_owned()) {
                    running.insert(name.to_owned(), start_pod(&namespace, name, &pod).await);
                }
            } else if running.get_mut(name).is_none_or(Running::has_drained) {
                running.remove(name);
                namespace.delete("Pod", name).await;
            }
        }
        sleep(POLL).await;
    }
}

async fn start_pod(namespace: &Namespace, name: &str, pod: &Value) -> Running {
    let binding = json!({"metadata": {"name": name}, "target": {"name": NODE}});
    namespace.api.post(&namespace.name, "Pod", &format!("{name}/binding"), &binding).await;
    let (_, tag) = pod["spec"]["containers"][0]["image"].as_str().unwrap().split_once(':').unwrap();
    let address = pod_address();
    let server = Backend::start_at((address, POD_PORT).into(), tag, echo).await;
    Kubelet::report_running(namespace, name, address).await;
    Running { server, requests: 0, quiet: 0, terminating: 0 }
}

impl Running {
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
