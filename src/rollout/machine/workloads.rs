//! What differs where the two sides are revisions of one workload.

use std::time::Duration;

use super::gates::Stop;
use super::{Facts, Machine};
use crate::model::{Amount, Origin, Percent, Release, Rollout};
use crate::rollout::{Cause, Kind, Stage, Update};

/// After this long, a bad canary's last users leave it whatever the baseline's size.
const LONGEST_WITHDRAWAL: Duration = Duration::from_secs(300);

/// At most this long before a step ends, the pods for the next are started.
const HEAD_START: Duration = Duration::from_secs(30);
const UPDATE: &str = "Kubernetes to finish its rolling update";

impl Machine {
    /// Leaves a release to the workload's own controller.
    pub(super) fn adopt(&mut self, release: &Release) {
        let [baseline, canary] = self.state.titles();
        let (kind, sentence) = match release.origin {
            Origin::Unjudged(why) => (
                Kind::NotJudged,
                format!("`{canary}` is not judged: {why}, so traffic follows its ready pods."),
            ),
            Origin::Return => (
                Kind::Promoted,
                format!("`{canary}` takes the place of `{baseline}` again, and needs no analysis."),
            ),
            _ => (
                Kind::Promoted,
                format!("`{canary}` is the stable revision, and needs no analysis."),
            ),
        };
        self.enter(Stage::Promoted);
        (self.state.notified, self.state.bake) = (true, None);
        self.state.progress.waiting = Some(UPDATE.to_owned());
        self.decide(kind, sentence);
    }

    /// Says how such a release goes, until it is complete.
    pub(super) fn follow_update(&mut self, facts: &Facts) {
        let Some(fleet) = facts.fleet.filter(|_| self.state.is_updating()) else { return };
        let progress = &mut self.state.progress;
        progress.stuck = fleet.update == Update::TimedOut;
        progress.waiting = match fleet.update {
            Update::UnderWay => Some(UPDATE.to_owned()),
            Update::TimedOut => Some(format!("{UPDATE}, which has exceeded its progress deadline")),
            Update::Complete => None,
        };
    }

    /// Records what else has changed with this run's release.
    pub(crate) fn note_changed(&mut self, run: u32, changed: Vec<String>) {
        if self.state.run == run {
            self.state.changed = changed;
        }
    }

    /// The canary has the pods for its traffic. While it has none, the baseline serves its users.
    pub(super) fn has_pods(&self, facts: &Facts) -> Result<(), Stop> {
        match facts.fleet {
            Some(fleet) if fleet.replicas == 0 => {
                Err(Stop::Expected("the workload to have replicas".to_owned()))
            }
            Some(fleet) if fleet.is_replacing && self.state.weight() > Percent::NONE => {
                Err(Stop::Pods(format!("the pods of `{}` to be replaced", self.state.titles()[1])))
            }
            _ => Ok(()),
        }
    }

    /// Gives up on pods when the workload's own controller would.
    pub(super) fn bound_wait_for_pods(
        &mut self,
        stop: Result<(), Stop>,
        facts: &Facts,
    ) -> Result<(), Stop> {
        let (ready, (most, seconds)) = (facts.canary.ready, self.stall);
        let (Err(Stop::Pods(what)), Some(patience)) =
            (&stop, facts.fleet.and_then(|it| it.patience))
        else {
            self.stall = (0, 0);
            return stop;
        };
        self.stall = if ready > most { (ready, 1) } else { (most, seconds + 1) };
        if self.stall.1 < patience.as_secs() {
            return stop;
        }
        let why = format!(
            "its `progressDeadlineSeconds` of {patience:?} passed while waiting for {what}"
        );
        Err(Stop::Fail(Cause::Deadline, why))
    }

    /// Aims at the next weight shortly before a step ends, so that no time is lost to starting pods.
    pub(super) fn start_pods_early(&mut self, settings: &Rollout, facts: &Facts) {
        let min_step = settings.min_step(self.state.step);
        let left = min_step.saturating_sub(Duration::from_secs(self.state.progress.observed));
        let is_due = left <= HEAD_START.min(min_step / 2) && !self.needs_approval(settings);
        if facts.fleet.is_some_and(|fleet| fleet.keeps_baseline) && is_due {
            let next = settings.steps().after(self.state.step).map_or(Percent::ALL, |it| it.weight);
            self.state.sizing.iter_mut().for_each(|sizing| sizing.aim = next);
        }
    }

    /// Records the weight once every replica has applied it. Only then may pods follow it.
    pub(super) fn confirm(&mut self, facts: &Facts) {
        let (weight, is_applied) = (self.state.weight(), self.applied(facts).is_ok());
        if let Some(sizing) = self.state.sizing.as_mut().filter(|_| is_applied) {
            sizing.confirmed = weight;
        }
    }

