//! What one replica does by itself to keep a failing canary from its users.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::RunCounters;
use super::breaker::Streak;
use crate::model::Rollout;
use crate::rollout::sample::Counts;
use crate::rollout::{Cause, judge};
use crate::split::Key;
use crate::telemetry::WorkerId;

impl RunCounters {
    /// Whether [`Self::holds_back`] needs to be asked.
    #[inline]
    pub(crate) fn is_holding_back(&self) -> bool {
        self.breaker.is_open()
    }

    /// Whether a request that drew the canary must go to the baseline. It `is_safe` if the baseline
    /// could rescue it.
    pub(crate) fn holds_back(
        &self,
        worker: WorkerId,
        user: Option<Key>,
        is_safe: bool,
        now: Instant,
    ) -> bool {
        let is_held = !self.breaker.admits(self.pseudonym(user).map(u32::from), is_safe, now);
        if is_held && let Ok(mut sample) = self.shards.get(worker).bad.lock() {
            sample.held_back += 1;
        }
        is_held
    }

    pub(crate) fn may_rescue(&self) -> bool {
        self.budget.allows()
    }

    /// Whether a request that hangs on the canary should be rescued without waiting for its timeout.
    pub(crate) fn is_hopeless(&self, now: Instant) -> bool {
        self.breaker.is_hopeless(now)
    }

    /// The baseline has had a request that was rescued or held back.
    pub(crate) fn stood_in(&self, worker: WorkerId, has_failed: bool, now: Instant) {
        if let Ok(mut sample) = self.shards.get(worker).bad.lock() {
            sample.stand_ins += Counts { good: (!has_failed).into(), bad: has_failed.into() };
        }
        self.shards.get(worker).baseline_record[usize::from(has_failed)].increment();
        if has_failed {
            self.budget.rescue_failed();
        }
        self.note_baseline(has_failed, now);
    }

    #[inline]
    pub(super) fn note_baseline(&self, is_bad: bool, now: Instant) {
        if !is_bad {
            self.breaker.baseline_served();
            self.budget.baseline_served();
        } else if self.breaker.baseline_was_bad(now) {
            self.budget.exhaust();
        }
    }

    /// Says how many replicas come before this one.
    pub(crate) fn set_turn(&self, turn: u32) {
        self.breaker.turn.store(turn, Relaxed);
    }

    /// This replica's own verdict, for a canary that serves nobody. It needs no leader.
    pub(crate) fn verdict(&self, settings: &Rollout, now: Instant) -> Option<(Cause, String)> {
        let Streak { victims, failed, hung, timed_out, .. } = self.breaker.grounds(now)?;
        let mut record = Counts::default();
        for shard in self.shards.iter() {
            record += Counts {
                good: shard.baseline_record[0].get(),
                bad: shard.baseline_record[1].get(),
            };
        }
        if !settings.minds_errors() || !judge::is_conclusive(victims, record, settings) {
            return None;
        }
        let (cause, count, what) = match 2 * hung.max(timed_out) >= failed {
            true => (Cause::Slow, hung.max(failed), "had no answer in time"),
            false => (Cause::Errors, failed, "failed"),
        };
        let (bad, all) = (record.bad, record.requests());
        let why = format!(
            "{count} of the canary's requests in a row {what}, while the baseline failed {bad} of {all}"
        );
        Some((cause, why))
    }
}
