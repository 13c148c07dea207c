//! One process's part in keeping an experiment's counts.
//!
//! No process leads. Each reads the stored counts, adds the batches that it has not stored yet, and
//! writes them back unless another has written in between. A serial for each writer makes that count
//! every batch once, also after a write whose outcome was never learned.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use serde_json::json;

use super::batch::{Batch, Identity};
use super::{Counts, Micros, Run, Status};
use crate::model::Experiment;

/// The events that wait for a store that fails. Older ones stay in this process's own counts, and
/// are lost only if another process writes first.
const MOST_UNSAVED: usize = 250_000;
const MOST_WRITERS: usize = 128;
/// Workers forget their visitors after this many collections, so that they keep only recent ones.
const FORGET_EVERY: u32 = 20;

pub(crate) struct Tracker {
    writer: u64,
    serial: u64,
    pub(crate) run: Arc<Run>,
    /// Earlier versions of the settings, which requests in flight may still note visits in.
    retired: Vec<Arc<Run>>,
    reset_order: Micros,
    /// When this process last started the counts again.
    reset_at: Micros,
    /// The stored counts as they were last read, and all that this process has seen since.
    counts: Counts,
    unsaved: VecDeque<Unsaved>,
    /// The serial of the last change that is stored.
    saved: u64,
    collections: u32,
}

struct Unsaved {
    serial: u64,
    experiment: Arc<Experiment>,
    batch: Batch,
    /// The visitors who are new to their arm, and have no line in the exposure log yet.
    news: Vec<u64>,
}

/// What to store, and the serial to report once that is done.
pub(crate) struct Snapshot {
    pub(crate) bytes: Vec<u8>,
    pub(crate) serial: u64,
}

impl Tracker {
    /// `writer` must be unlike that of any other tracker, in any process.
    pub(crate) fn new(experiment: Arc<Experiment>, writer: u64) -> Self {
        let mut counts = Counts::default();
        counts.follow(&experiment, 0, 0);
        let (serial, retired, reset_order, reset_at, unsaved, saved) = Default::default();
        let run = Arc::new(Run::new(experiment));
        Self {
            writer,
            serial,
            run,
            retired,
            reset_order,
            reset_at,
            counts,
            unsaved,
            saved,
            collections: 0,
        }
    }

    /// True if the workers must be given the new [`Self::run`].
    pub(crate) fn declare(&mut self, experiment: &Arc<Experiment>, now: Micros) -> bool {
        let is_new = self.run.experiment != *experiment;
        if is_new {
            let run = Arc::new(Run::new(experiment.clone()));
            self.retired.push(std::mem::replace(&mut self.run, run));
            self.follow(now);
        }
        is_new
    }

    /// Starts the counts again, unless an order of this time or a later one has done so.
    pub(crate) fn reset(&mut self, order: Micros, now: Micros) -> bool {
        let is_new = order > self.reset_order;
        if is_new {
            self.collect_with(true);
            self.reset_order = order;
            self.follow(now);
        }
        is_new
    }

    /// Starts the counts again, whatever the clock of an earlier order said.
    pub(crate) fn reset_now(&mut self, now: Micros) {
        self.reset(now.max(self.reset_order.max(self.counts.reset_order).saturating_add(1)), now);
    }

    fn follow(&mut self, now: Micros) {
        if self.counts.follow(&self.run.experiment, self.reset_order, now) {
            (self.serial, self.reset_at) = (self.serial + 1, now);
        }
    }

    /// Adds what the workers have noted. False if that was nothing.
    pub(crate) fn collect(&mut self) -> bool {
        self.collections = (self.collections + 1) % FORGET_EVERY;
        self.collect_with(self.collections == 0)
    }