    /// Ends a release that the workload has moved on from. `None` if it has not.
    pub(super) fn end_if_superseded(&mut self, facts: &Facts) -> Option<Result<(), Stop>> {
        facts.fleet.filter(|fleet| fleet.is_superseded && self.state.stage != Stage::Promoting)?;
        let why = "the workload has changed again";
        if facts.baseline.ready > 0
            || facts.canary.ready == 0
            || self.state.weight() == Percent::NONE
        {
            return Some(Err(Stop::Fail(Cause::Superseded, why.to_owned())));
        }
        let [_, canary] = self.state.titles();
        let sentence = format!(
            "`{canary}` was not judged to the end: {why}, and it alone has ready pods, so it is the next baseline."
        );
        self.enter(Stage::Promoted);
        self.state.bake = None;
        self.decide(Kind::NotJudged, sentence);
        Some(Ok(()))
    }

    /// Waits for the pods that `aim` needs. If the baseline must shrink first, moves as much traffic
    /// as the canary's pods can carry.
    pub(super) fn make_room(
        &mut self,
        aim: Percent,
        settings: &Rollout,
        facts: &Facts,
    ) -> Result<(), Stop> {
        let (Some(fleet), Some(sizing)) = (facts.fleet, self.state.sizing.as_mut()) else {
            return Ok(());
        };
        sizing.aim = aim;
        let (need, room, ready) = (fleet.need(aim), fleet.room(&self.state), facts.canary.ready);
        let threshold = settings.ready_threshold.unwrap_or(Amount::Share(Percent::whole(90)));
        let enough = |pods: u32| threshold.of(pods).min(pods);
        if room >= need && ready >= enough(need) {
            return Ok(());
        }
        let between = fleet.share_of(room).min(aim);
        if room < need && ready >= enough(room) && between > self.state.weight() {
            self.move_between(between);
            self.state.progress.waited = 0;
            let sentence = format!(
                "`{}` now gets {between} on the way to {aim}: its {ready} ready pods carry that much, \
                 and the baseline must shrink before it can have more.",
                self.state.titles()[1]
            );
            self.decide(Kind::Stepped, sentence);
        }
        let ([_, canary], needed) = (self.state.titles(), enough(need));
        Err(Stop::Pods(format!("ready pods: `{canary}` has {ready}, and needs {needed} for {aim}")))
    }

    /// What a rollback must leave on the canary for now, so as not to flood the baseline.
    pub(super) fn overflow(&self) -> Percent {
        match self.seen {
            // With no pod on one side, there is nothing to flood or nothing to wait on.
            Some((_, baseline, canary)) if baseline.ready == 0 || canary.ready == 0 => {
                Percent::NONE
            }
            Some((fleet, baseline, _)) => fleet.overflow(baseline.ready).min(self.state.weight()),
            None => self.state.weight(),
        }
    }

    /// After a rollback, moves traffic back as fast as the baseline's ready pods can take it.
    pub(super) fn withdraw(&mut self, settings: &Rollout, facts: &Facts) {
        let Some(fleet) = facts.fleet.filter(|_| self.state.is_moving()) else { return };
        let longest = settings.deadline(None).min(LONGEST_WITHDRAWAL);
        let is_late = Duration::from_secs(self.state.progress.waited) >= longest;
        let left = if is_late { Percent::NONE } else { self.overflow() };
        if left < self.state.weight() {
            self.move_between(left);
        } else if let Some(sizing) = self.state.sizing.as_mut().filter(|_| is_late) {
            sizing.confirmed = Percent::NONE;
        }
        self.state.progress.waited += 1;
        if left > Percent::NONE {
            let (ready, [baseline, _]) = (facts.baseline.ready, self.state.titles());
            self.state.progress.waiting = Some(format!(
                "pods to take back the last {left}: `{baseline}` has {ready} ready of {}",
                fleet.replicas
            ));
        }
    }

    /// Records that the annotation is gone, so that the workload's own controller takes over.
    pub(super) fn hand_back(&mut self, was: Stage) {
        let [_, canary] = self.state.titles();
        // A rollback holds until the template changes, with or without the annotation.
        let (kind, consequence) = match was.is_open() {
            true => (Kind::Released, format!("`{canary}` goes out to every pod, unjudged")),
            false => (Kind::Removed, "the workload is an ordinary one again".to_owned()),
        };
        self.decide(kind, format!("The rollout was removed: {consequence}."));
    }

    fn move_between(&mut self, between: Percent) {
        if let Some(sizing) = &mut self.state.sizing {
            sizing.between = Some(between);
            self.state.epoch = self.state.epoch.wrapping_add(1);
        }
    }
}
