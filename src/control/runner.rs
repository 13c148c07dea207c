//! Runs the machines of all rollouts. One replica does this at a time.
//!
//! A machine moves in memory, and traffic follows only what has been stored. Since a step counts
//! only once every replica has applied it, a store that fails holds the rollout by itself. Only a
//! rollback is applied at once.

mod active;
mod calls;
mod groups;
mod history;
mod notify;
mod orders;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use self::active::{ActiveRollout, Write};
use self::notify::News;
use super::{SharedControl, unix_time};
use crate::model::{Name, Subject, Target};
use crate::rollout::joint::{self, Member};
use crate::rollout::{Call, Decision, Order, PastRelease, Reports, State, Status, Verdict};
use crate::upstream::health;

/// The timeout of a probe, which lets it end before the next tick.
const PROBE: Duration = Duration::from_millis(900);

/// After this many ticks, a write that has not ended is a problem.
const HUNG_AFTER: u32 = 10;

type SecretFields = BTreeMap<String, Vec<u8>>;

/// What differs between one process with a directory, and replicas in a cluster.
pub(crate) trait Store {
    /// Other replicas read the store, so a state reaches `control` through the store's own watch.
    const IS_SHARED: bool;

    /// Writes atomically, or with `None` deletes. A state that is unreadable is never overwritten.
    async fn save(&self, rollout: &Name, state: Option<&State>) -> Result<(), String>;

    /// Called once the state with this decision is saved.
    async fn announce(&self, rollout: &Name, decision: &Decision);

    /// The reports of every other serving replica. Ticks wait for this, so it must take under 1 s.
    async fn peers(&self) -> Result<Vec<Peer>, String>;

    /// Resolves the URL of a webhook or a check, if this rollout may call it.
    async fn addresses(
        &self,
        rollout: &Name,
        target: Target<'_>,
    ) -> Result<Vec<SocketAddr>, String>;

    /// Adds these runs to the rollout's history, by [`History::update`](crate::rollout::History::update).
    async fn record(&self, rollout: &Name, runs: &[PastRelease]) -> Result<(), String>;

    /// The name and fields of each Secret by which a namespace asks to be told of its rollouts.
    async fn notify_secrets(
        &self,
        _namespace: &str,
    ) -> Result<Vec<(String, SecretFields)>, String> {
        Ok(Vec::new())
    }

    /// The ConfigMaps and Secrets of a workload that were written after its old pods had started.
    async fn changed_with(&self, _rollout: &Name) -> Vec<String> {
        Vec::new()
    }

    /// The fields of a Secret in the namespace of this rollout's object.
    async fn secret(&self, _rollout: &Name, _name: &str) -> Result<SecretFields, String> {
        Err("there is no cluster".to_owned())
    }
}

pub(crate) struct Peer {
    pub(crate) name: String,
    /// The replica's report on each rollout, or `None` if it cannot be reached.
    pub(crate) reports: Option<Reports>,
    /// It answers, though its Lease has expired: it has lost the API server.
    pub(crate) is_cut_off: bool,
}

impl Peer {
    fn serving(name: String, reports: Option<Reports>) -> Self {
        Self { name, reports, is_cut_off: false }
    }
}

/// The result of one of the runner's futures.
enum Done {
    Polled(Vec<Peer>),
    Saved(Name, Box<Write>, Result<(), String>),
    Called(Name, u64, Verdict),
    Probed(Name, bool),
    /// With the reason to refuse the order, if there is one.
    UndoChecked(Name, Order, Option<String>),
    /// With the run that was asked about.
    Inspected(Name, u32, Vec<String>),
    Announced,
}

struct Runner<'a, S> {
    store: &'a S,
    control: &'a SharedControl,
    rollouts: BTreeMap<Name, ActiveRollout>,
    under_way: FuturesUnordered<LocalBoxFuture<'a, Done>>,
    is_polling: bool,
    news: mpsc::Sender<News>,
    runs: mpsc::UnboundedSender<(Name, PastRelease)>,
}

