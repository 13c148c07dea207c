//! Where each rollout stands. Every replica has these, whether it judges or not.

use jiff::Timestamp;
use prometheus::Result;

use super::exposition::{Exposition, sample};
use crate::rollout::Phase;
use crate::table::Live;

pub(super) fn write(out: &mut Exposition, live: &Live) -> Result<()> {
    let (rollouts, now) = (live.rollouts.load_full(), Timestamp::now().as_second());
    let all = || rollouts.iter().map(|(name, status)| (("rollout", &**name), status));
    out.gauge(
        "splitway_rollout_phase",
        "1 for the phase that a rollout is in, and 0 for the others.",
        all().flat_map(|(name, status)| {
            Phase::ALL.map(|phase| {
                sample([name, ("phase", phase.label())], u64::from(phase == status.phase))
            })
        }),
    )?;
    out.gauge(
        "splitway_rollout_weight_ratio",
        "The canary's share of the traffic that a rollout divides, from 0 to 1.",
        all().map(|(name, status)| sample([name], status.weight.ratio())),
    )?;
    out.gauge(
        "splitway_rollout_step_seconds",
        "Time since a rollout's present step or phase began.",
        all().map(|(name, status)| {
            // The leader's clock may be ahead of this one.
            let seconds = status.since.map_or(0, |since| now.saturating_sub(since).max(0));
            sample([name], seconds.unsigned_abs())
        }),
    )?;
    out.gauge(
        "splitway_rollout_stuck",
        "1 while a rollout has waited for long, and not for a person or for `min_step`.",
        all().map(|(name, status)| sample([name], u64::from(status.stuck))),
    )
}
