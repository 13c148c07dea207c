//! The analysis of one measure, over the whole route.

use std::collections::HashSet;
use std::mem::take;

use super::bets::{RollbackTest, StepTest};
use super::bursts::Bursts;
use super::collapse::Collapse;
use super::discount::Discount;
use super::lines::Lines;
use super::outage::Mode;
use super::recent::{Seconds, WINDOW};
use super::streak::Streak;
use super::trend::Trend;
use super::{Case, Comparison, Suspected, Suspicion};
use crate::rollout::Measure;
use crate::rollout::sample::{Counts, Outcomes};

const MOST_MUTED: usize = 16_384;
/// How many seconds one side's requests wait for one of the other's, on a quiet route.
const LONGEST_CARRY: u32 = 30;
/// For how many seconds a canary that has served nobody well is held after its last bad request.
const UNPROVEN_FOR: u64 = 120;

/// One measure's evidence and tests. Each pair holds the baseline's value, then the canary's.
#[derive(Default)]
pub(super) struct Analysis {
    pub(super) recent: [Seconds; 2],
    pub(super) step: [Counts; 2],
    pub(super) run: [Counts; 2],
    discount: Discount,
    /// The baseline's requests while it was healthy, but for the last seconds.
    pub(super) usual: Counts,
    is_alone: bool,
    now: u64,
    last_bad: u64,
    /// The muted users of all replicas.
    muted: HashSet<u32>,
    /// The requests that wait for one of the other side's, and for how many seconds.
    carried: ([Counts; 2], u32),
    bursts: Bursts,
    rollback_test: RollbackTest,
    /// The requests since the canary last looked clean, to explain a verdict with.
    case: [Counts; 2],
    step_test: StepTest,
    trend: Trend,
    collapse: Collapse,
    streak: Streak,
}

impl Analysis {
    pub(super) fn unmute(&mut self) {
        self.muted = HashSet::new();
    }

    pub(super) fn begin_step(&mut self) {
        (self.step, self.step_test) = Default::default();
    }

    pub(super) fn reopen(&mut self) {
        (self.rollback_test, self.trend, self.collapse, self.discount) = Default::default();
        (self.case, self.carried, self.muted) = Default::default();
        self.streak.end();
    }

    /// The baseline has lost its last traffic in good health, so its last seconds are usual too.
    pub(super) fn retire_baseline(&mut self) {
        self.usual += self.recent[0].last(WINDOW);
    }

    /// Adds one second. The bets see only a user's first bad request, whichever replica served it.
    pub(super) fn take_in(&mut self, sides: [Outcomes; 2]) {
        self.now += 1;
        for (side, mut outcomes) in sides.into_iter().enumerate() {
            for affected in outcomes.users.iter().filter(|affected| affected.heard > 0) {
                let is_new = !self.muted.contains(&affected.user);
                if self.muted.len() < MOST_MUTED {
                    self.muted.insert(affected.user);
                }
                let repeats = affected.heard - u64::from(is_new);
                outcomes.heard.bad = outcomes.heard.bad.saturating_sub(repeats);
            }
            for sums in [&mut self.step, &mut self.run, &mut self.case] {
                sums[side] += outcomes.all;
            }

            self.recent[side].push(outcomes);
        }
    }

    /// Weighs the newest second. Returns the evidence, if the canary must be rolled back.
    pub(super) fn weigh(&mut self, comparison: Comparison, lines: &Lines) -> Option<Case> {
        let (baseline, canary) = (self.recent[0].newest()?, self.recent[1].newest()?);
        self.is_alone = comparison.mode == Mode::Alone;
        if comparison.mode == Mode::Compared {
            self.usual += self.recent[0].each().nth(WINDOW).unwrap_or_default();
        } else if comparison.mode == (Mode::Shared { excused: true }) {
            (self.case, self.carried, self.collapse) = Default::default();
            self.streak.end();
            return None;
        }
        self.last_bad = if canary.all.bad > 0 { self.now } else { self.last_bad };
        let listed = canary.users.iter().fold(0u64, |sum, it| sum.saturating_add(it.bad));
        let users = canary.users.iter().map(|it| it.user);
        self.streak.take_in(
            self.now,
            [baseline.all, canary.all],
            users,
            canary.all.bad.saturating_sub(listed),
        );
        self.discount.take_in(baseline, canary, comparison.odds);
        let collapse = self.collapse.watch(baseline.all, canary, comparison, self.discount, lines);

        let is_clean = canary.all.good > 0 && canary.all.bad == 0;
        self.bet([baseline.heard, canary.heard], lines);
        if is_clean && !self.rollback_test.has_gained() && self.trend.suspicion().is_none() {
            self.case = Default::default();
        }
        let streak = [self.streak.baseline(), self.streak.canary()];
        let streak = self.streak.convicts(lines, self.is_alone).then_some(streak);
        let counts = self.rollback_test.is_proven().then_some(self.case).or(collapse).or(streak)?;
        Some(self.case_of(counts, lines))
    }