/// Never returns, and leaves nothing running when dropped. Set all routes and states first.
pub(crate) async fn run(store: &impl Store, control: &SharedControl) {
    let (rollouts, under_way) = Default::default();
    let ((news, untold), (runs, unrecorded)) =
        (mpsc::channel(notify::MOST_WAITING), mpsc::unbounded_channel());
    let mut runner = Runner { store, control, rollouts, under_way, is_polling: false, news, runs };
    let mut changes = control.borrow().rollout_changes();
    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    runner.read_registry();
    let judge = async {
        loop {
            tokio::select! {
                _ = seconds.tick() => runner.poll(),
                Ok(()) = changes.changed() => runner.read_registry(),
                Some(done) = runner.under_way.next() => runner.finish(done),
            }
            runner.dispatch();
        }
    };
    tokio::select! {
        () = judge => {}
        () = notify::run(store, control, untold) => {}
        () = history::run(store, control, unrecorded) => {}
    }
}

impl<'a, S: Store> Runner<'a, S> {
    /// Takes in declarations, other replicas' rollbacks and orders.
    fn read_registry(&mut self) {
        let (mut before, now) = (std::mem::take(&mut self.rollouts), unix_time());
        let mut inputs = self.control.borrow().runner_inputs();
        groups::share_steps(&mut inputs);
        for input in inputs {
            let name = input.name.clone();
            if let Some(active) = ActiveRollout::follow(before.remove(&name), input, now) {
                self.rollouts.insert(name, active);
            }
        }
        for name in before.keys() {
            self.control.borrow_mut().set_problem(Subject::RolloutWrite(name.clone()), None);
        }
        self.take_orders();
        joint::join(&mut self.members());
    }

