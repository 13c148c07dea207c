//! The shares of bad requests that a canary is held against, by one measure.

use super::bets::{Line, Reference};
use crate::model::{Percent, Rollout};
use crate::rollout::Measure;
use crate::rollout::sample::Counts;

#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub(super) measure: Measure,
    times: f64,
    margin: f64,
    /// The line while there is no healthy baseline.
    pub(super) ceiling: f64,
}

impl Lines {
    /// `usual` is the baseline's record while it was healthy. `leeway` widens the margin.
    pub(super) fn new(measure: Measure, settings: &Rollout, usual: Counts, leeway: f64) -> Self {
        let Rollout { too_bad, ceiling, slow_after, .. } = settings;
        let or = |set: Option<Percent>, percent: f64| set.map_or(percent / 100.0, Percent::ratio);
        let slow = or(too_bad.slow, if slow_after.is_some() { 1.0 } else { 0.2 });
        let margin = match measure {
            Measure::Errors => or(too_bad.errors, 0.1),
            Measure::Refused => or(too_bad.refused, 0.5),
            Measure::Redirected => or(too_bad.redirected, 5.0),
            Measure::Empty => or(too_bad.empty, 5.0),
            Measure::SlowByMedian => slow + 0.1,
            Measure::SlowByP90 => slow + 0.02,
            Measure::SlowByP99 => slow,
        };
        let fixed = match measure {
            Measure::Errors => Some(or(ceiling.errors, 5.0)),
            Measure::Refused => Some(or(ceiling.refused, 50.0)),
            // A route may exist to redirect, or to answer nothing.
            Measure::Redirected | Measure::Empty => None,
            _ => Some(or(ceiling.slow, 25.0)),
        };
        // The canary's limit is higher than the baseline's, which is allowance enough in the tail.
        let is_tail = measure == Measure::SlowByP99 && slow_after.is_none();
        let times = too_bad.times.map_or(if is_tail { 1.0 } else { 1.5 }, |times| times.0);
        // A route is not held to a ceiling that its baseline never met.
        let by_record = Line::Relative { times, margin, baseline: usual.into() }.share();
        let ceiling = fixed.or((usual.requests() >= 100).then_some(by_record + 0.25));
        let ceiling = ceiling.unwrap_or(1.0).max(by_record);
        Self { measure, times, margin: margin + leeway, ceiling }
    }

    /// Lowers the ceiling towards the baseline's `record`. It stays well over that, since traffic
    /// drifts, and no baseline shows that it has.
    pub(super) fn by_record(self, record: Counts) -> Self {
        let drift = if self.measure == Measure::Errors { 0.005 } else { 0.05 };
        // The added requests allow for a record that is short.
        let line = self.gross(Some(Counts { bad: record.bad.saturating_add(2), ..record }));
        Self { ceiling: self.ceiling.min(line + drift), ..self }
    }

    /// The line for a rollback. With no baseline it is the ceiling.
    pub(super) fn too_bad(&self, baseline: Option<impl Into<Reference>>) -> Line {
        let Self { times, margin, ceiling, .. } = *self;
        baseline.map_or(Line::Fixed(ceiling), |baseline| Line::Relative {
            times,
            margin,
            baseline: baseline.into(),
        })
    }

    /// The line for the next step. It lies above the other, so that one of the two tests ends
    /// whatever the canary is like.
    pub(super) fn good_enough(&self, baseline: Option<Counts>) -> Line {
        let margin = self.margin + if self.measure == Measure::Errors { 0.004 } else { 0.01 };
        Self { times: self.times + 0.5, margin, ..*self }.too_bad(baseline)
    }

    /// A share so far over the line for a rollback that a few requests can show it.
    pub(super) fn gross(&self, baseline: Option<impl Into<Reference>>) -> f64 {
        let line = self.too_bad(baseline.map(Into::into).filter(|it| it.requests() > 0.0)).share();
        (2.0 * line).min((1.0 + line) / 2.0)
    }
}