    fn bet(&mut self, [baseline, canary]: [Counts; 2], lines: &Lines) {
        self.bursts.take_in(baseline.bad.saturating_add(canary.bad));
        self.rollback_test.tick();
        let (carried, seconds) = &mut self.carried;
        carried[0] += baseline;
        carried[1] += canary;
        // The baseline must have answered since the canary did, or a shared outage would be missed.
        let can_compare = !self.is_alone && !baseline.is_empty();
        if (carried[1].is_empty() || !can_compare && !self.is_alone) && *seconds < LONGEST_CARRY {
            return *seconds += 1;
        }
        let ([baseline, canary], _) = take(&mut self.carried);
        if canary.is_empty() {
            return;
        }
        let weight = self.bursts.weight(baseline.bad.saturating_add(canary.bad));
        let too_bad = lines.too_bad(can_compare.then(|| self.discount.of_heard(baseline)));
        self.rollback_test.bet(too_bad, canary, weight);
        self.trend.add(too_bad, canary, weight);
        // A healthy baseline that merely has no requests is no reason to lower the bar.
        if can_compare || self.is_alone {
            self.step_test.bet(lines.good_enough(can_compare.then_some(baseline)), canary);
        }
    }

    fn case_of(&self, [baseline, canary]: [Counts; 2], lines: &Lines) -> Case {
        let baseline = Some(baseline).filter(|_| !self.is_alone);
        Case { measure: lines.measure, path: None, canary, baseline }
    }

    /// The evidence, if most of all the canary's requests are bad: just now, or in the whole run.
    pub(super) fn whole_route(&self, lines: &Lines) -> Option<Case> {
        let counts = [self.streak.baseline(), self.streak.canary()];
        let is_whole = self.streak.victims() >= 2 && self.recent[1].last(WINDOW).bad_share() >= 0.5;
        let always = (self.run[1].bad_share() >= 0.5).then_some(self.run);
        is_whole.then_some(counts).or(always).map(|counts| self.case_of(counts, lines))
    }

    /// About how many requests the step needs in all to show the canary good. `None` once it has.
    pub(super) fn needed_to_pass(&self, lines: &Lines) -> Option<f64> {
        let [baseline, canary] = self.step;
        let line = lines.good_enough(Some(baseline).filter(|_| !self.is_alone));
        (!self.step_test.is_proven())
            .then(|| canary.requests() as f64 + self.step_test.needs(line, canary))
    }

    pub(super) fn doubt(&self, lines: &Lines) -> Option<Suspected> {
        let by_trend = self.trend.suspicion().map(|suspicion| {
            let case = self.case_of(self.case, lines);
            (suspicion, self.rollback_test.needs(lines.too_bad(case.baseline), case.canary), case)
        });
        let by_streak =
            self.streak.suspicion(lines, self.is_alone, self.now).map(|(suspicion, more)| {
                let counts = [self.streak.baseline(), self.streak.canary()];
                (suspicion, Some(more as f64), self.case_of(counts, lines))
            });
        // One user's failures decide nothing, but somebody must have been served before all are.
        let [baseline, canary] = self.run;
        let has_served_nobody = matches!(lines.measure, Measure::Errors | Measure::Refused)
            && canary.bad > 0
            && canary.good == 0
            && baseline.bad_share() < 0.5
            && lines.gross(Some(baseline)) <= 1.0
            && self.now - self.last_bad <= UNPROVEN_FOR;
        let unproven =
            has_served_nobody.then(|| (Suspicion::Fair, Some(3.0), self.case_of(self.run, lines)));
        [unproven, by_trend, by_streak]
            .into_iter()
            .flatten()
            .max_by_key(|(suspicion, ..)| *suspicion)
    }
}
