//! Rollbacks: those that this machine decides, and those that are decided elsewhere.

use super::{Facts, Machine};
use crate::model::Percent;
use crate::rollout::{Cause, Kind, Report, Stage, State};

impl Machine {
    pub(super) fn roll_back(&mut self, cause: Cause, why: &str) {
        let left = self.state.sizing.map_or(Percent::NONE, |_| self.overflow());
        self.roll_back_but(left, cause, why);
    }

    /// `left` stays on a workload's canary, until the baseline has the pods for it.
    fn roll_back_but(&mut self, left: Percent, cause: Cause, why: &str) {
        let (State { stage, step, changed, .. }, [baseline, canary]) =
            (&self.state, self.state.titles());
        let left = Some(left).filter(|left| *left > Percent::NONE);
        let when = match (stage, step) {
            (Stage::Promoted, _) => " after its promotion".to_owned(),
            (_, Some(weight)) => format!(" at {weight}"),
            (_, None) => String::new(),
        };
        let rest =
            left.map(|left| format!("; the last {left} follows as the baseline regains its pods"));
        let rest = rest.unwrap_or_default();
        let mut sentence = match cause {
            Cause::Superseded => format!("`{canary}` was replaced{when}: {why}{rest}."),
            _ => format!("Rolled back from `{canary}` to `{baseline}`{when}: {why}{rest}."),
        };
        if !changed.is_empty() && cause != Cause::Superseded {
            sentence +=
                &format!(" What changed with it is not rolled back: {}.", changed.join(", "));
        }
        // One `undo` goes back by one release, however often it is said.
        self.state
            .previous
            .take_if(|_| self.state.stage == Stage::Promoted || cause == Cause::Undone);
        if self.state.stage == Stage::Promoted {
            self.state.step = Some(Percent::ALL);
        }
        let has_open_tabs = self.state.sizing.is_none() && self.state.weight() > Percent::NONE;
        self.state.bake = has_open_tabs.then(Default::default);
        self.state.sizing.iter_mut().for_each(|sizing| sizing.between = left);
        self.end_in_rollback(cause, sentence);
    }

    pub(super) fn end_in_rollback(&mut self, cause: Cause, sentence: String) {
        let sizing = self.state.sizing;
        self.enter(Stage::RolledBack(cause));
        self.state.sizing = sizing;
        self.state.progress.waiting = Some("every replica to apply the rollback".to_owned());
        let kind = if cause == Cause::Superseded { Kind::Superseded } else { Kind::RolledBack };
        self.decide(kind, sentence);
    }

    /// Takes over a rollback that a replica or an earlier leader has applied.
    pub(crate) fn adopt_rollback(&mut self, theirs: &State) {
        let (Stage::RolledBack(cause), Some(decision)) = (theirs.stage, theirs.rollback()) else {
            return;
        };
        if !self.state.yields_to(theirs) {
            return;
        }
        let state = &mut self.state;
        (state.baseline, state.previous) = (theirs.baseline.clone(), theirs.previous.clone());
        state.step = theirs.step.max(state.step);
        (state.bake, state.epoch) = (theirs.bake, state.epoch.max(theirs.epoch.saturating_sub(1)));
        state.sizing.iter_mut().for_each(|it| it.between = theirs.sizing.and_then(|it| it.between));
        let serial = |state: &State| state.answer.as_ref().map(|answer| answer.order.serial);
        if serial(theirs) > serial(state) {
            (state.answer, state.orders) = (theirs.answer.clone(), theirs.orders.clone());
        }
        self.end_in_rollback(cause, decision.sentence.clone());
    }

    /// Names the replicas that may still send to the canary.
    pub(crate) fn confirm_rollback(&mut self, facts: &Facts) {
        if !self.state.is_rolling_back() {
            return;
        }
        let State { run, epoch, .. } = self.state;
        let is_behind = |report: &Report| report.run == run && report.epoch < epoch;
        let serving = facts.replicas.iter().map(|(name, report)| (name, report.as_ref()));
        let all = serving.chain(facts.cut_off.iter().map(|(name, report)| (name, Some(report))));
        let behind = all.filter(|(_, report)| report.is_none_or(is_behind));
        let behind = Vec::from_iter(behind.map(|(name, _)| name.as_str())).join(", ");
        self.state.progress.waiting =
            (!behind.is_empty()).then(|| format!("{behind} to apply the rollback"));
    }
}

impl State {
    /// This state after a replica has found that the canary serves nobody.
    pub(crate) fn convicted(&self, cause: Cause, why: &str, now: i64) -> Self {
        let mut machine = Machine { now, ..Machine::new(self.clone(), 0) };
        machine.roll_back_but(Percent::NONE, cause, why);
        machine.state
    }

    /// This state after `partner`, a part of the same release, was rolled back to the state `theirs`.
    pub(crate) fn following(&self, partner: &str, theirs: &Self, now: i64) -> Option<Self> {
        let Stage::RolledBack(cause) = theirs.stage else { return None };
        let is_shared = self.is_judged() && self.release_key() == theirs.release_key();
        // Neither says anything against the canary, but a release that is under way ends as one.
        let is_spared =
            cause == Cause::Superseded || cause == Cause::Deadline && !self.stage.is_open();
        (is_shared && !is_spared).then(|| {
            let mut machine = Machine { now, ..Machine::new(self.clone(), 0) };
            let why = theirs.rollback().and_then(|it| Some(it.sentence.split_once(": ")?.1));
            let why = why.unwrap_or_default().trim_end_matches('.');
            machine.roll_back(cause, &format!("it is one release with `{partner}`, where {why}"));
            machine.state
        })
    }
}
