//! One replica's count of one run's requests.

mod breaker;
mod budget;
mod exchange;
mod known;
mod latency;
mod paths;
mod protection;

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use self::breaker::Breaker;
use self::budget::RescueBudget;
pub(crate) use self::exchange::{Exchange, Outcome};
pub(crate) use self::known::Substance;
use self::known::{Served, Unknown};
use self::latency::{Histogram, Latency};
use self::paths::PathTable;
use super::sample::{AffectedUser, Counts, MEASURES};
use super::{Measure, Sample, Side};
use crate::model::Rollout;
use crate::split::Key;
use crate::telemetry::{Counter, PerWorker};

/// A user who loses a slot to another counts again here, until the judge's own set mutes them.
const MUTED_SLOTS: usize = 4096;
/// The most users that a sample lists for each worker, measure and side.
const MOST_USERS: usize = 128;

#[derive(Debug)]
pub(crate) struct RunCounters {
    pub(crate) run: u32,
    shards: PerWorker<Shard>,
    /// For each measure, the users who have had a bad request, each in the slot that their hash gives.
    muted: [OnceLock<Box<[AtomicU32]>>; MEASURES],
    latency: Latency,
    breaker: Breaker,
    budget: RescueBudget,
    served: Served,
    unknown: Unknown,
}

#[derive(Debug, Default)]
struct Shard {
    /// Running totals of good requests, by measure, side and whether the user is muted.
    good: [[[Counter; 2]; 2]; MEASURES],
    /// How much of `good` earlier samples have taken. Only the control thread writes these.
    taken: [[[Counter; 2]; 2]; MEASURES],
    /// Bad requests since the last sample. Only the control thread contends, once a second.
    bad: Mutex<Sample>,
    paths: Mutex<PathTable>,
    baseline_latency: Histogram,
    /// The baseline's requests that have begun: in all, and before the last sample.
    begun: Counter,
    begun_before: Counter,
    /// All that the baseline has served and failed, as a stand-in too.
    baseline_record: [Counter; 2],
}

impl RunCounters {
    pub(crate) fn new(run: u32) -> Self {
        let (shards, muted, latency, breaker, budget, served, unknown) = Default::default();
        Self { run, shards, muted, latency, breaker, budget, served, unknown }
    }

    fn pseudonym(&self, user: Option<Key>) -> Option<NonZeroU32> {
        user.and_then(|key| NonZeroU32::new(key.pseudonym(self.run.into()) | 1))
    }

    #[inline(always)]
    fn count(&self, shard: &Shard, measure: Measure, request: &Exchange, is_bad: bool) {
        let (side, user) = (request.side, request.user.map(u32::from));
        if is_bad {
            return self.count_bad(shard, (measure, side), user);
        }
        let is_muted = user
            .zip(self.muted[measure as usize].get())
            .is_some_and(|(user, slots)| slot(slots, user).load(Relaxed) == user);
        shard.good[measure as usize][side as usize][usize::from(is_muted)].increment();
    }

    #[cold]
    fn count_bad(&self, shard: &Shard, at @ (measure, _): (Measure, Side), user: Option<u32>) {
        let heard = u64::from(user.is_none_or(|user| {
            let new = || (0..MUTED_SLOTS).map(|_| 0.into()).collect();
            slot(self.muted[measure as usize].get_or_init(new), user).swap(user, Relaxed) != user
        }));
        let Ok(mut sample) = shard.bad.lock() else { return };
        let outcomes = &mut sample[at];
        outcomes.all.bad += 1;
        outcomes.heard.bad += heard;
        let Some(user) = user else { return };
        if let Some(known) = outcomes.users.iter_mut().find(|known| known.user == user) {
            known.bad += 1;
            known.heard += heard;
        } else if outcomes.users.len() < MOST_USERS {
            outcomes.users.push(AffectedUser { user, bad: 1, heard });
        }
    }

    /// Takes what was counted since the last call. Only one thread may call this.
    pub(crate) fn take(&self) -> Sample {
        let mut sample = Sample::default();
        for shard in self.shards.iter() {
            sample +=
                &shard.bad.lock().map(|mut bad| std::mem::take(&mut *bad)).unwrap_or_default();
            shard.begun_before.set(shard.begun.get());
            shard.paths.lock().into_iter().for_each(|mut paths| paths.take(&mut sample.paths));
            for (measure, side) in
                Measure::ALL.into_iter().flat_map(|it| Side::BOTH.map(|side| (it, side)))
            {
                let [heard, muted] = [0, 1].map(|muted| {
                    let [good, taken] = [&shard.good, &shard.taken]
                        .map(|counters| &counters[measure as usize][side as usize][muted]);
                    let new = good.get() - taken.get();
                    taken.add(new);
                    new
                });
                sample[(measure, side)].all += Counts { good: heard + muted, bad: 0 };
                sample[(measure, side)].heard += Counts { good: heard, bad: 0 };
            }
        }
        paths::keep_the_main(&mut sample.paths);
        let has_timed = !sample[(Measure::SlowByMedian, Side::Canary)].all.is_empty();
        sample.limits = has_timed.then(|| self.latency.limits());
        sample
    }

    /// Sets what is slow from now on. `is_warming`: some endpoint of the canary is within `warm_up`.
    /// Only the thread that calls [`Self::take`] may call this.
    pub(crate) fn set_limits(&self, settings: &Rollout, is_warming: bool) {
        let histograms = self.shards.iter().map(|shard| &shard.baseline_latency);
        self.latency.update(histograms, settings.slow_after.map(|it| it.0), is_warming);
    }

    pub(crate) fn unmute(&self) {
        let slots = self.muted.iter().filter_map(OnceLock::get).flatten();
        slots.for_each(|slot| slot.store(0, Relaxed));
    }
}

fn slot(slots: &[AtomicU32], user: u32) -> &AtomicU32 {
    &slots[(user >> 1) as usize % MUTED_SLOTS]
}
