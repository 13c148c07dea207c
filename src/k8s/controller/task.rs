//! Reads the whole cluster, and then makes each change live.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::Client;
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::by_name::ByName;
use super::{Shared, nginx_config};
use crate::k8s::api::watch::{self, Message, Monitor, Watch};
use crate::k8s::leader::{Context, Leader};
use crate::k8s::objects::Change;
use crate::k8s::options::Options;
use crate::k8s::webhook::{self, Webhook};
use crate::k8s::workloads::probe::Probe;
use crate::k8s::workloads::writer::{Metrics, Writer};
use crate::telemetry::Collectors;

/// The most changes that wait, and so the most that one turn of the loop takes.
const QUEUE: usize = 256;

pub(super) struct Task {
    shared: Rc<Shared>,
    client: Client,
    options: Options,
    monitor: Monitor,
    secrets: Rc<ByName<Secret>>,
    /// `None` until one is wanted, so that most clusters are spared a watch of every ConfigMap.
    ca_bundles: Option<Rc<ByName<ConfigMap>>>,
    sender: mpsc::Sender<Message>,
    messages: mpsc::Receiver<Message>,
    /// Notified of a change that was applied directly, and did not come as a message.
    applied: Rc<Notify>,
}

impl Task {
    pub(super) fn new(
        shared: Rc<Shared>,
        client: Client,
        options: Options,
        monitor: Monitor,
    ) -> Self {
        let (sender, messages) = mpsc::channel(QUEUE);
        let applied = Rc::new(Notify::new());
        let secrets = ByName::new(shared.cluster.clone(), applied.clone());
        Self {
            shared,
            client,
            options,
            monitor,
            secrets,
            ca_bundles: None,
            sender,
            messages,
            applied,
        }
    }

    /// `workloads` is `Some` with `--workloads`.
    pub(super) async fn run(mut self, registry: Collectors, workloads: Option<(Webhook, Metrics)>) {
        // Half a cluster would give paths to the wrong Ingress, so nothing is reconciled before this.
        self.read_everything().await;
        self.follow_clock();
        self.shared.reconcile();
        self.shared.synced.send_replace(true);
        if let Some((webhook, metrics)) = workloads {
            let probe = webhook.probe();
            self.spawn_webhook(webhook);
            self.spawn_workload_writer(metrics, probe);
        }
        self.stand_for_leader(&registry);
        loop {
            // The last reconcile may have asked for another Secret or ConfigMap.
            self.secrets.wake_reader();
            self.read_ca_bundles();
            self.receive().await;
            self.shared.reconcile();
        }
    }

    async fn read_everything(&mut self) {
        self.follow(watch::all(&self.client, &self.options, Some(&self.monitor))).await;
        self.shared.cluster.borrow_mut().want_certificates();
        // Only now is it known which Secrets are wanted, and the watch must precede their reading.
        self.follow(self.secrets.watches(&self.client, &self.options)).await;
        self.poll_unwatched().await;
        if self.options.scope.ingress_nginx {
            let (shared, applied) = (self.shared.clone(), self.applied.clone());
            nginx_config::follow(&self.client, &self.options, &self.monitor, shared, applied).await;
        }
        let health = self.monitor.health::<Secret>("reading of secrets".to_owned());
        spawn_local(self.secrets.clone().read_unread(self.client.clone(), health));
        self.read_ca_bundles();
        while self.has_unread() {
            self.receive().await;
        }
    }

    /// A certificate expires with no event to say so.
    fn follow_clock(&self) {
        let (cluster, applied) = (self.shared.cluster.clone(), self.applied.clone());
        cluster.borrow_mut().set_time(Timestamp::now());
        spawn_local(async move {
            loop {
                sleep(Duration::from_secs(1)).await;
                if cluster.borrow_mut().set_time(Timestamp::now()) {
                    applied.notify_one();
                }
            }
        });
    }

    fn has_unread(&self) -> bool {
        let cluster = self.shared.cluster.borrow();
        cluster.unread_secrets().chain(cluster.unread_ca_bundles()).next().is_some()
    }

    fn read_ca_bundles(&mut self) {
        if let Some(reader) = &self.ca_bundles {
            reader.wake_reader();
        } else if self.shared.cluster.borrow().wanted_ca_bundles().next().is_some() {
            let reader = ByName::new(self.shared.cluster.clone(), self.applied.clone());
            // Whatever is read before a watch opens is read again then.
            for watch in reader.watches(&self.client, &self.options) {
                spawn_local(watch.follow(self.sender.clone(), &self.monitor));
            }
            let health = self.monitor.health::<ConfigMap>("reading of configmaps".to_owned());
            spawn_local(reader.clone().read_unread(self.client.clone(), health));
            self.ca_bundles = Some(reader);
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
        self.secrets.wake_reader();
        listed
    }

    fn spawn_webhook(&self, webhook: Webhook) {
        let (Shared { cluster, control, peers, has_enrolled, .. }, shared) =
            (&*self.shared, self.shared.clone());
        spawn_local(webhook.run(webhook::Context {
            cluster: cluster.clone(),
            control: control.clone(),
            peers: peers.clone(),
            reconcile: Box::new(move || shared.reconcile()),
            has_enrolled: has_enrolled.clone(),
        }));
    }

    fn spawn_workload_writer(&self, metrics: Metrics, probe: Probe) {
        let (Shared { cluster, control, changed, leads, .. }, shared) =
            (&*self.shared, self.shared.clone());
        let writer = Writer {
            client: self.client.clone(),
            cluster: cluster.clone(),
            control: control.clone(),
            metrics,
            probe,
            reconcile: Box::new(move || shared.reconcile()),
        };
        spawn_local(writer.run(changed.subscribe(), leads.subscribe()));
    }

    fn stand_for_leader(&self, registry: &Collectors) {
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
        drop(leader.set(Leader::spawn(context, registry)));
    }
}