    fn collect_with(&mut self, forget: bool) -> bool {
        // A run that nobody else holds gets nothing more, once it has been emptied.
        let is_in_use = Vec::from_iter(self.retired.iter().map(|run| Arc::strong_count(run) > 1));
        let before = self.serial;
        for run in self.retired.iter().chain([&self.run]) {
            for batch in run.take_batches(forget) {
                self.serial += 1;
                let news = self.counts.add(&run.experiment, &batch);
                let (serial, experiment) = (self.serial, run.experiment.clone());
                self.unsaved.push_back(Unsaved { serial, experiment, batch, news });
            }
        }
        let mut is_in_use = is_in_use.into_iter();
        self.retired.retain(|_| is_in_use.next() == Some(true));
        let mut events: usize = self.unsaved.iter().map(|it| it.batch.len()).sum();
        while let Some(oldest) = self.unsaved.pop_front_if(|_| events > MOST_UNSAVED) {
            events -= oldest.batch.len();
        }
        self.serial > before
    }

    /// Goes on from counts that someone else has stored.
    pub(crate) fn rebase(&mut self, stored: Counts) {
        if stored.reset_at != self.counts.reset_at {
            self.collect_with(true);
        }
        self.counts = stored;
        let own = self.counts.writers.iter().find(|(writer, _)| *writer == self.writer);
        self.saved = self.saved.max(own.map_or(0, |(_, serial)| *serial));
        self.unsaved.retain(|it| it.serial > self.saved);
        // An order that the stored counts have obeyed is no change to store.
        if self.unsaved.is_empty() {
            self.saved = self.serial;
        }
        self.follow(self.reset_at);
        for Unsaved { experiment, batch, news, .. } in &mut self.unsaved {
            *news = self.counts.add(experiment, batch);
        }
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.serial > self.saved
    }

    /// Nothing is left to store, and no request can add to it.
    pub(crate) fn is_finished(&self) -> bool {
        !self.has_changes() && self.retired.is_empty() && Arc::strong_count(&self.run) == 1
    }

    pub(crate) fn snapshot(&mut self) -> Result<Snapshot, String> {
        let writers = &mut self.counts.writers;
        writers.retain(|(writer, _)| *writer != self.writer);
        writers.insert(0, (self.writer, self.serial));
        writers.truncate(MOST_WRITERS);
        Ok(Snapshot { bytes: self.counts.encode()?, serial: self.serial })
    }

    /// Forgets the batches up to this serial, which are stored. Returns their exposure log.
    pub(crate) fn saved(&mut self, serial: u64) -> Vec<u8> {
        let lines = self.take_exposures(serial);
        self.saved = self.saved.max(serial);
        self.unsaved.retain(|it| it.serial > serial);
        lines
    }

    /// The lines of the exposure log for the batches up to this serial. Each is given once. Until a
    /// batch is stored, another replica may yet turn out to have seen the visitor first.
    pub(crate) fn take_exposures(&mut self, serial: u64) -> Vec<u8> {
        let mut lines = Vec::new();
        for Unsaved { experiment, batch, news, .. } in
            self.unsaved.iter_mut().filter(|it| it.serial <= serial)
        {
            for visitor in take(news) {
                let Some(exposure) = batch.exposures.get_mut(&visitor) else { continue };
                let (anonymous_id, user_id) = match exposure.identity.take().map(|it| *it) {
                    Some(Identity::Anonymous(id)) => (Some(id), None),
                    Some(Identity::User(id)) => (None, Some(id)),
                    None => continue,
                };
                let at = jiff::Timestamp::from_microsecond(exposure.at).unwrap_or_default();
                let line = json!({
                    "timestamp": format!("{at:.3}"),
                    "experiment_id": experiment.name,
                    "variation_id": experiment.arms[usize::from(exposure.arm)].name,
                    "anonymous_id": anonymous_id,
                    "user_id": user_id,
                });
                lines.extend(format!("{line}\n").bytes());
            }
        }
        lines
    }

    /// The results as they stand, which also join the history.
    pub(crate) fn status(&mut self, routes: Vec<String>) -> Status {
        let status = Status::new(&self.run.experiment, &self.counts, routes);
        if let Some((_, latest)) = self.counts.span {
            self.counts.history.note(&status, latest);
        }
        status
    }
}
