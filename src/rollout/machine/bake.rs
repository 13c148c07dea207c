//! The time in which a canary has all traffic, and is still judged: after a route's promotion, and
//! before a workload's.
//!
//! The baseline has no traffic then, so the canary is held against its record. That cannot tell a
//! broken release from a broken dependency, which going back would not mend. So it only starts a
//! comparison, and the promotion is undone only if the baseline does better at the same moment.

use super::gates::Stop;
use super::{Facts, Machine};
use crate::model::{Percent, Rollout};
use crate::rollout::state::Bake;
use crate::rollout::words::span;
use crate::rollout::{Cause, Kind, Stage, State};

/// The seconds of a comparison that do not count: the canary may still be recovering from an outage.
const SETTLING: u32 = 5;
const SHORTEST_COMPARISON: u32 = 25;
const LONGEST_COMPARISON: u32 = 300;
/// The seconds between the first two comparisons. Each later pause is twice as long.
const FIRST_PAUSE: u32 = 30;
/// For how many seconds the status tells of a fault that cannot be undone.
const TOLD_FOR: u32 = 30;
const COMPARISON: &str = "the comparison to end";

#[derive(Default)]
pub(super) struct Watch {
    /// The seconds that the present comparison has lasted, and how many have ended.
    comparing_for: u32,
    comparisons: u32,
    pause_left: u32,
    /// A fault that cannot be undone, and for how many more seconds it is told of.
    told: Option<(String, u32)>,
}

impl Machine {
    /// Runs one second of the bake that follows a verdict, if there is one.
    pub(super) fn bake(&mut self, settings: &Rollout, facts: &Facts) {
        let is_judged = self.state.stage == Stage::Promoted;
        if self.state.bake.is_some() && (!is_judged || self.judge_bake(settings, facts)) {
            self.state.progress.observed += 1;
            self.count_down(settings);
        }
    }

    /// Judges one second. Returns false while the canary is in doubt.
    pub(super) fn judge_bake(&mut self, settings: &Rollout, facts: &Facts) -> bool {
        let Some(bake) = self.state.bake else { return true };
        self.judge.begin_bake(bake.record);
        let fault = self.weigh(settings, facts);
        if bake.is_comparing {
            self.compare(fault, settings);
            return false;
        } else if self.watch(fault, facts) {
            return false;
        } else if self.judge.is_held_back() {
            self.tell_of_fault("it fails request after request, so its traffic is held back");
        }
        !self.judge.is_held_back()
    }

    pub(super) fn begin_bake(&mut self, why: String) {
        let record = self.state.progress.evidence.baseline;
        self.enter(Stage::Baking);
        (self.state.step, self.state.bake) =
            (Some(Percent::ALL), Some(Bake { record, is_comparing: false }));
        let [baseline, canary] = self.state.titles();
        let sentence =
            format!("`{canary}` now gets all traffic, while the pods of `{baseline}` stay: {why}.");
        self.decide(Kind::Stepped, sentence);
        self.state.progress.waiting = Some("every replica to apply 100%".to_owned());
        self.promotion_grounds = Some(why);
    }

    /// Counts a second of a workload's bake. Once it is over, returns the grounds for the promotion.
    pub(super) fn baked(&mut self, settings: &Rollout) -> Result<String, Stop> {
        if self.state.is_comparing() {
            return Err(Stop::Wait(COMPARISON.to_owned()));
        }
        self.state.progress.observed += 1;
        match (&self.watch.told, self.state.bake_left(settings)) {
            (Some((fault, _)), _) => Err(Stop::Wait(fault.clone())),
            (None, 0) => {
                Ok(self.promotion_grounds.clone().unwrap_or("it passed its bake".to_owned()))
            }
            (None, left) => Err(Stop::Expected(format!(
                "the bake to end: the old pods stay for {} more",
                span(left as f64)
            ))),
        }
    }

    /// Ends the bake once it has lasted long enough.
    pub(super) fn count_down(&mut self, settings: &Rollout) {
        match self.state.bake_left(settings) {
            0 => self.state.end_bake(),
            left => self.state.progress.bake_left = self.state.bake.map(|_| left),
        }
    }

