//! Whether the baseline is fit to compare with, and if not, whether the canary shares its trouble.

use super::Scene;
use super::recent::{Seconds, Stretch, WINDOW};
use crate::model::Rollout;

const FAILING_SHARE: f64 = 0.05;
const FAILING_COUNT: u64 = 5;
/// The sides of an outage recover apart: an ejected endpoint is tried again only after up to 10 s.
const GRACE: u32 = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Compared,
    /// There is no healthy baseline, so the ceilings apply.
    Alone,
    /// Both fail. While that is `severe`, nothing counts against the canary.
    Shared { severe: bool },
}

#[derive(Default)]
pub(super) struct Outage {
    pub(super) mode: Mode,
    /// As of the canary's last requests, which on a quiet route may be older than the window.
    canary_fails: bool,
    grace: u32,
}

impl Outage {
    /// Each measure has the baseline's seconds, and then the canary's.
    pub(super) fn assess(
        &mut self,
        errors: &[Seconds; 2],
        slow: &[Seconds; 2],
        scene: Scene,
        settings: &Rollout,
    ) -> Mode {
        let [baseline, canary] = errors.each_ref().map(|seconds| seconds.last(WINDOW));
        let baseline_hangs = hangs(&errors[0], &slow[0], FAILING_COUNT);
        let canary_hangs = hangs(&errors[1], &slow[1], 1);
        if canary_hangs || canary.all.requests() > 0 {
            let ceiling = settings.ceiling.errors.ratio();
            self.canary_fails = canary_hangs || canary.all.bad_share() > ceiling;
        }
        let is_down = scene.baseline.usable == 0;
        let is_sick = baseline_hangs || fails(&baseline);
        let was_shared = matches!(self.mode, Mode::Shared { .. });
        self.grace = self.grace.saturating_sub(1);

        self.mode = if scene.has_no_baseline {
            Mode::Alone
        } else if !is_down && !is_sick {
            match self.canary_fails && self.grace > 0 {
                true => Mode::Shared { severe: true },
                false => Mode::Compared,
            }
        } else if !self.canary_fails
            || !canary_hangs && is_clearly_better(&canary, &baseline)
            // One is gone and the other answers with errors: these are two faults.
            || is_down && scene.canary.usable > 0 && !was_shared
        {
            Mode::Alone
        } else {
            if is_down || baseline_hangs || errors[0].last(1).all.bad_share() > 0.5 {
                self.grace = GRACE;
            }
            Mode::Shared { severe: self.grace > 0 }
        };
        self.mode
    }
}

/// One broken user does not make a baseline sick, unless there is hardly another.
fn fails(side: &Stretch) -> bool {
    side.widespread >= FAILING_COUNT && side.widespread_share() > FAILING_SHARE
        || side.all.bad >= FAILING_COUNT && side.all.bad_share() >= 0.9
}

/// Requests turn slow, and none ends but by its client's giving up.
fn hangs(errors: &Seconds, slow: &Seconds, least: u64) -> bool {
    let (ended, slow) = (errors.last(3).all, slow.last(3).all);
    errors.len() >= 3 && ended.requests() == 0 && slow.good == 0 && slow.bad >= least
}

/// By half, and by more than chance.
fn is_clearly_better(canary: &Stretch, baseline: &Stretch) -> bool {
    let share = baseline.all.bad_share();
    let (expected, bad) = (canary.all.requests() as f64 * share, canary.all.bad as f64);
    bad <= expected * 0.6 && bad + 4.0 * (expected * (1.0 - share)).sqrt() + 2.0 <= expected
}
