//! A namespace with Services, and an installation that serves it.

use std::ops::Deref;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, Namespace, Replica};
use crate::support::*;

pub struct Tenant {
    namespace: Namespace,
    pods: Vec<Backend>,
    /// A neighbour has none of its own.
    cluster: Option<Cluster>,
}

impl Tenant {
    /// Each Service has the port `http`, 80, and one pod that signs with the Service's name.
    pub async fn with(services: &[&str]) -> Self {
        Self::first_of(Cluster::join().await, services).await
    }

    /// See `Cluster::alone`.
    pub async fn alone_with(services: &[&str]) -> Self {
        Self::first_of(Cluster::alone().await, services).await
    }

    pub async fn neighbour_with(&self, services: &[&str]) -> Self {
        Self::of(self.cluster().another_namespace().await, services).await
    }

    async fn first_of(cluster: Cluster, services: &[&str]) -> Self {
        let tenant = Self::of(cluster.clone(), services).await;
        Self { cluster: Some(cluster), ..tenant }
    }

    async fn of(namespace: Namespace, services: &[&str]) -> Self {
        let mut pods = Vec::new();
        for name in services {
            pods.extend(namespace.service(name, 1).await);
        }
        Self { namespace, pods, cluster: None }
    }

    pub fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().unwrap()
    }

    pub fn pod(&self, service: &str) -> &Backend {
        self.pods.iter().find(|pod| pod.name == service).unwrap()
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    pub async fn apply(&self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.apply_json(object).await;
        }
    }

    /// The one replica of a new installation that watches this namespace.
    pub async fn serve(&self, flags: &[&str]) -> Replica {
        self.cluster().install(json!({})).await.start_with(flags).await
    }

    pub async fn serve_with(&self, neighbour: &Self, flags: &[&str]) -> Replica {
        let values = json!({ "watchNamespaces": [self.name, neighbour.name] });
        self.cluster().install(values).await.start_with(flags).await
    }

    /// Waits for a Warning Event on the object whose message holds `telling`.
    pub async fn warned(&self, object: &str, reason: &str, telling: &str) {
        let is_it = |event: &Value| {
            [&event["type"], &event["reason"], &event["involvedObject"]["name"]]
                == ["Warning", reason, object]
                && event["message"].as_str().unwrap().contains(telling)
        };
        let what = format!("the Event {reason} on {object}, with {telling:?}");
        until(&what, async || self.list("Event").await.iter().any(is_it)).await;
    }

    pub async fn until_weight(&self, proxy: &Proxy, ingress: &str, variant: &str, share: f64) {
        let series =
            format!("splitway_weight_ratio{{route={:?},variant={variant:?}}}", self.key(ingress));
        until(&format!("{series} to be {share}"), async || {
            proxy.metrics().await.get(&series).is_some_and(|live| (live - share).abs() < 1e-9)
        })
        .await;
    }
}

impl Deref for Tenant {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

/// Objects are dated in whole seconds. One made after this is younger than any made before.
pub async fn next_second() {
    let into_this_one = SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_millis();
    tokio::time::sleep(Duration::from_millis(1010 - u64::from(into_this_one))).await;
}
