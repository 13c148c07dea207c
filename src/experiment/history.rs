//! The lift of each arm over time, for the plot.

use serde::{Deserialize, Serialize};

use super::SECOND;
use super::status::{Lift, Point, Status};

const MOST_POINTS: usize = 96;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct History {
    /// The control and the primary goal that the lifts are of.
    subject: (String, String),
    arms: Vec<(String, Vec<StoredPoint>)>,
}

/// In Unix seconds, with the estimate and the two ends of the interval.
type StoredPoint = (i64, f32, f32, f32);

impl History {
    /// Adds the present lifts, unless the last are too recent to show apart from them.
    pub(super) fn note(&mut self, status: &Status, now: super::Micros) {
        let (now, subject) = (now / SECOND, subject_of(status));
        if self.subject != subject {
            *self = Self { subject, arms: Vec::new() };
        }
        self.arms.retain(|(name, _)| status.variants.iter().any(|arm| arm.name == *name));
        for arm in &status.variants {
            let Some(Lift { estimate: Some(estimate), low, high: Some(high) }) = arm.lift else {
                continue;
            };
            if self.arms.iter().all(|(name, _)| *name != arm.name) {
                self.arms.push((arm.name.clone(), Vec::new()));
            }
            for (_, points) in self.arms.iter_mut().filter(|(name, _)| *name == arm.name) {
                add(points, (now, estimate as f32, low as f32, high as f32));
            }
        }
    }

    pub(super) fn of(&self, status: &Status, arm: &str) -> Vec<Point> {
        let own = self.arms.iter().filter(|it| it.0 == arm && self.subject == subject_of(status));
        let point = |&(at, estimate, low, high): &StoredPoint| Point { at, estimate, low, high };
        own.flat_map(|(_, points)| points).map(point).collect()
    }
}

fn subject_of(status: &Status) -> (String, String) {
    (status.control.clone(), status.primary.clone().unwrap_or_default())
}

fn add(points: &mut Vec<StoredPoint>, new: StoredPoint) {
    if let (Some(first), Some(last)) = (points.first(), points.last())
        && new.0.saturating_sub(last.0) <= last.0.saturating_sub(first.0) / MOST_POINTS as i64
    {
        return;
    }
    points.push(new);
    if points.len() > MOST_POINTS {
        let gap = |at: &usize| points[at + 1].0.saturating_sub(points[at - 1].0);
        points.remove((1..MOST_POINTS).min_by_key(gap).unwrap_or_default());
    }
}
