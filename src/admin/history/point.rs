//! One period of one variant, in sixteen bytes.

use std::array;

use crate::telemetry::{DURATION_BOUNDS, Detour, RequestTotals};

type Buckets = [u32; DURATION_BOUNDS.len() + 1];

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::admin) struct Point {
    pub(in crate::admin) requests: u32,
    /// Answers with a status of 500 or more.
    pub(in crate::admin) errors: u32,
    /// Requests that went to another variant for want of an endpoint, and count there.
    pub(in crate::admin) failovers: u32,
    mean: Rough,
    p99: Rough,
}

impl Point {
    /// In seconds.
    pub(in crate::admin) fn mean(self) -> f32 {
        self.mean.get()
    }

    /// In seconds, as Prometheus would estimate it from the histogram.
    pub(in crate::admin) fn p99(self) -> f32 {
        self.p99.get()
    }
}

/// The upper half of an `f32`, which is right to 0.4%.
#[derive(Clone, Copy, Debug, Default)]
struct Rough(u16);

impl Rough {
    fn seconds(micros: f32) -> Self {
        Self((((micros / 1e6).to_bits() + 0x8000) >> 16) as u16)
    }

    fn get(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

/// The counters at the last point. Only differences matter, so their low bits are enough.
#[derive(Default)]
pub(super) struct Counts {
    buckets: Buckets,
    errors: u32,
    failovers: u32,
    micros: u64,
}

impl Counts {
    /// What has happened since the last point, if any request has ended or failed over.
    pub(super) fn advance(&mut self, totals: &RequestTotals) -> Option<Point> {
        let now = Self {
            buckets: totals.buckets.map(|count| count as u32),
            errors: totals.server_errors() as u32,
            failovers: totals.detours[Detour::Failover as usize] as u32,
            micros: totals.micros,
        };
        let buckets: Buckets = array::from_fn(|at| now.buckets[at].wrapping_sub(self.buckets[at]));
        let requests = buckets.iter().fold(0, |sum: u32, count| sum.saturating_add(*count));
        let failovers = now.failovers.wrapping_sub(self.failovers);
        if requests == 0 {
            self.failovers = now.failovers;
            return (failovers > 0).then(|| Point { failovers, ..Point::default() });
        }
        let point = Point {
            requests,
            // A worker may have counted a request's status since its duration was read.
            errors: now.errors.wrapping_sub(self.errors).min(requests),
            failovers,
            mean: Rough::seconds(now.micros.wrapping_sub(self.micros) as f32 / requests as f32),
            p99: Rough::seconds(micros_at(&buckets, 0.99 * requests as f32)),
        };
        *self = now;
        Some(point)
    }
}

/// The duration of the request of this rank, if each bucket's requests are spread evenly over it.
fn micros_at(buckets: &Buckets, mut rank: f32) -> f32 {
    let mut lower = 0.0;
    for (bound, &count) in DURATION_BOUNDS.into_iter().zip(buckets) {
        let (upper, count) = (bound as f32, count as f32);
        if rank <= count {
            return lower + (upper - lower) * rank / count;
        }
        (lower, rank) = (upper, rank - count);
    }
    lower
}
