//! One request on one side of a run, from its start to its end.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};

use super::breaker::Fault;
use super::latency::milliseconds;
use super::{RunCounters, Shard, Substance};
use crate::rollout::shape::{self, Shapes};
use crate::rollout::{Measure, Side};
use crate::split::Key;
use crate::telemetry::WorkerId;

/// A worker times only this many of the baseline's requests in a second, and counts only those by
/// path. They are plenty to compare with, and the rest cost a busy worker less.
const MOST_IN_DETAIL: u64 = 1000;

/// What a backend made of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Served,
    Failed,
    /// With its 4xx or its redirect to sign in, or `None` if a gRPC status says so.
    Refused(Option<StatusCode>),
    Redirected,
    /// With no body where there should be one, or a body that stopped.
    Empty,
}

impl Outcome {
    /// As far as the status of an answer tells.
    pub(crate) fn of(status: StatusCode) -> Self {
        match status.as_u16() {
            500.. => Self::Failed,
            400.. => Self::Refused(Some(status)),
            300.. if status != StatusCode::NOT_MODIFIED => Self::Redirected,
            _ => Self::Served,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exchange {
    pub(crate) side: Side,
    /// A hash of the user's key. `None` where nothing keeps a user on one side.
    pub(super) user: Option<NonZeroU32>,
    /// `None` past [`MOST_IN_DETAIL`].
    detail: Option<Detail>,
}

#[derive(Clone, Copy, Debug)]
struct Detail {
    shapes: Shapes,
    /// The shape that the release adds or mends. Nothing says how quick or full its answer should be.
    new: Option<u32>,
    /// For each of `shapes`, whether the request was slow by that shape's own latency.
    is_unusual: [bool; 3],
    /// Its endpoint is within `warm_up`.
    is_warming: bool,
    /// How many of [`Measure::SPEEDS`] have been counted, and how many of those as slow.
    timed: u8,
    slow: u8,
}

impl Exchange {
    pub(crate) fn is_in_detail(&self) -> bool {
        self.detail.is_some()
    }

    /// Its endpoint is warming up, so only a hang counts as slow.
    pub(crate) fn forgive_slowness(&mut self) {
        self.detail.iter_mut().for_each(|detail| detail.is_warming = true);
    }

    /// Whether the release adds or mends its path.
    pub(crate) fn is_new(&self) -> bool {
        self.detail.is_some_and(|detail| detail.new.is_some())
    }

    /// Whether it is on the canary, and has passed every limit of latency.
    pub(crate) fn hangs_on_canary(&self) -> bool {
        self.side == Side::Canary
            && self.detail.is_some_and(|it| usize::from(it.slow) == Measure::SPEEDS.len())
    }

    /// The index in [`Measure::SPEEDS`] of the next limit that it may pass.
    fn next_speed(&self) -> Option<usize> {
        let detail = self.detail.as_ref().filter(|detail| detail.new.is_none())?;
        Some(detail.timed.into()).filter(|speed| *speed < Measure::SPEEDS.len())
    }
}

impl RunCounters {
    #[inline]
    pub(crate) fn begin(
        &self,
        worker: WorkerId,
        side: Side,
        user: Option<Key>,
        method: &Method,
        path: &str,
    ) -> Exchange {
        let user = self.pseudonym(user);
        let shard = self.shards.get(worker);
        let is_in_detail = side == Side::Canary || {
            shard.begun.increment();
            shard.begun.get().saturating_sub(shard.begun_before.get()) <= MOST_IN_DETAIL
        };
        Exchange {
            side,
            user,
            detail: is_in_detail.then(|| self.detail(shard, side, user, method, path)),
        }
    }

    fn detail(
        &self,
        shard: &Shard,
        side: Side,
        user: Option<NonZeroU32>,
        method: &Method,
        path: &str,
    ) -> Detail {
        let shapes = shape::shapes(method, path);
        if side == Side::Canary
            && let Ok(mut paths) = shard.paths.lock()
        {
            for (index, hash) in shape::distinct(shapes) {
                paths.name(hash, || shape::name(method, path, index));
            }
        }
        let unknown = shape::distinct(shapes)
            .map(|(_, it)| it)
            .filter(|it| side == Side::Canary && self.served.lacks(*it));
        let is_new = |shape: &u32| {
            self.unknown.is_new(*shape, user.map(u32::from)) || self.served.is_caught_all(*shape)
        };
        let new = unknown.filter(is_new).min();
        Detail { shapes, new, is_unusual: [false; 3], is_warming: false, timed: 0, slow: 0 }
    }

    /// After how many milliseconds of waiting to call [`Self::waited`].
    pub(crate) fn due_after(&self, request: &Exchange) -> Option<u32> {
        let limit = self.latency.limit(request.next_speed()?, request.side);
        Some(limit.max(self.latency.least_wait()))
    }

    /// The request has waited this long for the backend, and still does.
    pub(crate) fn waited(
        &self,
        worker: WorkerId,
        request: &mut Exchange,
        time: Duration,
        now: Instant,
    ) {
        while self.due_after(request).is_some_and(|due| due <= milliseconds(time)) {
            self.time(self.shards.get(worker), request, true);
            match request.side {
                _ if request.next_speed().is_some() => {}
                Side::Baseline => self.note_baseline(true, now),
                Side::Canary => {
                    self.breaker.canary_was_bad(request.user.map(u32::from), Fault::Hangs, now);
                }
            }
        }
    }

    /// The backend has answered, and `took` this long in all.
    pub(crate) fn answered(
        &self,
        worker: WorkerId,
        request: &mut Exchange,
        took: Duration,
        outcome: Outcome,
        substance: Substance,
    ) {
        let Some(Detail { shapes, new, is_warming, is_unusual, .. }) = &mut request.detail else {
            return;
        };
        let (shard, took, side, is_warming) =
            (self.shards.get(worker), milliseconds(took), request.side, *is_warming);
        // Errors and refusals tend to be quick, and would make every real answer look slow.
        let is_real = !matches!(outcome, Outcome::Failed | Outcome::Refused(_));
        for (index, shape) in shape::distinct(*shapes).filter(|_| new.is_none()) {
            is_unusual[index] = !is_warming && self.served.is_slow(shape, side, took);
            match side {
                Side::Baseline if is_real => self.served.record(shape, took, substance),
                Side::Canary if outcome == Outcome::Served => {
                    self.served.canary_served(shape, substance)
                }
                _ => {}
            }
        }
        match *new {
            Some(shape) if outcome == Outcome::Served => self.unknown.answered(shape),
            None if is_real && side == Side::Baseline => {
                shard.baseline_latency.record(request.user, took)
            }
            _ => {}
        }
        while let Some(speed) = request.next_speed() {
            let is_over = took > self.latency.limit(speed, side);
            if is_over && is_warming && speed == 0 {
                shard.bad.lock().into_iter().for_each(|mut sample| sample.forgiven += 1);
            }
            self.time(shard, request, is_over && !is_warming);
        }
    }

    /// Counts the request by its next limit.
    #[inline]
    fn time(&self, shard: &Shard, request: &mut Exchange, is_slow: bool) {
        let Some(detail) = &mut request.detail else { return };
        let measure = Measure::SPEEDS[usize::from(detail.timed)];
        (detail.timed, detail.slow) = (detail.timed + 1, detail.slow + u8::from(is_slow));
        self.count(shard, measure, request, is_slow);
    }

    /// A client has left after this wait for the head or the rest of an answer. Returns whether it was failed.
    pub(crate) fn left(&self, request: &Exchange, wait: Duration, now: Instant) -> bool {
        let new = request.detail.and_then(|detail| detail.new);
        milliseconds(wait) >= self.latency.patience()
            && new.is_none_or(|shape| self.unknown.given_up(shape, wait, now))
    }

    /// The client has left after `took`, with no answer. Returns the outcome to [end](Self::end)
    /// it with, or `None` if it left so early that it counts for nothing.
    pub(crate) fn given_up(
        &self,
        worker: WorkerId,
        request: &mut Exchange,
        took: Duration,
        now: Instant,
    ) -> Option<Outcome> {
        self.left(request, took, now).then(|| {
            while request.next_speed().is_some() {
                self.time(self.shards.get(worker), request, true);
            }
            Outcome::Failed
        })
    }

    /// Returns whether this replica may now have a [verdict](Self::verdict) of its own.
    #[inline]
    pub(crate) fn end(
        &self,
        worker: WorkerId,
        request: &Exchange,
        outcome: Outcome,
        now: Instant,
    ) -> bool {
        let (shard, has_failed) = (self.shards.get(worker), outcome == Outcome::Failed);
        self.count_outcome(shard, request, outcome);
        match request.side {
            Side::Canary if has_failed => {
                let fault = if request.hangs_on_canary() { Fault::TimedOut } else { Fault::Failed };
                return self.breaker.canary_was_bad(request.user.map(u32::from), fault, now);
            }
            Side::Canary => self.breaker.canary_served(),
            Side::Baseline => {
                shard.baseline_record[usize::from(has_failed)].increment();
                self.note_baseline(has_failed, now);
            }
        }
        false
    }

    fn count_outcome(&self, shard: &Shard, request: &Exchange, outcome: Outcome) {
        let outcome = match outcome {
            Outcome::Redirected | Outcome::Empty if request.is_new() => Outcome::Served,
            outcome => outcome,
        };
        let (has_failed, is_refused) =
            (outcome == Outcome::Failed, matches!(outcome, Outcome::Refused(_)));
        self.count(shard, Measure::Errors, request, has_failed);
        if !has_failed {
            self.count(shard, Measure::Refused, request, is_refused);
            self.count(shard, Measure::Redirected, request, outcome == Outcome::Redirected);
            self.count(shard, Measure::Empty, request, outcome == Outcome::Empty);
        }
        let Some(Detail { shapes, slow, is_unusual, .. }) = request.detail else { return };
        if let (Outcome::Refused(Some(status)), Side::Canary) = (outcome, request.side)
            && let Ok(mut sample) = shard.bad.lock()
        {
            sample.refusal = Some(status.as_u16());
        }
        let Ok(mut paths) = shard.paths.lock() else { return };

        let user = request.user.map_or(0, u32::from);
        for (index, shape) in shape::distinct(shapes) {
            let are_bad =
                [has_failed, is_refused, outcome == Outcome::Empty, is_unusual[index], slow >= 3];
            paths.count(shape, request.side, user, are_bad);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rollout::Cause;
    use crate::rollout::sample::Counts;

    #[test]
    fn a_busy_baselines_outcomes_are_all_counted_and_only_its_first_requests_in_detail() {
        let (counters, worker) = (RunCounters::new(1), WorkerId::all(1).next().unwrap());
        for _second in 0..2 {
            for side in Side::BOTH.repeat(3000) {
                let mut request = counters.begin(worker, side, None, &Method::GET, "/");
                counters.answered(
                    worker,
                    &mut request,
                    Duration::ZERO,
                    Outcome::Served,
                    Substance::Content,
                );
                counters.end(worker, &request, Outcome::Served, Instant::now());
            }
            let sample = counters.take();
            let counted = |measure| Side::BOTH.map(|side| sample[(measure, side)].all);
            let good = |good| Counts { good, bad: 0 };
            assert_eq!(counted(Measure::Errors), [good(3000); 2]);
            assert_eq!(counted(Measure::SlowByP99), [good(1000), good(3000)]);
            assert_eq!(Vec::from_iter(sample.paths.values().map(|it| it.requests)), [[1000, 3000]]);
        }
    }

    #[test]
    fn requests_that_hung_before_the_canarys_last_answer_still_count_as_slow() {
        let (counters, worker) = (RunCounters::new(1), WorkerId::all(1).next().unwrap());
        let (start, wait) = (Instant::now(), Duration::from_secs(5));
        let begin = |side| counters.begin(worker, side, None, &Method::GET, "/");
        let serve = |side| _ = counters.end(worker, &begin(side), Outcome::Served, start);
        let mut hanging = [Side::Canary; 8].map(begin);
        hanging.iter_mut().for_each(|it| counters.waited(worker, it, wait, start));
        serve(Side::Canary);
        hanging.iter().for_each(|it| _ = counters.end(worker, it, Outcome::Failed, start));
        [Side::Baseline; 500].into_iter().for_each(serve);
        let (cause, why) = counters.verdict(&Default::default(), start + wait).unwrap();
        assert_eq!(cause, Cause::Slow, "{why}");
    }
}
