//! Moves one rollout's state on, a second at a time.

mod advance;
mod bake;
mod gates;
mod judgement;
mod orders;
mod rollback;
mod workloads;

use std::mem::take;
use std::time::Duration;

pub(super) use self::advance::Rise;
use self::bake::Watch;
use self::gates::Stop;
use super::calls::CallSchedule;
use super::judge::{Circumstances, Judge};
use super::state::Progress;
use super::words::span;
use super::{Call, Cause, Decision, Fleet, Kind, Report, Sample, Seen, Stage, State, Verdict};
use crate::model::{Name, Origin, Percent, Release, Rollout};

/// How long past `min_step` a wait may last before it is reported as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(600);

/// How much of a step is left at least, when a shared outage ends.
const AFTER_OUTAGE: Duration = Duration::from_secs(15);

pub(crate) struct Machine {
    state: State,
    judge: Judge,
    calls: CallSchedule,
    /// The decisions made since the last `take_decisions`.
    decisions: Vec<Decision>,
    /// Why the promotion under way began. It is not stored, so a restart forgets it.
    promotion_grounds: Option<String>,
    /// The rise that this tick has earned, and why, until it is made or held for a partner.
    earned: Option<(Rise, String)>,
    /// What the bake remembers from second to second.
    watch: Watch,
    /// The seconds by which outages and slight suspicions have delayed this run.
    delay: u64,
    /// The ready pods that the canary had when its wait for more began, and that wait's seconds.
    stall: (u32, u64),
    last_run: u32,
    now: i64,
    /// A workload's fleet, baseline pods and canary pods at the last tick.
    seen: Option<(Fleet, Pods, Pods)>,
}

/// What the runner has observed for one tick.
#[derive(Debug, Default)]
pub(crate) struct Facts {
    pub(crate) baseline: Pods,
    pub(crate) canary: Pods,
    /// `None` unless the rollout is a workload's.
    pub(crate) fleet: Option<Fleet>,
    /// No probe has connected to the canary since the last tick. See [`Machine::needs_probe`].
    pub(crate) is_out_of_reach: bool,
    /// The name and report of every serving replica, with `None` for one that cannot be reached.
    pub(crate) replicas: Vec<(String, Option<Report>)>,
    /// Replicas that answer though their Lease has expired. No step waits for them.
    pub(crate) cut_off: Vec<(String, Report)>,
}

/// The endpoints of one side.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Pods {
    pub(crate) total: u32,
    /// The endpoints that pass their readiness probe, and their health check if there is one.
    pub(crate) ready: u32,
    /// The endpoints that neither fail a health check nor are ejected.
    pub(crate) usable: u32,
}