    fn members(&mut self) -> Vec<Member<'_>> {
        self.rollouts.iter_mut().filter_map(|(name, active)| active.member(name)).collect()
    }

    fn poll(&mut self) {
        if std::mem::replace(&mut self.is_polling, true) {
            return;
        }
        let is_asked = |state: &State| state.is_moving() || state.is_rolling_back();
        let (store, is_needed) =
            (self.store, self.rollouts.values().any(|it| is_asked(it.state())));
        self.under_way.push(Box::pin(async move {
            let peers = if is_needed { store.peers().await } else { Ok(Vec::new()) };
            let unknown = |why| vec![Peer::serving(format!("the other replicas ({why})"), None)];
            Done::Polled(peers.unwrap_or_else(unknown))
        }));
    }

    fn tick(&mut self, mut replicas: Vec<Peer>) {
        self.read_registry();
        let mut control = self.control.borrow_mut();
        replicas.push(Peer::serving("this replica".to_owned(), Some(control.reports())));
        // However many rollouts wait, their progress costs the store only a few writes a second.
        let progress_every = u32::try_from(self.rollouts.len() / 5).unwrap_or(u32::MAX).max(3);
        for (name, active) in &mut self.rollouts {
            if let Some(variant) = active.variant_to_probe() {
                let (name, backends) = (name.clone(), control.backends_of(name, variant));
                let is_ready = control.pods_of(&name, variant).ready > 0;
                self.under_way.push(Box::pin(async move {
                    Done::Probed(name, is_ready && health::are_reachable(backends, PROBE).await)
                }));
            }
            if let Some(run) = active.run_to_inspect() {
                let (store, name) = (self.store, name.clone());
                self.under_way.push(Box::pin(async move {
                    let changed = store.changed_with(&name).await;
                    Done::Inspected(name, run, changed)
                }));
            }
            let mut facts = control.pod_facts(name, active.state());
            for Peer { name: replica, reports, is_cut_off } in &mut replicas {
                let report = reports.as_mut().map(|all| all.remove(&**name).unwrap_or_default());
                match is_cut_off {
                    true => facts.cut_off.extend(report.map(|report| (replica.clone(), report))),
                    false => facts.replicas.push((replica.clone(), report)),
                }
            }
            active.tick(facts, progress_every);
            if active.writing_for() == Some(HUNG_AFTER) {
                let problem = format!("a write of its state has not ended within {HUNG_AFTER}s");
                control.set_problem(Subject::RolloutWrite(name.clone()), Some(problem));
            }
        }
        joint::rise_together(&mut self.members());
        for (name, active) in self.rollouts.iter().filter(|(_, it)| !S::IS_SHARED && it.is_stored())
        {
            control.set_rollout_state(name, Some(Ok(active.state().clone())));
        }
        control.publish();
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Polled(peers) => {
                self.is_polling = false;
                self.tick(peers);
            }
            Done::Saved(name, write, outcome) => self.saved(name, *write, outcome),
            Done::Called(name, serial, verdict) => {
                self.rollouts.entry(name).and_modify(|it| it.record_verdict(serial, verdict));
            }
            Done::Probed(name, is_up) => {
                _ = self.rollouts.entry(name).and_modify(|it| it.probed(is_up))
            }
            Done::UndoChecked(name, order, refusal) => self.undo_checked(&name, &order, refusal),
            Done::Inspected(name, run, changed) => {
                self.rollouts.entry(name).and_modify(|it| it.note_changed(run, changed));
            }
            Done::Announced => {}
        }
    }

    fn saved(&mut self, name: Name, write: Write, outcome: Result<(), String>) {
        let Some(active) = self.rollouts.get_mut(&name) else { return };
        let mut control = self.control.borrow_mut();
        if outcome.is_ok() && !S::IS_SHARED {
            control.set_rollout_state(&name, write.clone().map(Ok));
            control.publish();
        }
        if let Some(error) = outcome.as_ref().err().filter(|_| !active.is_failing) {
            tracing::warn!(rollout = &*name, error, "cannot store a rollout's state");
        }
        let problem =
            outcome.as_ref().err().map(|error| format!("its state cannot be stored: {error}"));
        control.set_problem(Subject::RolloutWrite(name.clone()), problem);
        let (store, decisions) = (self.store, active.saved(write, outcome.is_ok()));
        for Decision { kind, sentence, .. } in &decisions {
            let (rollout, decision, reason) = (&*name, kind.reason(), sentence);
            match kind.is_warning() {
                true => tracing::warn!(rollout, decision, reason, "rollout"),
                false => tracing::info!(rollout, decision, reason, "rollout"),
            }
        }
        self.under_way.push(Box::pin(async move {
            for decision in &decisions {
                store.announce(&name, decision).await;
            }
            Done::Announced
        }));
    }

    /// Applies rollbacks, and starts the writes, calls and messages that are due.
    fn dispatch(&mut self) {
        let (store, mut control) = (self.store, self.control.borrow_mut());
        for (name, active) in &mut self.rollouts {
            if let Some(state) = active.rollback_to_apply(S::IS_SHARED) {
                control.apply_rollback(name, state);
            }
            for run in active.runs_to_record() {
                let _ = self.runs.send((name.clone(), run));
            }
            for (event, sentence) in active.news() {
                let status = Status::new(name, active.state(), control.command_flags());
                if self
                    .news
                    .try_send(News { rollout: name.clone(), event, sentence, status })
                    .is_err()
                {
                    tracing::warn!(
                        rollout = &**name,
                        "too many notifications wait: one is dropped"
                    );
                }
            }
            if let Some(write) = active.next_write() {
                let name = name.clone();
                self.under_way.push(Box::pin(async move {
                    let outcome = store.save(&name, write.as_ref()).await;
                    Done::Saved(name, Box::new(write), outcome)
                }));
            }
            for Call { serial, question } in active.next_calls() {
                let (name, status) =
                    (name.clone(), Status::new(name, active.state(), control.command_flags()));
                let asked = calls::ask(store, name.clone(), question, status);
                self.under_way.push(Box::pin(asked.map(move |it| Done::Called(name, serial, it))));
            }
        }
        control.publish();
    }
}

/// Clears the problems of writes, since nothing else would once this replica stops leading.
impl<S> Drop for Runner<'_, S> {
    fn drop(&mut self) {
        if let Ok(mut control) = self.control.try_borrow_mut() {
            self.rollouts
                .keys()
                .for_each(|name| control.set_problem(Subject::RolloutWrite(name.clone()), None));
        }
    }
}
