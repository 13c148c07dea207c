//! The loop that makes the cluster's changes live.

mod lookups;
mod report;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Secret, Service};
use kube::Client;
use miette::IntoDiagnostic;
use prometheus::Registry;
use tokio::sync::watch::{Receiver, Sender};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::timeout;

use self::lookups::Lookups;
use self::report::Report;
use super::cluster::Cluster;
use super::destinations::Destinations;
use super::leader::{Context, Leader, has_tried_ports};
use super::objects::Change;
use super::peers::Peers;
use super::secrets::Secrets;
use super::steering::{Metrics, Steering};
use super::watch::{self, Message, Monitor, Watch};
use super::{Options, connect};
use crate::control::SharedControl;
use crate::model::{Address, FromFile, Name};

/// The most changes that wait, and so the most that one turn of the loop takes.
const QUEUE: usize = 256;
/// How long readiness waits for the ports of Gateways.
const PORTS_PATIENCE: Duration = Duration::from_secs(2);

/// It lives on the control thread.
#[derive(Clone)]
pub(crate) struct Controller(Rc<Shared>);

struct Shared {
    cluster: Rc<RefCell<Cluster>>,
    control: SharedControl,
    synced: Sender<bool>,
    /// The other sources have declared everything too.
    loaded: Sender<bool>,
    /// Ticks after each settling.
    changed: Sender<()>,
    external_backends: Sender<BTreeMap<Name, Vec<Address>>>,
    lookups: RefCell<Lookups>,
    leader: OnceCell<Leader>,
    leads: Sender<bool>,
    peers: Peers,
}

impl Controller {
    /// Returns without waiting for the API server.
    pub(crate) async fn start(
        options: Options,
        control: SharedControl,
        registry: &Registry,
    ) -> miette::Result<Self> {
        // The file's routes are set before the cluster first settles.
        if options.scope.workloads {
            control.borrow_mut().allow_workloads();
        }
        let client = connect::client().await?;
        let namespace = options.own_namespace(&client);
        let peers = Peers::start(client.clone(), &options, namespace, control.clone()).await?;
        let monitor = Monitor::new(control.clone(), registry).into_diagnostic()?;
        let report = Report::new(registry).into_diagnostic()?;
        let metrics = options.scope.workloads.then(|| Metrics::new(registry));
        let metrics = metrics.transpose().into_diagnostic()?;
        let cluster = Rc::new(RefCell::new(Cluster::new(options.scope.clone())));
        let destinations = Destinations::new(&options.scope.allowed_destinations);
        let shared = Rc::new(Shared {
            lookups: Lookups::new(destinations, control.clone()).into(),
            cluster: cluster.clone(),
            control,
            synced: Sender::default(),
            loaded: Sender::default(),
            changed: Sender::default(),
            external_backends: Sender::default(),
            leader: OnceCell::new(),
            leads: Sender::default(),
            peers,
        });
        spawn_local(report.run(cluster.clone(), shared.changed.subscribe()));

        let (sender, messages) = mpsc::channel(QUEUE);
        let applied = Rc::new(Notify::new());
        let secrets = Secrets::new(cluster, applied.clone());
        let task = Task {
            shared: shared.clone(),
            client,
            options,
            monitor,
            secrets,
            sender,
            messages,
            applied,
        };
        spawn_local(task.run(registry.clone(), metrics));
        Ok(Self(shared))
    }

    /// Returns once everything has been read and is live.
    pub(crate) async fn synced(&self) {
        // It fails only without a sender, and `self` holds that.
        let _ = self.0.synced.subscribe().wait_for(|synced| *synced).await;
    }

    /// For when every source has declared all that it has: from now on this replica may judge
    /// rollouts. Returns once a leader would count it, so that it serves nobody unseen.
    pub(crate) async fn enlist(&self) {
        let first_answers = self.0.lookups.borrow_mut().first_answers();
        first_answers.await;
        self.0.loaded.send_replace(true);
        self.0.peers.joined().await;
    }

    /// For when the proxy has started. Returns once it has had its chance to open the Gateways' ports.
    pub(crate) async fn ports_opened(&self) {
        let live = self.0.control.borrow().live().clone();
        let mut ports = live.ports.subscribe();
        let tried = async { while !has_tried_ports(&live) && ports.changed().await.is_ok() {} };
        let _ = timeout(PORTS_PATIENCE, tried).await;
    }

    /// For when it serves no more, so that no rollout waits for it.
    pub(crate) async fn leave(&self) {
        self.0.peers.leave().await;
    }

    /// Once synced, the file's backends have their endpoints on return. It borrows `control`.
    pub(crate) fn set_file(&self, file: &FromFile) {
        self.0.cluster.borrow_mut().set_file(file);
        if *self.0.synced.borrow() {
            self.0.settle();
        }
    }

    /// The backends of ExternalName Services, for a resolver to follow.
    pub(crate) fn external_backends(&self) -> Receiver<BTreeMap<Name, Vec<Address>>> {
        self.0.external_backends.subscribe()
    }

