//! A watch of the pods that owes nothing to Splitway, and misses no state that they pass through.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinHandle;

use crate::kubernetes::workloads::rig::App;

pub struct Witness {
    /// The pods that were available, after each change.
    history: Arc<Mutex<Vec<BTreeSet<String>>>>,
    replicas: usize,
    task: JoinHandle<()>,
}

impl Witness {
    pub async fn start(app: &App<'_>, replicas: usize) -> Self {
        let client = Client::try_default().await.unwrap();
        let api = Api::<Pod>::namespaced(client, &app.rig.cluster.name);
        let label = format!("app={}", app.name);
        let list = api.list(&ListParams::default().labels(&label)).await.unwrap();
        let mut available: BTreeSet<_> =
            list.iter().filter(|pod| is_available(pod)).map(Pod::name_any).collect();
        let (options, version) =
            (WatchParams::default().labels(&label), list.metadata.resource_version.unwrap());
        let events = api.watch(&options, &version).await.unwrap();

        let history = Arc::new(Mutex::new(vec![available.clone()]));
        let record = history.clone();
        let task = tokio::spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.try_next().await.unwrap() {
                let has_changed = match event {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) if is_available(&pod) => {
                        available.insert(pod.name_any())
                    }
                    WatchEvent::Added(pod)
                    | WatchEvent::Modified(pod)
                    | WatchEvent::Deleted(pod) => available.remove(&pod.name_any()),
                    WatchEvent::Bookmark(_) => false,
                    WatchEvent::Error(error) => panic!("the watch failed: {error:?}"),
                };
                record.lock().unwrap().extend(has_changed.then(|| available.clone()));
            }
        });
        Self { history, replicas, task }
    }

    pub fn most_unavailable(&self) -> usize {
        assert!(!self.task.is_finished(), "the watch has ended");
        self.replicas - self.history.lock().unwrap().iter().map(BTreeSet::len).min().unwrap()
    }

    pub fn history(&self) -> String {
        format!("{:?}", self.history.lock().unwrap())
    }

    /// Forgets all but the present.
    pub fn reset(&self) {
        let mut history = self.history.lock().unwrap();
        let past = history.len() - 1;
        history.drain(..past);
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn is_available(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}
