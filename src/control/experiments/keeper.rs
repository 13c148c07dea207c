//! Collects what the workers note, and keeps the stored counts and this process's in step.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use super::{Entry, exposures};
use crate::control::SharedControl;
use crate::experiment::Counts;
use crate::model::{Name, Subject};
use crate::telemetry::Outlet;

const COLLECT_EVERY: Duration = Duration::from_millis(500);
/// Larger counts are stored less often, so that each replica writes about this many bytes a second.
const BYTES_A_SECOND: f64 = 20_000.0;
/// The bounds of that time, in seconds. A crash loses what came since.
const STORE_EVERY: (f64, f64) = (3.0, 30.0);
const ATTEMPTS: usize = 8;
const AT_ONCE: usize = 4;
/// How long a process that is starting or stopping waits for the store.
const PATIENCE: Duration = Duration::from_secs(4);

/// Where counts are kept. Any number of processes may use it at once.
pub(crate) trait Store {
    /// What a write needs in order to replace only what was read.
    type Version;

    async fn read(&self, experiment: &Name) -> Result<Option<(Vec<u8>, Self::Version)>, String>;

    /// False if the counts are no longer those that were read.
    async fn write(
        &self,
        experiment: &Name,
        counts: Vec<u8>,
        over: Option<Self::Version>,
    ) -> Result<bool, String>;

    /// Where a person finds the counts.
    fn place(&self, experiment: &Name) -> String;
}

pub(crate) struct Keeper<S> {
    store: S,
    control: SharedControl,
    standard_output: Outlet,
    /// Held for a round of reads and writes.
    turn: Mutex<()>,
}

impl<S: Store> Keeper<S> {
    pub(crate) fn new(store: S, control: SharedControl, standard_output: Outlet) -> Self {
        Self { store, control, standard_output, turn: Mutex::new(()) }
    }

    /// Never returns. A store that hangs does not keep the results from moving.
    pub(crate) async fn run(&self) {
        let collect = self.repeat(async || self.collect());
        let store = self.repeat(async || self.store_where(|it| it.due <= Instant::now()).await);
        tokio::join!(collect, store);
    }

    /// Reads and stores everything now: before the process is ready, and after its last request.
    pub(crate) async fn flush(&self) {
        self.collect();
        if timeout(PATIENCE, self.store_where(|_| true)).await.is_err() {
            tracing::warn!("the counts of experiments could not be read and stored in time");
        }
    }

    async fn repeat(&self, work: impl AsyncFn()) {
        let mut changes = self.control.borrow().experiments.changes.subscribe();
        loop {
            work().await;
            let is_needed = self.control.borrow().has_experiments();
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep(COLLECT_EVERY), if is_needed => {}
            }
        }
    }

    fn collect(&self) {
        let mut control = self.control.borrow_mut();
        let (mut changed, mut finished) = (BTreeSet::new(), Vec::new());
        control.experiments.entries.retain(|name, entry| {
            if entry.tracker.collect() {
                changed.insert(name.clone());
            }
            let is_finished = entry.place.is_none() && entry.tracker.is_finished();
            finished.extend(is_finished.then(|| name.clone()));
            !is_finished
        });
        finished.into_iter().for_each(|it| control.set_problem(Subject::Experiment(it), None));
        control.show_experiments(|name| changed.contains(name));
    }

    async fn store_where(&self, is_due: impl Fn(&Entry) -> bool) {
        let _turn = self.turn.lock().await;
        let due: Vec<_> = {
            let entries = &self.control.borrow().experiments.entries;
            entries
                .iter()
                .filter(|(_, entry)| is_due(entry))
                .map(|(name, _)| name.clone())
                .collect()
        };
        stream::iter(&due).for_each_concurrent(AT_ONCE, |name| self.store_one(name)).await;
    }

    async fn store_one(&self, name: &Name) {
        let was_due = self.with(name, |entry| entry.due);
        let outcome = self.exchange(name).await;
        let lines = self.with(name, |entry| {
            let seconds = *outcome.as_ref().unwrap_or(&0) as f64 / BYTES_A_SECOND;
            let seconds =
                seconds.clamp(STORE_EVERY.0, STORE_EVERY.1) * rand::random_range(0.7..1.0);
            // An order that came in the meantime is still due.
            if Some(entry.due) == was_due {
                entry.due = Instant::now() + Duration::from_secs_f64(seconds);
            }
            entry.shown_from = entry.shown_from.min(Instant::now());
            // The log does not wait for a store that fails.
            if outcome.is_err() { entry.tracker.take_exposures(u64::MAX) } else { Vec::new() }
        });
        let problem = outcome.err().map(|cause| {
            let place = self.store.place(name);
            format!("{place}: {cause}; until that is mended, new counts are kept in memory only")
        });
        {
            let (mut control, subject) =
                (self.control.borrow_mut(), Subject::Experiment(name.clone()));
            if let Some(problem) = &problem
                && !control.live.problems.load().contains_key(&subject)
            {
                tracing::warn!(
                    experiment = &**name,
                    problem,
                    "cannot store an experiment's counts"
                );
            }
            control.set_problem(subject, problem);
            control.show_experiments(|own| own == name);
        }
        exposures::write(lines.unwrap_or_default(), &self.control, &self.standard_output).await;
    }

    /// Returns the size of the stored counts.
    async fn exchange(&self, name: &Name) -> Result<usize, String> {
        for _ in 0..ATTEMPTS {
            let (stored, version) = self.store.read(name).await?.unzip();
            let (size, is_missing) = (stored.as_ref().map_or(0, Vec::len), stored.is_none());
            if let Some(stored) = stored {
                self.follow(name, stored).await?;
            }
            let snapshot = self.with(name, |entry| {
                // Counts that someone has deleted are weeks of work, and are put back.
                let is_lost = is_missing && entry.base.is_some();
                (is_lost || entry.tracker.has_changes()).then(|| entry.tracker.snapshot())
            });
            let Some(snapshot) = snapshot.flatten().transpose()? else { return Ok(size) };
            let (size, digest) = (snapshot.bytes.len(), xxh3_64(&snapshot.bytes));
            if self.store.write(name, snapshot.bytes, version).await? {
                let lines = self.with(name, |entry| {
                    entry.base = Some(digest);
                    entry.tracker.saved(snapshot.serial)
                });
                exposures::write(lines.unwrap_or_default(), &self.control, &self.standard_output)
                    .await;
                return Ok(size);
            }
            sleep(Duration::from_millis(rand::random_range(10..300))).await;
        }
        Err(format!("{ATTEMPTS} writes in a row were overtaken"))
    }

    /// Takes in the stored counts, if someone else has changed them.
    async fn follow(&self, name: &Name, stored: Vec<u8>) -> Result<(), String> {
        let digest = Some(xxh3_64(&stored));
        if self.with(name, |entry| entry.base != digest) == Some(true) {
            let counts = spawn_blocking(move || Counts::decode(&stored)).await;
            let counts = counts.map_err(|error| error.to_string())?;
            let counts =
                counts.map_err(|cause| format!("{cause} (restore them, or delete them)"))?;
            self.with(name, |entry| {
                entry.tracker.rebase(counts);
                entry.base = digest;
            });
        }
        Ok(())
    }

    fn with<T>(&self, name: &Name, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.control.borrow_mut().experiments.entries.get_mut(name).map(work)
    }
}