    /// Holds the canary against the baseline's record. Returns whether a comparison begins.
    fn watch(&mut self, fault: Option<(Cause, String)>, facts: &Facts) -> bool {
        self.watch.pause_left = self.watch.pause_left.saturating_sub(1);
        self.watch.told =
            self.watch.told.take().and_then(|(fault, left)| Some((fault, left.checked_sub(1)?)));
        if self.watch.told.is_none() {
            (self.state.progress.waiting, self.state.progress.stuck) = (None, false);
        }
        let Some((_, why)) = fault else { return false };
        self.judge.reopen();
        let [baseline, canary] = self.state.titles().map(str::to_owned);
        let obstacle = if facts.baseline.ready.min(facts.baseline.usable) == 0 {
            "has no usable endpoint"
        } else if self.judge.do_stand_ins_fail() {
            "now fails those requests too"
        } else if self.watch.pause_left > 0 {
            "did no better when the two were compared"
        } else {
            self.set_comparing(true);
            let share = self.state.weight().rest();
            let sentence = format!(
                "`{baseline}` gets {share} for now, to show whether `{canary}` is at fault: {why}."
            );
            self.decide(Kind::Stepped, sentence);
            return true;
        };
        self.tell_of_fault(&format!("{why}. Nothing is undone, since `{baseline}` {obstacle}"));
        self.state.progress.stuck = true;
        false
    }

    fn tell_of_fault(&mut self, why: &str) {
        let fault = format!("`{}` to recover: {why}", self.state.titles()[1]);
        (self.state.progress.waiting, self.watch.told) =
            (Some(fault.clone()), Some((fault, TOLD_FOR)));
    }

    fn compare(&mut self, fault: Option<(Cause, String)>, settings: &Rollout) {
        self.watch.comparing_for += 1;
        let (seconds, seen) = (self.watch.comparing_for, self.judge.evidence().baseline);
        let has_served = seen.requests >= seen.errors + 3;
        let conclusion = match fault {
            _ if !self.judge.has_healthy_baseline() && seen.errors + seen.slow > 0 => {
                "the baseline does no better"
            }
            Some((cause, why)) if seconds > SETTLING && has_served => {
                return self.roll_back(cause, &why);
            }
            _ if seconds == SETTLING => return self.judge.reopen(),
            _ if seconds >= LONGEST_COMPARISON => "it was not shown to be worse than the baseline",
            None if seconds >= SHORTEST_COMPARISON && self.judge.doubt(settings).is_none() => {
                "it does no worse than the baseline"
            }
            _ => return,
        };
        self.judge.reopen();
        self.watch.pause_left = FIRST_PAUSE << self.watch.comparisons.min(10);
        self.watch.comparisons += 1;
        self.set_comparing(false);
        self.decide(
            Kind::Stepped,
            format!("`{}` gets all traffic again: {conclusion}.", self.state.titles()[1]),
        );
    }

    fn set_comparing(&mut self, is_comparing: bool) {
        self.state.set_comparing(is_comparing);
        self.state.epoch = self.state.epoch.wrapping_add(1);
        (self.watch.comparing_for, self.watch.told) = (0, None);
        let waiting = is_comparing.then(|| COMPARISON.to_owned());
        (self.state.progress.waiting, self.state.progress.stuck) = (waiting, false);
        if is_comparing {
            self.begin_step();
        }
    }
}

impl State {
    /// In seconds.
    pub(crate) fn bake_left(&self, settings: &Rollout) -> u64 {
        settings.bake(self.sizing.is_some()).as_secs().saturating_sub(self.progress.observed)
    }

    pub(crate) fn end_bake(&mut self) {
        if self.bake.take().is_some() && self.stage == Stage::Promoted {
            (self.progress.waiting, self.progress.stuck) = (None, false);
        }
        self.progress.bake_left = None;
    }

    pub(crate) fn set_comparing(&mut self, is_comparing: bool) {
        let bake =
            self.bake.as_mut().filter(|_| matches!(self.stage, Stage::Baking | Stage::Promoted));
        bake.into_iter().for_each(|bake| bake.is_comparing = is_comparing);
    }
}
