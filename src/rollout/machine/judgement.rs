//! The gates that ask the judge, and how their waits are told: for what, how much and how long.

use std::time::Duration;

use super::Machine;
use super::gates::Stop;
use crate::model::{Percent, Rollout};
use crate::rollout::judge::{Doubt, Suspicion};
use crate::rollout::words::{requests, roughly, span};

/// The most that outages and slight suspicions together may add to a run. With the default steps a
/// good release is then still promoted within four minutes.
const LONGEST_DELAY: Duration = Duration::from_secs(50);
/// How long a judge that has taken over must watch a step, since it has lost the evidence.
const AFTER_RESTART: Duration = Duration::from_secs(60);

impl Machine {
    fn is_at_last_step(&self, settings: &Rollout) -> bool {
        settings.steps().after(self.state.step).is_none()
    }

    /// The canary does not look worse. Before the last step only a strong suspicion holds it, since a
    /// heavier step settles a weak one far sooner.
    pub(super) fn unsuspected(&self, settings: &Rollout) -> Result<(), Stop> {
        if self.judge.is_held_back() {
            return Err(Stop::Wait(
                "the canary to recover: it fails request after request, so its traffic is held back".to_owned(),
            ));
        }
        let least =
            if self.is_at_last_step(settings) { Suspicion::Fair } else { Suspicion::Strong };
        let doubt = self.judge.doubt(settings).filter(|doubt| doubt.suspicion >= least);
        let Some(Doubt { evidence, requests_needed, .. }) = doubt else { return Ok(()) };
        let outlook = requests_needed.map(|needed| {
            format!(
                "; about {} more will decide, {}",
                requests(roughly(needed)),
                self.time_for(needed)
            )
        });
        Err(Stop::Wait(format!(
            "the canary to do better: {evidence}{}",
            outlook.unwrap_or_default()
        )))
    }

    /// At the end of the last step, a canary that is still cold or slightly suspect is watched longer.
    pub(super) fn settled(&mut self, settings: &Rollout) -> Result<(), Stop> {
        if !self.is_at_last_step(settings) {
            return Ok(());
        } else if self.judge.is_still_cold() {
            let most = span(settings.warm_up().as_secs_f64() + 10.0);
            return Err(Stop::Wait(format!(
                "the canary to warm up: it is still slow, which is forgiven for {most} at most"
            )));
        }
        let longest = settings.min_step(self.state.step).min(LONGEST_DELAY).as_secs();
        let doubt = self.judge.doubt(settings).filter(|_| self.delay < longest);
        let Some(Doubt { evidence, .. }) = doubt else { return Ok(()) };
        let left = span((longest - self.delay) as f64);
        self.delay += 1;
        Err(Stop::Expected(format!("a closer look, for {left} more at most: {evidence}")))
    }

    /// With `advance_when_quiet = false`, the step's requests have shown the canary to be good.
    pub(super) fn proven(&self, settings: &Rollout) -> Result<(), Stop> {
        // At 0% there is nothing to see: webhooks, checks and people decide.
        if settings.advances_when_quiet() || self.state.weight() == Percent::NONE {
            return Ok(());
        }
        let Some((seen, needed)) = self.judge.shortfall(settings) else { return Ok(()) };
        let (all, time) = (requests(roughly(needed)), self.time_for(needed - seen as f64));
        Err(Stop::Wait(format!(
            "more traffic: the canary has had {seen} of about {all} in this step, {time}"
        )))
    }

    fn time_for(&self, requests: f64) -> String {
        match self.judge.rate() {
            0.0 => "and none is arriving".to_owned(),
            rate => format!("which takes {} more at this rate", span(requests / rate)),
        }
    }

    pub(super) fn old_enough(&self, settings: &Rollout) -> Result<(), Stop> {
        let min_step = settings.min_step(self.state.step);
        let unseen = min_step.min(AFTER_RESTART).as_secs_f64() - self.judge.seconds as f64;
        let left = unseen.max(min_step.as_secs_f64() - self.state.progress.observed as f64);
        if left <= 0.0 {
            return Ok(());
        }
        let later = settings.steps().iter().filter(|step| Some(step.weight) > self.state.step);
        let later: f64 = later.map(|step| settings.min_step(Some(step.weight)).as_secs_f64()).sum();
        let (left, all) = (span(left), span(left + later));
        Err(Stop::Expected(format!(
            "the step to have lasted {min_step:?}: {left} more, and about {all} until the last has passed"
        )))
    }
}