    /// Gives up the Lease, if this replica holds it.
    pub(crate) async fn resign(&self) {
        if let Some(leader) = self.0.leader.get() {
            leader.resign().await;
        }
    }
}

impl Shared {
    fn settle(&self) {
        let mut cluster = self.cluster.borrow_mut();
        cluster.settle(&mut self.control.borrow_mut());
        if *self.external_backends.borrow() != *cluster.external_backends() {
            self.external_backends.send_replace(cluster.external_backends().clone());
        }
        self.lookups.borrow_mut().follow(cluster.lookups());
        self.changed.send_replace(());
    }
}

struct Task {
    shared: Rc<Shared>,
    client: Client,
    options: Options,
    monitor: Monitor,
    secrets: Rc<Secrets>,
    sender: mpsc::Sender<Message>,
    messages: mpsc::Receiver<Message>,
    /// Told of a change that did not come as a message.
    applied: Rc<Notify>,
}

impl Task {
    /// `metrics` is there if workloads are on.
    async fn run(mut self, registry: Registry, metrics: Option<Metrics>) {
        // Half a cluster would give paths to the wrong Ingress, so nothing settles before this.
        self.read_everything().await;
        self.shared.settle();
        self.shared.synced.send_replace(true);
        if let Some(metrics) = metrics {
            self.steer(metrics);
        }
        self.stand_for_leader(&registry);
        loop {
            // A translation may have asked for another.
            self.secrets.look_for_unread();
            self.receive().await;
            self.shared.settle();
        }
    }

    async fn read_everything(&mut self) {
        self.follow(watch::all(&self.client, &self.options, Some(&self.monitor))).await;
        // Only now is it known which Secrets are wanted, and the watch must precede their reading.
        self.follow(self.secrets.watches(&self.client, &self.options)).await;
        self.poll_unwatched().await;
        let health = self.monitor.health::<Secret>("reading of secrets".to_owned());
        spawn_local(self.secrets.clone().read_unread(self.client.clone(), health));
        while self.shared.cluster.borrow().unread_secrets().next().is_some() {
            self.receive().await;
        }
    }

    /// Starts the watches, and returns when each has listed its objects.
    async fn follow(&mut self, watches: Vec<Box<dyn Watch>>) {
        let mut listing = watches.len();
        for watch in watches {
            spawn_local(watch.follow(self.sender.clone(), &self.monitor));
        }
        while listing > 0 {
            listing -= self.receive().await;
        }
    }

    async fn poll_unwatched(&self) {
        let unwatched = |key: &Option<_>| key.clone().filter(|key| !self.options.watches(key));
        if let Some(key) = unwatched(&self.options.publish_service) {
            let (cluster, applied) = (self.shared.cluster.clone(), self.applied.clone());
            let deliver = move |key, service: Option<Service>| {
                cluster.borrow_mut().apply(Change::Service(key, service.map(Into::into)));
                applied.notify_one();
            };
            watch::poll(self.client.clone(), key, &self.monitor, deliver).await;
        }
        if let Some(key) = unwatched(&self.options.scope.default_certificate) {
            let secrets = self.secrets.clone();
            let deliver = move |key, secret: Option<Secret>| {
                secrets.observe(&key, secret.as_ref());
            };
            watch::poll(self.client.clone(), key, &self.monitor, deliver).await;
        }
    }

    /// Waits for a change, and applies all that are waiting. Returns how many first lists ended.
    async fn receive(&mut self) -> usize {
        let mut messages = Vec::new();
        tokio::select! {
            _ = self.messages.recv_many(&mut messages, QUEUE) => {}
            () = self.applied.notified() => {}
        }
        let mut listed = 0;
        for message in messages {
            match message {
                Message::Change(change) => self.shared.cluster.borrow_mut().apply(change),
                Message::Listed => listed += 1,
            }
        }
        self.secrets.look_for_unread();
        listed
    }

    fn steer(&self, metrics: Metrics) {
        let (Shared { cluster, control, changed, leads, .. }, shared) =
            (&*self.shared, self.shared.clone());
        let steering = Steering {
            client: self.client.clone(),
            cluster: cluster.clone(),
            control: control.clone(),
            metrics,
            settle: Box::new(move || shared.settle()),
        };
        spawn_local(steering.run(changed.subscribe(), leads.subscribe()));
    }

    fn stand_for_leader(&self, registry: &Registry) {
        let Shared { cluster, control, loaded, changed, leader, leads, peers, .. } = &*self.shared;
        let context = Context {
            client: self.client.clone(),
            options: self.options.clone(),
            namespace: self.options.own_namespace(&self.client),
            cluster: cluster.clone(),
            changed: changed.subscribe(),
            control: control.clone(),
            loaded: loaded.subscribe(),
            peers: peers.clone(),
            leads: leads.clone(),
        };
        match Leader::spawn(context, registry) {
            Ok(spawned) => drop(leader.set(spawned)),
            // Serving does not depend on it.
            Err(error) => tracing::error!(%error, "cannot stand for leader"),
        }
    }
}
