//! Runs the rollouts during a term, with the cluster as their store.

mod copies;
mod event_recorder;
mod history;
mod inputs;
mod store;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::sleep;

use self::copies::Copies;
use self::event_recorder::EventRecorder;
use self::history::HistoryWriter;
use self::store::StateWriter;
use super::peers::Peers;
use super::{Context, reconciler};
use crate::control::SharedControl;
use crate::control::runner::{self, Peer, Store};
use crate::k8s::api::request::send;
use crate::k8s::cluster::Cluster;
use crate::k8s::destinations::Resolution;
use crate::k8s::objects::{SecretData, secret_data};
use crate::k8s::resolver::Destinations;
use crate::k8s::workloads::Inventory;
use crate::model::{Key, Name, Notify, ObjectRef, Target};
use crate::rollout::{Decision, PastRelease, State};

/// How long the watch is given to bring what another writer has stored.
const CATCH_UP: Duration = Duration::from_secs(1);
/// A Secret with this label agrees to be sent to webhooks and checks.
const CREDENTIALS_LABEL: &str = "splitway.io/credentials";
/// A Secret with this label says where its namespace is told of its rollouts.
const NOTIFY_LABEL: &str = "splitway.io/notify";

struct InCluster<'a> {
    client: &'a Client,
    cluster: &'a RefCell<Cluster>,
    control: &'a SharedControl,
    writer: StateWriter<'a>,
    history: HistoryWriter<'a>,
    recorder: &'a EventRecorder<'a>,
    peers: &'a Peers,
    destinations: Destinations,
}

pub(super) async fn run(context: &Context, identity: &str) {
    let Context { client, options, namespace, cluster, control, peers, loaded, .. } = context;
    // Until the file is loaded, its routes would seem to be gone, and their state to be stale.
    let _ = loaded.clone().wait_for(|loaded| *loaded).await;
    let recorder = EventRecorder::new(client.clone(), identity);
    let rollouts = async {
        loop {
            let writer =
                StateWriter::open(client.clone(), namespace, &options.name, &cluster.borrow());
            let store = InCluster {
                client,
                cluster,
                control,
                writer,
                history: HistoryWriter::new(client.clone(), namespace, &options.name),
                recorder: &recorder,
                peers,
                destinations: Destinations::new(&options.scope.allowed_destinations),
            };
            tokio::select! {
                _ = runner::run(&store, control) => {}
                () = store.writer.overtaken() => {}
                () = store.history.sweep(|rollout| store.exists(rollout)) => {}
            }
            tracing::warn!("a rollout's state has another writer: going on from what is stored");
            sleep(CATCH_UP).await;
        }
    };
    tokio::select! {
        () = rollouts => {}
        () = recorder.run() => {}
        () = reconciler::run(Copies::new(client.clone(), identity), cluster, context.changed.clone()) => {}
    }
}

impl InCluster<'_> {
    fn exists(&self, rollout: &Name) -> bool {
        self.object_of(rollout).is_some() || self.control.borrow().route(rollout).is_some()
    }

    /// The object that declares a rollout, or last did. `None`: it is a route of the file, or is gone.
    fn object_of(&self, rollout: &Name) -> Option<ObjectRef> {
        let (cluster, control) = (self.cluster.borrow(), self.control.borrow());
        let stored = || cluster.stored_rollouts().find(|it| it.rollout == *rollout)?.object.clone();
        let workload = || Some(cluster.workloads().find(|it| it.name == rollout)?.object.clone());
        control.route(rollout).and_then(|it| it.object.clone()).or_else(stored).or_else(workload)
    }
}

impl Store for InCluster<'_> {
    const IS_SHARED: bool = true;

    async fn save(&self, rollout: &Name, state: Option<&State>) -> Result<(), String> {
        self.writer.save(rollout, state).await
    }

    /// Records an Event on the rollout's Ingress, route or workload, or else on its state's ConfigMap.
    async fn announce(&self, rollout: &Name, decision: &Decision) {
        let own = self.object_of(rollout).and_then(|object| {
            let uid = self.cluster.borrow().uid_of(&object)?;
            Some((object, uid))
        });
        if let Some((object, uid)) = own.or_else(|| self.writer.object(rollout)) {
            self.recorder.record(&object, &uid, decision);
        }
    }

    async fn record(&self, rollout: &Name, runs: &[PastRelease]) -> Result<(), String> {
        self.history.record(rollout, runs).await
    }

    async fn notify_secrets(&self, namespace: &str) -> Result<Vec<(String, SecretData)>, String> {
        let labelled = ListParams::default()
            .labels(&format!("{NOTIFY_LABEL}=true"))
            .limit(Notify::MOST as u32);
        let api = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let secrets = send("list", "secrets", api.list(&labelled)).await?;
        Ok(secrets.iter().map(|it| (it.name_any(), secret_data(it).unwrap_or_default())).collect())
    }

    async fn changed_with(&self, rollout: &Name) -> Vec<String> {
        let Some(object) = self.object_of(rollout) else { return Vec::new() };
        let known = self
            .cluster
            .borrow()
            .workload(&object)
            .and_then(|it| Some((it.workload.inputs.clone(), it.baseline_since()?)));
        let Some((inputs, since)) = known else { return Vec::new() };
        inputs::changed(self.client, &object.key.namespace, &inputs, since).await
    }

    async fn peers(&self) -> Result<Vec<Peer>, String> {
        self.peers.ask().await
    }

    async fn secret(&self, rollout: &Name, name: &str) -> Result<SecretData, String> {
        let object = self.object_of(rollout).ok_or("its route is gone")?;
        let Key { namespace, name } =
            format!("{}/{}", object.key.namespace, name.trim())
                .parse()
                .map_err(|_| "write only the name of a Secret in this namespace")?;
        let api = Api::<Secret>::namespaced(self.client.clone(), &namespace);
        let secret =
            send("get", "secrets", api.get_opt(&name)).await?.ok_or("it does not exist")?;
        // Whoever may edit an Ingress must not get to read the namespace's other Secrets by that.
        if secret.labels().get(CREDENTIALS_LABEL).is_none_or(|value| value != "true") {
            return Err(format!("it lacks the label `{CREDENTIALS_LABEL}=true`"));
        }
        secret_data(&secret).map_err(|why| format!("it {why}"))
    }

    async fn addresses(
        &self,
        rollout: &Name,
        target: Target<'_>,
    ) -> Result<Vec<SocketAddr>, String> {
        let (url, object) = (target.url, self.object_of(rollout));
        // Only the calls in the operator's file, its defaults too, are exempt from the destination policy.
        if !self.exists(rollout) {
            return Err("its route is gone".to_owned());
        }
        // An ExternalName Service has no pods.
        let has_pods = |key: &Key| {
            self.cluster.borrow().service(key).is_some_and(|it| it.external_name.is_none())
        };
        let policy = &self.destinations.policy;
        let tenant = object.as_ref().filter(|_| target.credentials.loaded.is_none());
        let tenant = tenant.map(|it| &*it.key.namespace);
        match policy.resolve(tenant, &url.address, has_pods)? {
            Resolution::Pods(service, port) => {
                self.cluster.borrow().service_addresses(&service, port)
            }
            Resolution::Host(host, trust) => {
                policy.admit(&host, trust, self.destinations.find(&host).await?)
            }
        }
    }
}
