//! Makes the writes that workloads call for: all of them on the leader, and the urgent ones elsewhere.
//!
//! A workload's own controller races these writes, so each change is synced as soon as it is live.

mod metrics;
mod ownership;
mod pacer;
mod patcher;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::from_fn;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use kube::Client;
use rand::seq::SliceRandom;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, MissedTickBehavior, interval};

pub(crate) use self::metrics::Metrics;
use self::pacer::{Batch, Pacer};
use self::patcher::Patcher;
use super::Inventory;
use super::plan::{Action, Snapshot};
use super::probe::Probe;
use crate::control::SharedControl;
use crate::k8s::api::queue::WorkQueue;
use crate::model::ObjectRef;

const COSTS_IN_A_BATCH: usize = 8;
/// How long a batch waits when too many others are under way.
const CROWDED: Duration = Duration::from_millis(50);

pub(crate) struct Writer<C> {
    pub(crate) client: Client,
    pub(crate) cluster: Rc<RefCell<C>>,
    pub(crate) control: SharedControl,
    pub(crate) metrics: Metrics,
    pub(crate) probe: Probe,
    /// Makes a change to `cluster` live.
    pub(crate) reconcile: Box<dyn Fn()>,
}

/// Deletion-cost patches are paced apart, so that they never delay a rollout's writes.
#[derive(Clone, Copy, PartialEq)]
enum WriteKind {
    Rollout,
    Costs,
}

/// Syncs workloads for as long as this replica keeps its role, as leader or as follower.
struct Syncer<'a, C> {
    writer: &'a Writer<C>,
    leads: bool,
    pacers: BTreeMap<ObjectRef, [Pacer; 2]>,
    under_way: FuturesUnordered<LocalBoxFuture<'a, (ObjectRef, WriteKind, Batch)>>,
    queue: WorkQueue<ObjectRef>,
}

impl<C: Inventory> Writer<C> {
    /// `cluster` must be fully read. `changed` ticks after each reconcile.
    pub(crate) async fn run(self, mut changed: Receiver<()>, mut leads: Receiver<bool>) {
        loop {
            let ((pacers, under_way), queue) = (Default::default(), WorkQueue::new());
            let is_leader = *leads.borrow_and_update();
            let mut syncer = Syncer { writer: &self, leads: is_leader, pacers, under_way, queue };
            // A change of role drops the writes that are under way.
            tokio::select! {
                biased;
                Ok(()) = leads.changed() => {}
                () = syncer.run(&mut changed) => {}
            }
        }
    }
}

impl<C: Inventory> Syncer<'_, C> {
    async fn run(&mut self, changed: &mut Receiver<()>) {
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Ok(()) = changed.changed() => {
                    self.queue.extend(self.writer.cluster.borrow_mut().take_touched());
                }
                _ = seconds.tick() => self.begin_second(),
                () = self.queue.until_due() => {}
                Some((object, kind, batch)) = self.under_way.next() => {
                    self.pacers.entry(object.clone()).or_default()[kind as usize].end(batch);
                    self.queue.add(object);
                }
            }
            let now = Instant::now();
            for object in BTreeSet::from_iter(from_fn(|| self.queue.get(now))) {
                self.sync(&object);
                self.queue.done(&object);
            }
        }
    }

    /// Queues every workload, since a pod becomes available by time alone.
    fn begin_second(&mut self) {
        let Writer { cluster, metrics, reconcile, .. } = self.writer;
        if cluster.borrow_mut().count_second() {
            reconcile();
        }
        self.pacers.values_mut().flatten().for_each(Pacer::begin_second);
        metrics.sample();
        self.queue.extend(self.pacers.keys().cloned().chain(metrics.objects()));
        self.queue.extend(cluster.borrow().workloads().map(|snapshot| snapshot.object.clone()));
    }

    fn sync(&mut self, object: &ObjectRef) {
        let Writer { cluster, control, metrics, reconcile, .. } = self.writer;
        let now = jiff::Timestamp::now().as_second();
        {
            let cluster = cluster.borrow();
            let snapshot = cluster.workload(object);
            metrics.observe(object, snapshot.as_ref(), &control.borrow(), now);
            let actions = snapshot.iter().flat_map(|snapshot| match self.leads {
                true => snapshot.actions(now),
                false => snapshot.urgent_actions(now),
            });
            let (mut costs, others): (Vec<_>, _) =
                actions.partition(|action| matches!(action, Action::Cost { .. }));
            // Shuffled, so that a pod whose patch always fails cannot always come first.
            costs.shuffle(&mut rand::rng());
            for (kind, actions) in [(WriteKind::Rollout, others), (WriteKind::Costs, costs)] {
                match &snapshot {
                    Some(snapshot) if !actions.is_empty() => self.start(snapshot, kind, actions),
                    _ => self.pacers.entry(object.clone()).or_default()[kind as usize].rest(),
                }
            }
        }
        let pacers = || self.pacers.get(object).into_iter().flatten();
        let failure = pacers().find_map(Pacer::lasting_failure);
        if cluster.borrow_mut().set_write_failure(object, failure) {
            reconcile();
        }
        if pacers().all(Pacer::is_idle) {
            self.pacers.remove(object);
        }
    }

    fn start(&mut self, snapshot: &Snapshot, kind: WriteKind, mut actions: Vec<Action>) {
        let (object, version) = (snapshot.object.clone(), &snapshot.workload.resource_version);
        let pacer = &mut self.pacers.entry(object.clone()).or_default()[kind as usize];
        if pacer.is_busy() {
            return;
        }
        // Writes that can wait, or have been failing, leave room for urgent ones.
        let most_at_once = match (kind, &actions[..]) {
            (WriteKind::Costs, _) => 4,
            (_, [Action::Publish(_)]) => 8,
            _ if pacer.is_failing() => 16,
            _ => 32,
        };
        let crowded = (self.under_way.len() >= most_at_once).then(|| Instant::now() + CROWDED);
        if let Some(until) = pacer.closed_until(&actions, version).or(crowded) {
            return self.queue.add_at(object, until);
        }
        if kind == WriteKind::Costs {
            actions.truncate(COSTS_IN_A_BATCH);
        }
        let Writer { client, metrics, probe, .. } = self.writer;
        let patcher = Patcher::new(client, metrics, probe, snapshot);
        pacer.begin();
        self.under_way.push(Box::pin(async move { (object, kind, patcher.apply(actions).await) }));
    }
}
