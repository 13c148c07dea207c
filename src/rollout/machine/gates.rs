//! Gates: the conditions that a rollout must meet to advance. A closed gate returns a [`Stop`].

use super::{Facts, Machine, Pods};
use crate::model::{Amount, Moment, Otherwise, Percent, Rollout};
use crate::rollout::{Cause, Kind, Question, Verdict};

const TRIES_AT_THE_END: u32 = 3;

/// Why a rollout does not advance. The text of a wait follows "waiting for".
pub(super) enum Stop {
    /// A wait that counts against the deadline.
    Wait(String),
    /// A wait for a workload's pods, which also counts against the workload's own deadline.
    Pods(String),
    /// A wait that does not count against the deadline, such as a pause or `min_step`.
    Expected(String),
    Fail(Cause, String),
}

/// Evaluates every gate, and returns the first failure, or else the first wait.
pub(super) fn all(gates: impl IntoIterator<Item = Result<(), Stop>>) -> Result<(), Stop> {
    let stops = gates.into_iter().filter_map(Result::err);
    stops.min_by_key(|stop| !matches!(stop, Stop::Fail(..))).map_or(Ok(()), Err)
}

impl Machine {
    pub(super) fn not_paused(&self) -> Result<(), Stop> {
        if self.seen.is_some_and(|(fleet, ..)| fleet.is_paused) {
            return Err(Stop::Expected(
                "the end of the pause in the workload's own spec".to_owned(),
            ));
        }
        match self.state.paused {
            true => Err(Stop::Expected("a person to resume it".to_owned())),
            false => Ok(()),
        }
    }

    /// Every replica answers, and routes by the present state.
    pub(super) fn applied(&self, facts: &Facts) -> Result<(), Stop> {
        let wanted = (self.state.run, self.state.epoch);
        facts.replicas.iter().try_for_each(|(name, report)| match report {
            Some(report) if (report.run, report.epoch) == wanted => Ok(()),
            Some(_) => Err(Stop::Wait(format!("{name} to apply {}", self.state.weight()))),
            None => Err(Stop::Wait(format!("an answer from {name}"))),
        })
    }

    pub(super) fn ready(&self, settings: &Rollout, facts: &Facts) -> Result<(), Stop> {
        let [baseline_title, canary_title] = self.state.titles();
        let lack = |name, Pods { ready, total, .. }, needed| {
            (ready < needed).then(|| {
                format!("ready endpoints: `{name}` has {ready} of {total}, and needs {needed}")
            })
        };
        // A workload needs one pod here. `make_room` waits for as many as the weight needs.
        if facts.fleet.is_some() {
            return lack(canary_title, facts.canary, 1).map(Stop::Pods).map_or(Ok(()), Err);
        }
        let enough =
            |name, pods, needed| lack(name, pods, needed).map(Stop::Wait).map_or(Ok(()), Err);
        let threshold = settings.ready_threshold.unwrap_or(Amount::Share(Percent::whole(50)));
        enough(canary_title, facts.canary, threshold.of(facts.canary.total))?;
        // The canary may be the fix for a baseline that is down or failing.
        let baseline = facts.baseline;
        if settings.ready_threshold.is_none()
            || baseline.ready == 0
            || !self.judge.has_healthy_baseline()
        {
            return Ok(());
        }
        enough(baseline_title, baseline, threshold.of(baseline.total).min(baseline.total))
    }

    /// The canary takes connections. Without a health check, "ready" does not show that.
    pub(super) fn answers(&self, settings: &Rollout, facts: &Facts) -> Result<(), Stop> {
        match self.needs_probe(settings) && facts.is_out_of_reach {
            true => Err(Stop::Wait(format!("`{}` to accept a connection", self.state.titles()[1]))),
            false => Ok(()),
        }
    }

    pub(super) fn no_outage(&self) -> Result<(), Stop> {
        match self.judge.is_in_outage() {
            true => Err(Stop::Wait("the end of an outage that both versions share".to_owned())),
            false => Ok(()),
        }
    }

    pub(super) fn webhooks(&mut self, settings: &Rollout, moment: Moment) -> Result<(), Stop> {
        let patience = if moment == Moment::End { TRIES_AT_THE_END } else { u32::MAX };
        let hooks = settings.webhooks.iter().flatten().filter(|hook| hook.is_called_on(moment));
        let gates: Vec<_> = hooks
            .map(|hook| {
                let mut asked = hook.clone();
                // An `end` webhook cannot fail the rollout, so it is retried even if set to fail.
                if moment == Moment::End {
                    asked.otherwise = Otherwise::Hold;
                }
                let verdict = self.calls.ask(Question::Webhook(asked, moment), patience);
                gate(
                    verdict,
                    Cause::Webhook,
                    format!("the {} webhook at {}", moment.word(), hook.url),
                )
            })
            .collect();
        // One `end` webhook's failure must not cut short the retries of the others.
        match moment {
            Moment::End if gates.iter().any(|gate| matches!(gate, Err(Stop::Wait(_)))) => {
                Err(Stop::Wait(String::new()))
            }
            _ => all(gates),
        }
    }

    pub(super) fn checks(&mut self, settings: &Rollout) -> Result<(), Stop> {
        all(settings.checks.iter().flatten().map(|check| {
            let verdict = self.calls.ask(Question::Check(check.clone()), u32::MAX);
            let query: String = check.query.trim().chars().take(120).collect();
            gate(verdict, Cause::Check, format!("the check {query:?}"))
        }))
    }

    /// Calls the `end` webhooks until each has passed or used up its tries.
    pub(super) fn notify(&mut self, settings: &Rollout) {
        if self.state.notified {
            return;
        }
        let outcome = self.webhooks(settings, Moment::End);
        self.state.notified = !matches!(outcome, Err(Stop::Wait(_)));
        if let Err(Stop::Fail(_, why)) = outcome {
            self.decide(Kind::WebhookFailed, format!("The outcome stands, though {why}."));
        }
    }
}

fn gate(verdict: Verdict, cause: Cause, who: String) -> Result<(), Stop> {
    match verdict {
        Verdict::Pass => Ok(()),
        Verdict::Hold(why) => Err(Stop::Wait(format!("{who}: {why}"))),
        Verdict::Fail(why) => Err(Stop::Fail(cause, format!("{who} failed: {why}"))),
    }
}