impl Machine {
    /// New runs are numbered upwards from `seed`.
    pub(crate) fn new(state: State, seed: u32) -> Self {
        let (judge, calls, decisions, promotion_grounds, earned, watch, delay, now, seen) =
            Default::default();
        Self {
            state,
            judge,
            calls,
            decisions,
            promotion_grounds,
            earned,
            watch,
            delay,
            stall: (0, 0),
            last_run: seed,
            now,
            seen,
        }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn take_decisions(&mut self) -> Vec<Decision> {
        take(&mut self.decisions)
    }

    pub(crate) fn take_calls(&mut self) -> Vec<Call> {
        self.calls.take_calls()
    }

    pub(crate) fn record_verdict(&mut self, serial: u64, verdict: Verdict) {
        self.calls.record_verdict(serial, verdict);
    }

    /// Takes in what the route declares. Call it before `tick` and `obey`. `now` is in Unix seconds.
    pub(crate) fn declare(&mut self, release: &Release, now: i64) {
        self.now = now;
        let before = self.state.clone();
        self.state = State::under(Some(&before), release);
        if self.state.run == 0 {
            self.start(release, "");
            if release.settings.marks_as_rolled_back(&release.id)
                && self.state.baseline != self.state.canary
            {
                self.roll_back(Cause::Aborted, "the rollout names it in `rolled_back`");
            }
        } else if self.state.baseline != before.baseline && self.state.is_judged() {
            self.judge = Judge::default();
        }
        self.state.bake.take_if(|_| self.state.baseline == self.state.canary);
        let is_settled =
            self.state.baseline == self.state.canary || release.origin == Origin::Return;
        if is_settled && self.state.stage != Stage::Promoted {
            if release.origin != Origin::Route {
                return self.adopt(release);
            }
            let sentence = format!("Promoted `{}`: it is the baseline already.", release.to);
            self.enter(Stage::Promoted);
            self.decide(Kind::Promoted, sentence);
        }
    }

    /// Takes in that the route has no rollout any more, and means `declared`.
    pub(crate) fn remove(&mut self, declared: &Name, now: i64) {
        self.now = now;
        let (was, serving) = (self.state.stage, self.state.serving().clone());
        let undoes_promotion = serving != self.state.from && serving != *declared;
        self.state = self.state.removed(declared);
        if was == Stage::Removing {
            return;
        }
        self.enter(Stage::Removing);
        self.state.progress.waiting = Some(format!("`{declared}` to have a ready endpoint"));
        if self.state.sizing.is_some() {
            self.hand_back(was);
        } else if undoes_promotion {
            let sentence = format!(
                "The rollout was removed, which undoes the promotion of `{serving}`: traffic \
                 returns to `{declared}`, as the route declares, once that has a ready endpoint."
            );
            self.decide(Kind::PromotionUndone, sentence);
        } else {
            let sentence = format!("The rollout was removed: the route means `{declared}` again.");
            self.decide(Kind::Removed, sentence);
        }
    }

    /// Counts a second of a removal. It has no deadline, since giving up would only fail requests.
    pub(crate) fn tick_removal(&mut self) {
        let progress = &mut self.state.progress;
        progress.waited = STUCK_AFTER.as_secs().min(progress.waited + 1);
        progress.stuck = progress.waited == STUCK_AFTER.as_secs();
    }

    /// Whether the canary is near all traffic, and no request has shown that it answers at all.
    pub(crate) fn needs_probe(&self, settings: &Rollout) -> bool {
        let Seen { requests, errors, .. } = self.state.progress.evidence.canary;
        let is_last = self.state.forced
            || settings.skips_analysis()
            || settings.steps().after(self.state.step).is_none();
        self.state.stage.is_open() && is_last && errors >= requests
    }

    /// Makes this run a part of the release with that key.
    pub(super) fn join(&mut self, key: u32) {
        if key != self.state.release_key() {
            self.state.joined = Some(key);
        }
    }

    /// Judges one second, and holds or rolls back. A rise that it earns is left to [`Self::rise`],
    /// since other rollouts may have to earn it too.
    pub(crate) fn tick(&mut self, settings: &Rollout, facts: &Facts) {
        self.calls.tick();
        self.earned = None;
        self.see_pods(facts);
        self.confirm(facts);
        if !self.state.stage.is_open() {
            self.confirm_rollback(facts);
            self.withdraw(settings, facts);
            self.follow_update(facts);
            self.bake(settings, facts);
            return self.notify(settings);
        }
        self.judge_second(settings, facts);
        if !self.state.stage.is_open() {
            return;
        }
        let stop = self.end_if_superseded(facts).unwrap_or_else(|| self.advance(settings, facts));
        let stop = self.bound_wait_for_pods(stop, facts);
        let (min_step, deadline) =
            (settings.min_step(self.state.step), settings.deadline(self.state.step));
        let progress = &mut self.state.progress;
        match stop {
            Ok(()) => progress.waiting = None,
            Err(Stop::Fail(cause, why)) => self.roll_back(cause, &why),
            Err(Stop::Expected(what)) => (progress.waiting, progress.stuck) = (Some(what), false),
            Err(Stop::Wait(what) | Stop::Pods(what)) => {
                progress.waited += 1;
                let waited = Duration::from_secs(progress.waited);
                if waited >= deadline {
                    self.time_out(settings, &what, deadline);
                } else {
                    progress.stuck = waited >= (min_step + STUCK_AFTER).min(deadline / 2);
                    let left = span((deadline - waited).as_secs_f64());
                    progress.waiting = Some(format!("{what}; the deadline is in {left}"));
                }
            }
        }
    }

    /// Judges one second where nothing can be stored, so it may only take traffic from the canary.
    pub(crate) fn tick_as_deputy(&mut self, settings: &Rollout, facts: &Facts, now: i64) {
        self.now = now;
        self.see_pods(facts);
        match self.state.stage.is_open() {
            true => self.judge_second(settings, facts),
            false => self.bake(settings, facts),
        }
    }

    /// Weighs one second of an open rollout, and rolls it back if need be.
    fn judge_second(&mut self, settings: &Rollout, facts: &Facts) {
        match self.state.stage {
            // Once traffic is moving for good, there is no baseline, and nothing more is counted.
            Stage::Promoting => {}
            Stage::Baking => _ = self.judge_bake(settings, facts),
            _ => {
                if let Some((cause, why)) = self.weigh(settings, facts) {
                    self.roll_back(cause, &why);
                }
            }
        }
    }

    fn see_pods(&mut self, facts: &Facts) {
        // During a promotion no backend lists the baseline's pods, so their count would be wrong.
        let fleet = facts.fleet.filter(|_| self.state.stage != Stage::Promoting);
        self.seen = fleet.map(|fleet| (fleet, facts.baseline, facts.canary));
    }

    /// Returns the cause and the evidence, if the judge finds against the canary.
    fn weigh(&mut self, settings: &Rollout, facts: &Facts) -> Option<(Cause, String)> {
        let mut sample = Sample::default();
        let reports = facts.replicas.iter().filter_map(|(_, report)| report.as_ref());
        reports.filter(|it| it.run == self.state.run).for_each(|report| sample += &report.sample);
        let circumstances = Circumstances {
            baseline: facts.baseline,
            canary: facts.canary,
            weight: self.state.weight(),
        };
        let verdict = self.judge.weigh(&sample, circumstances, settings);
        self.state.progress.evidence = self.judge.evidence();
        if self.judge.is_in_outage() && self.state.bake.is_none() {
            // The step's clock stops, and the canary is then watched again before it passes.
            let (min_step, progress) =
                (settings.min_step(self.state.step), &mut self.state.progress);
            progress.observed =
                progress.observed.min(min_step.saturating_sub(AFTER_OUTAGE).as_secs());
            self.delay += 1;
        }
        verdict
    }

    fn start(&mut self, release: &Release, because: &str) {
        self.last_run = self.last_run.wrapping_add(1).max(1);
        (self.state.run, self.state.joined) = (self.last_run, Some(self.last_run));
        (self.judge, self.delay, self.watch, self.earned) = Default::default();
        self.enter(Stage::Starting);
        if self.state.baseline == self.state.canary || release.origin == Origin::Return {
            return;
        }
        let [baseline, canary] = self.state.titles();
        // A workload's id is a hash.
        let id = self.state.sizing.map_or(format!(" {}", self.state.id), |_| String::new());
        let how = match release.settings.skips_analysis() {
            true => "with no analysis".to_owned(),
            false => {
                let steps: Vec<_> = self.state.steps.iter().map(Percent::to_string).collect();
                format!("in steps of {}", steps.join(", "))
            }
        };
        let sentence = format!("Started{id}{because}: `{canary}` replaces `{baseline}` {how}.");
        self.decide(Kind::Started, sentence);
    }

    /// Begins a step or phase, which changes the traffic and has a deadline of its own.
    fn enter(&mut self, stage: Stage) {
        let state = &mut self.state;
        (state.stage, state.since, state.epoch) = (stage, self.now, state.epoch.wrapping_add(1));
        state.progress = Progress { evidence: state.progress.evidence, ..Default::default() };
        state.paused &= stage.is_open();
        (state.notified, self.earned, self.stall) = (false, None, (0, 0));
        state.sizing.iter_mut().for_each(|sizing| sizing.between = None);
        self.calls.forget();
    }

    fn time_out(&mut self, settings: &Rollout, what: &str, deadline: Duration) {
        let why = format!("the deadline of {deadline:?} passed while waiting for {what}");
        // The traffic has moved, and the canary had earned it.
        if self.state.stage == Stage::Promoting {
            return self.finish(settings, &format!(", though {why}"));
        }
        self.roll_back(Cause::Deadline, &format!("inconclusive, since {why}"));
    }

    fn decide(&mut self, kind: Kind, sentence: String) {
        let decision = Decision { at: self.now, kind, sentence };
        self.state.record(decision.clone());
        self.decisions.push(decision);
    }
}
