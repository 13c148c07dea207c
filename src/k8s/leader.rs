//! The writing that one replica does for all. Every replica serves, whichever leads.

mod election;
mod events;
mod experiments;
mod gateway;
mod ingress_status;
mod lease;
pub(crate) mod peers;
mod reconciler;
mod rollouts;
mod state;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use kube::Client;
use kube::api::ObjectMeta;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use self::events::Events;
pub(super) use self::gateway::status::has_tried_ports;
use self::ingress_status::Status;
use self::lease::Candidate;
pub(super) use self::lease::identity;
pub(crate) use self::lease::pod_name;
use self::peers::Peers;
use self::state::{Owners, Settings, ShardWriter};
use crate::control::SharedControl;
use crate::k8s::cluster::Cluster;
use crate::k8s::options::Options;
use crate::telemetry::Collectors;

const LONGEST_RESIGNATION: Duration = Duration::from_millis(1900);

pub(crate) struct Leader {
    candidate: Rc<Candidate>,
    task: Cell<Option<JoinHandle<()>>>,
}

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) options: Options,
    /// Splitway's own namespace.
    pub(crate) namespace: String,
    /// The cluster must be fully read, since the leader deletes the stored state of what it lacks.
    pub(crate) cluster: Rc<RefCell<Cluster>>,
    pub(crate) changed: watch::Receiver<()>,
    pub(crate) control: SharedControl,
    /// True once `control` also holds what the other sources declare.
    pub(crate) loaded: watch::Receiver<bool>,
    pub(crate) peers: Peers,
    /// True during this replica's terms.
    pub(crate) leads: watch::Sender<bool>,
}

impl Leader {
    /// Stands for election.
    pub(crate) fn spawn(context: Context, registry: &Collectors) -> Self {
        let leads = context.leads.subscribe();
        registry.add_collector(move |out| {
            let value = u8::from(*leads.borrow());
            out.gauge("splitway_kubernetes_leader", "1 while this replica leads.").add([], value);
        });
        let candidate =
            Candidate::new(context.client.clone(), &context.namespace, &context.options);
        let candidate = Rc::new(candidate);

        let own = candidate.clone();
        let task = spawn_local(async move {
            let Context { client, options, namespace, cluster, changed, control, .. } = &context;
            // Each term starts afresh, since another leader may have written in between.
            let lead = async || {
                let _leadership = Leadership::take(&context.leads, own.identity());
                let events = Events::new(client.clone(), own.identity());
                let status = Status::new(client.clone(), options);
                let name = &options.name;
                let settings =
                    ShardWriter::<Settings>::new(client.clone(), namespace, name, control);
                let owners = ShardWriter::<Owners>::new(client.clone(), namespace, name, control);
                tokio::join!(
                    reconciler::run(events, cluster, changed.clone()),
                    reconciler::run(status, cluster, changed.clone()),
                    reconciler::run(settings, cluster, changed.clone()),
                    reconciler::run(owners, cluster, changed.clone()),
                    rollouts::run(&context, own.identity()),
                    experiments::run(&context, own.identity()),
                    gateway::services::run(&context),
                    gateway::status::run(&context),
                );
            };
            let (grant, term) = watch::channel(None);
            tokio::join!(own.campaign(grant), election::during_terms(term, lead));
        });
        Self { candidate, task: Cell::new(Some(task)) }
    }

    /// Stops for good, and frees the Lease so that another replica need not wait for it to expire.
    pub(crate) async fn resign(&self) {
        let Some(task) = self.task.take() else { return };
        task.abort();
        // The reconcilers must have ended before a successor's can begin.
        let _ = task.await;
        let released = timeout(LONGEST_RESIGNATION, self.candidate.release()).await;
        if let Err(error) = released.unwrap_or_else(|_| Err("no answer in time".to_owned())) {
            tracing::warn!(error, "cannot release the Lease");
        }
    }
}

/// Shows that this replica leads, until it is dropped.
struct Leadership<'a>(&'a watch::Sender<bool>);

impl<'a> Leadership<'a> {
    fn take(leads: &'a watch::Sender<bool>, identity: &str) -> Self {
        leads.send_replace(true);
        tracing::info!(identity, "became the leader");
        Self(leads)
    }
}

impl Drop for Leadership<'_> {
    fn drop(&mut self) {
        self.0.send_replace(false);
        tracing::info!("no longer the leader");
    }
}

/// Names an object and marks it as Splitway's, leaving whatever else it carries.
pub(super) fn mark_as_ours(metadata: &mut ObjectMeta, name: &str) {
    metadata.name = Some(name.to_owned());
    let labels = metadata.labels.get_or_insert_default();
    labels.insert("app.kubernetes.io/managed-by".to_owned(), "splitway".to_owned());
}
