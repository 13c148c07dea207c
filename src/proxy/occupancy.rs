//! Counts the requests in flight on all workers, for `limits.requests`.
//!
//! One shared counter would cross between cores twice for each request. So each worker keeps its
//! exact count to itself, and shares only a bound on it, which seldom moves. The exact counts are
//! added up only when the bounds come to more than the limit.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::telemetry::{PerWorker, WorkerId};

/// A worker's bound moves by this much.
const STEP: u32 = 128;

#[derive(Default)]
pub(super) struct Occupancy {
    exact: PerWorker<AtomicU32>,
    bounds: AtomicU32,
}

/// One worker's part in the count.
pub(super) struct Tally {
    all: Arc<Occupancy>,
    worker: WorkerId,
    bound: Cell<u32>,
}

impl Tally {
    pub(super) fn new(all: Arc<Occupancy>, worker: WorkerId) -> Self {
        Self { all, worker, bound: Cell::new(0) }
    }

    pub(super) fn enter(&self) {
        // Sequentially consistent, so that of two workers that enter at once, one sees the other.
        if self.all.exact.get(self.worker).fetch_add(1, SeqCst) == self.bound.get() {
            self.bound.update(|bound| bound + STEP);
            self.all.bounds.fetch_add(STEP, SeqCst);
        }
    }

    pub(super) fn leave(&self) {
        let own = self.all.exact.get(self.worker);
        let left = own.load(Relaxed) - 1;
        own.store(left, Relaxed);
        if left + 2 * STEP <= self.bound.get() {
            self.bound.update(|bound| bound - STEP);
            self.all.bounds.fetch_sub(STEP, SeqCst);
        }
    }

    pub(super) fn own(&self) -> u32 {
        self.all.exact.get(self.worker).load(Relaxed)
    }

    /// How many requests have entered and not left, if that is more than `limit`.
    pub(super) fn count_past(&self, limit: u32) -> Option<u32> {
        let exact = || self.all.exact.iter().map(|count| count.load(SeqCst)).sum();
        (self.all.bounds.load(SeqCst) > limit).then(exact).filter(|&count| count > limit)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn the_limit_is_exact_however_requests_are_spread(
            moves in prop::collection::vec((0..3usize, 0..600u32), 1..20),
        ) {
            let all = Arc::new(Occupancy::default());
            let tallies: Vec<_> = WorkerId::all(3).map(|id| Tally::new(all.clone(), id)).collect();
            let mut counts = [0; 3];
            for (worker, count) in moves {
                (counts[worker]..count).for_each(|_| tallies[worker].enter());
                (count..counts[worker]).for_each(|_| tallies[worker].leave());
                counts[worker] = count;
                let total: u32 = counts.iter().sum();
                prop_assert_eq!(tallies[0].count_past(total), None);
                prop_assert!(total == 0 || tallies[0].count_past(total - 1) == Some(total));
                prop_assert!(all.bounds.load(SeqCst) <= total + 3 * 2 * STEP);
            }
        }
    }
}
