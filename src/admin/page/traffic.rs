//! Rates, errors and durations, from the history.

use std::iter::zip;
use std::sync::Arc;

use serde::Serialize;

use crate::admin::history::{History, Point};
use crate::table::Series;

/// The periods of the last minute.
const RECENT: usize = 12;

pub(super) struct Window<'a> {
    history: &'a History,
    /// Each period's length.
    seconds: Vec<f32>,
}

/// Some stretch of traffic. Durations are in seconds.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Reading {
    /// Requests a second.
    pub(super) rate: f32,
    /// The share of answers with a status of 500 or more.
    pub(super) errors: Option<f32>,
    /// Requests a second that went to another variant.
    failovers: f32,
    mean: Option<f32>,
    /// Only a single period of a single variant has it: percentiles do not add up.
    #[serde(skip_serializing_if = "Option::is_none")]
    p99: Option<f32>,
}

impl<'a> Window<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        let seconds = history.periods().map(|(length, _)| length.as_secs_f32()).collect();
        Self { history, seconds }
    }

    pub(super) fn ages(&self) -> Vec<f32> {
        self.history.periods().map(|(_, age)| age.as_secs_f32()).collect()
    }

    /// The last minute of these variants together.
    pub(super) fn recent<'s>(&self, all: impl IntoIterator<Item = &'s Arc<Series>>) -> Reading {
        let older = self.seconds.len().saturating_sub(RECENT);
        let points = all.into_iter().filter_map(|series| self.history.points(series));
        let seconds = self.seconds[older..].iter().sum();
        Reading::new(points.flat_map(|points| points.skip(older)), seconds)
    }

    /// Each period of one variant, or nothing if it had no request.
    pub(super) fn readings(&self, series: &Arc<Series>) -> Vec<Reading> {
        let points = self.history.points(series).into_iter().flatten();
        let readings = zip(points, &self.seconds).map(|(point, &seconds)| Reading {
            p99: (point.requests > 0).then(|| point.p99()),
            ..Reading::new([point], seconds)
        });
        readings.collect()
    }

    /// The rate of these variants together in each period, or nothing if they had no request.
    pub(super) fn rates(&self, all: &[Arc<Series>]) -> Vec<f32> {
        let mut rates = Vec::new();
        for points in all.iter().filter_map(|series| self.history.points(series)) {
            rates.resize(self.seconds.len(), 0.0);
            for (rate, (point, seconds)) in zip(&mut rates, zip(points, &self.seconds)) {
                *rate += point.requests as f32 / seconds;
            }
        }
        rates
    }
}

impl Reading {
    fn new(points: impl IntoIterator<Item = Point>, seconds: f32) -> Self {
        let (mut requests, mut errors, mut failovers, mut spent) = (0.0, 0.0, 0.0, 0.0);
        for point in points {
            requests += point.requests as f32;
            errors += point.errors as f32;
            failovers += point.failovers as f32;
            spent += point.requests as f32 * point.mean();
        }
        let each = |total: f32| (requests > 0.0).then(|| total / requests);
        let rate = |total: f32| if total > 0.0 { total / seconds } else { 0.0 };
        Self {
            rate: rate(requests),
            errors: each(errors),
            failovers: rate(failovers),
            mean: each(spent),
            p99: None,
        }
    }
}
