//! An arm's requests: how many failed, and how long they took.

use std::iter::zip;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Four for each doubling of the time, from a quarter of a millisecond to over a minute.
const BUCKETS: usize = 68;
const UNIT_MICROS: u128 = 250;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Traffic {
    pub(super) requests: u64,
    pub(super) errors: u64,
    /// It ends at the last bucket that is used.
    latencies: Vec<u32>,
}

impl Traffic {
    pub(super) fn count(&mut self, has_failed: bool) {
        self.requests += 1;
        self.errors += u64::from(has_failed);
    }

    pub(super) fn time(&mut self, took: Duration) {
        let shifted = (took.as_micros() / UNIT_MICROS).min(1 << 30) as u32 + 4;
        let octave = shifted.ilog2() as usize - 2;
        let bucket = (octave * 4 + (shifted >> octave) as usize - 4).min(BUCKETS - 1);
        if self.latencies.len() <= bucket {
            self.latencies.resize(bucket + 1, 0);
        }
        self.latencies[bucket] += 1;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.errors = self.errors.saturating_add(other.errors);
        self.latencies.resize(self.latencies.len().max(other.latencies.len()), 0);
        zip(&mut self.latencies, &other.latencies)
            .for_each(|(own, other)| *own = own.saturating_add(*other));
    }

    pub(super) fn timed(&self) -> u64 {
        self.latencies.iter().copied().map(u64::from).sum()
    }

    /// The milliseconds within which `share` of the requests were answered, of parts that have weights.
    pub(super) fn quantile(parts: &[(f64, &Self)], share: f64) -> Option<f64> {
        let mut buckets = [0.0; BUCKETS];
        for (weight, part) in parts {
            zip(&mut buckets, &part.latencies)
                .for_each(|(sum, count)| *sum += weight * f64::from(*count));
        }
        let mut left = share * buckets.iter().sum::<f64>();
        for (bucket, count) in buckets.into_iter().enumerate() {
            if count > 0.0 && count >= left {
                let (start, end) = (start_of(bucket), start_of(bucket + 1));
                return Some(start + (end - start) * left / count);
            }
            left -= count;
        }
        None
    }
}

/// In milliseconds.
fn start_of(bucket: usize) -> f64 {
    (((bucket % 4 + 4) << (bucket / 4)) - 4) as f64 * UNIT_MICROS as f64 / 1e3
}
