//! The canary's requests that the baseline was given: those rescued, and those held back.
//!
//! They are picked by the canary's failures, so they are kept out of the comparison of the two sides.

use crate::rollout::sample::Counts;
use crate::rollout::{Measure, Sample, Side};

/// For how many seconds a request that was held back holds the rollout.
const HELD_FOR: u32 = 10;

#[derive(Default)]
pub(super) struct StandIns {
    /// How they went, since the last second in which they all went well.
    outcomes: Counts,
    held_for: u32,
}

impl StandIns {
    pub(super) fn take_in(&mut self, sample: &Sample) {
        let canary = sample[(Measure::Errors, Side::Canary)].all;
        let went_well = |counts: Counts| counts.good > 0 && counts.bad == 0;
        if went_well(sample.stand_ins) || went_well(canary) {
            self.outcomes = Counts::default();
        }
        self.outcomes += sample.stand_ins;
        self.held_for = match (canary.good, sample.held_back) {
            (1.., _) => 0,
            (0, 1..) => HELD_FOR,
            (0, 0) => self.held_for.saturating_sub(1),
        };
    }

    pub(super) fn is_held_back(&self) -> bool {
        self.held_for > 0
    }

    pub(super) fn fail_like(&self, canary: Counts) -> bool {
        self.outcomes.bad >= 3 && self.outcomes.bad_share() >= canary.bad_share() / 2.0
    }
}
