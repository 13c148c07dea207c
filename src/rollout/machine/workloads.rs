//! What differs where the two sides are revisions of one workload.

use std::time::Duration;

use super::gates::Stop;
use super::{Facts, Machine};
use crate::model::{Amount, Origin, Percent, Release, Rollout};
use crate::rollout::{Cause, Kind, Stage};

/// After this long, a bad canary's last users leave it whatever the baseline's size.
const LONGEST_WITHDRAWAL: Duration = Duration::from_secs(300);

impl Machine {
    /// Ends at once a release whose revision is the baseline already.
    pub(super) fn adopt(&mut self, release: &Release) {
        let sentence = match release.origin {
            Origin::Unjudged(why) => {
                format!(
                    "Revision `{}` was not judged: {why}, so traffic follows its ready pods.",
                    release.to
                )
            }
            _ => format!("Revision `{}` is the stable one, and needs no analysis.", release.to),
        };
        self.enter(Stage::Promoted);
        self.state.notified = true;
        let is_unjudged = matches!(release.origin, Origin::Unjudged(_));
        self.decide(if is_unjudged { Kind::NotJudged } else { Kind::Promoted }, sentence);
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
        let canary = &self.state.canary;
        let sentence = format!(
            "Revision `{canary}` was not judged to the end: {why}, and it alone has ready pods, so it is the next baseline."
        );
        self.enter(Stage::Promoted);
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
                self.state.canary
            );
            self.decide(Kind::Stepped, sentence);
        }
        let canary = &self.state.canary;
        Err(Stop::Wait(format!(
            "ready pods: `{canary}` has {ready}, and needs {} for {aim}",
            enough(need)
        )))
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
            let (ready, baseline) = (facts.baseline.ready, &self.state.baseline);
            self.state.progress.waiting = Some(format!(
                "pods to take back the last {left}: `{baseline}` has {ready} ready of {}",
                fleet.replicas
            ));
        }
    }

    /// Records that the annotation is gone, so that the workload's own controller takes over.
    pub(super) fn hand_back(&mut self, was: Stage) {
        let canary = &self.state.canary;
        let (kind, consequence) = match was {
            Stage::Promoted => (Kind::Removed, "the workload is an ordinary one again".to_owned()),
            Stage::RolledBack(_) => (
                Kind::Released,
                format!("revision `{canary}` goes out to every pod, though it was rolled back"),
            ),
            _ => (Kind::Released, format!("revision `{canary}` goes out to every pod, unjudged")),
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
