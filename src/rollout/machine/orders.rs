//! What each order does.

use super::Machine;
use crate::model::Release;
use crate::rollout::{Answer, Cause, Given, Kind, Order, Stage, State, Verb, words};

impl Machine {
    /// False if the order is for another run, or has been answered.
    pub(crate) fn awaits(&self, order: &Order) -> bool {
        let answered = self.state.answer.as_ref().map_or(0, |answer| answer.order.serial);
        order.run == self.state.run && order.serial > answered
    }

    /// Answers an order, if it [awaits](Self::awaits) that. Returns whether it was obeyed.
    pub(crate) fn obey(&mut self, order: &Order, release: &Release) -> bool {
        if !self.awaits(order) {
            return false;
        }
        let outcome = self.follow(order, release);
        self.answer(order, outcome.err().map(str::to_owned));
        outcome.is_ok()
    }

    pub(crate) fn answer(&mut self, order: &Order, refusal: Option<String>) {
        let order = Order { by: order.by.as_deref().map(words::printable), ..order.clone() };
        self.state.answer = Some(Answer { order, refusal });
    }

    /// Carries out an order, which may have been given to another part of the same release.
    pub(crate) fn follow(&mut self, order: &Order, release: &Release) -> Result<(), &'static str> {
        let before = self.state.clone();
        self.carry_out(order.verb, release)?;
        if self.state.differs_from(&before) {
            // An order that was obeyed outdates what the last tick waited for.
            self.state.progress.waiting.take_if(|_| self.state.stage.is_open());
            let by = order.by.as_deref().map(words::printable);
            self.state.note_order(Given { at: self.now, verb: order.verb, by });
        }
        Ok(())
    }

    fn undo(&mut self) -> Result<(), &'static str> {
        const WHY: &str = "a person said `undo`";
        let State { stage, baseline, .. } = &self.state;
        match self.state.last_promotion().map(|it| it.replaced) {
            Some(previous) if previous != *baseline => {
                let sentence = format!(
                    "Rolled back from `{baseline}` to `{previous}` after its promotion: {WHY}."
                );
                // Routes that declare the discredited baseline must not bring it back.
                self.state.former.push(baseline.clone());
                (self.state.baseline, self.state.previous) = (previous, None);
                self.state.bake = None;
                self.end_in_rollback(Cause::Undone, sentence);
            }
            Some(_) => self.roll_back(Cause::Undone, WHY),
            None if stage.is_open() => self.roll_back(Cause::Undone, WHY),
            None if stage.is_rolled_back() => {}
            None if self.state.sizing.is_some() => {
                return Err(
                    "its old pods are gone: apply the previous template, as `kubectl rollout undo` does",
                );
            }
            None => return Err("no earlier version is known"),
        }
        Ok(())
    }

    fn carry_out(&mut self, verb: Verb, release: &Release) -> Result<(), &'static str> {
        let weight = self.state.weight();
        match (verb, self.state.stage) {
            (Verb::Promote, Stage::Promoting | Stage::Promoted)
            | (Verb::Abort, Stage::RolledBack(_)) => {}
            (_, Stage::Removing) => return Err("it has been removed"),
            (Verb::Undo, _) => return self.undo(),
            (_, Stage::Promoted) => return Err("it has been promoted"),
            (Verb::Retry, _)
                if self.state.sizing.is_some() && self.state.may_have_canary_traffic() =>
            {
                return Err("the canary still has traffic: `abort` it, and wait for that to leave");
            }
            (Verb::Retry, _) => {
                let State { baseline, former, previous, .. } = self.state.clone();
                self.state = State {
                    baseline,
                    former,
                    previous,
                    ..State::afresh(Some(&self.state), release)
                };
                self.start(release, " again, since a person said `retry`");
            }
            (_, Stage::RolledBack(_)) => {
                return Err("it has been rolled back: `retry` starts it afresh");
            }
            (Verb::Abort, _) => self.roll_back(Cause::Aborted, "a person said `abort`"),
            (Verb::Pause, Stage::Promoting) => return Err("the canary already has all traffic"),
            (Verb::Pause, _) if self.state.paused => {}
            (Verb::Pause, _) => {
                (self.state.paused, self.state.forced) = (true, false);
                self.decide(
                    Kind::Paused,
                    format!("Paused at {weight} by a person; it is still judged."),
                );
            }
            (Verb::Resume, _) if self.state.paused => {
                self.state.paused = false;
                self.decide(Kind::Resumed, format!("Resumed at {weight} by a person."));
            }
            (Verb::Resume, Stage::AwaitingApproval) => self.approve("by a person"),
            (Verb::Resume, _) => return Err("it is not paused, and waits for no approval"),
            (Verb::Promote, _) => {
                (self.state.paused, self.state.forced, self.state.progress.waited) =
                    (false, true, 0);
            }
        }
        Ok(())
    }
}
