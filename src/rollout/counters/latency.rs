//! What is slow, going by the baseline's own latency at this replica.
//!
//! The limits come from earlier seconds and are fixed before a request is timed, so that the
//! judge's tests stay valid.

use std::num::NonZeroU32;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::rollout::Side;
use crate::rollout::sample::SpeedLimits;
use crate::telemetry::Counter;

/// For each of `Measure::SPEEDS`: its quantile, and the least difference in milliseconds that a
/// person is taken to notice.
const QUANTILES: [(f64, f64); 3] = [(0.5, 25.0), (0.9, 100.0), (0.99, 100.0)];
/// The multiples of a quantile that are slow on the baseline and on the canary. They differ so that
/// a canary which is up to 40% slower never looks worse, however its latencies bunch at a limit.
const MULTIPLES: [f64; 2] = [1.4, 2.0];
/// Every limit, until the baseline has answered `LEAST_KNOWN` requests. No request is given up for
/// slow before this either, which saves most of them a timer that rings.
const FIRST_LIMIT: u32 = 500;
const LEAST_KNOWN: f64 = 10.0;
/// With more requests than this on record, the older ones fade, by half in about a minute.
const REMEMBERED: f64 = 1000.0;
const FADE: f64 = 0.99;
/// An endpoint that is warming up hangs, and is not forgiven, from this many milliseconds on.
const HANG: u32 = 5000;

/// Eight for each doubling, up to an hour.
const BUCKETS: usize = 8 * 20;

/// After this many answers, only one in as many of a user's is recorded. One busy client with quick
/// answers would otherwise set the limits, and make everybody else's look slow.
const USUAL_ANSWERS: u32 = 16;

/// One worker's count of the baseline's answers by their latency.
#[derive(Debug)]
pub(super) struct Histogram {
    /// Each count, and how much of it was read.
    buckets: [[Counter; 2]; BUCKETS],
    /// Recent users, by the lowest byte of their hash. Here a count of their answers takes its place.
    users: [AtomicU32; 256],
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            buckets: std::array::from_fn(|_| Default::default()),
            users: std::array::from_fn(|_| Default::default()),
        }
    }
}

impl Histogram {
    pub(super) fn record(&self, user: Option<NonZeroU32>, milliseconds: u32) {
        if user.is_some_and(|user| self.count_answer(user.get()) > USUAL_ANSWERS) {
            return;
        }
        let shifted = milliseconds.saturating_add(8);
        let octave = shifted.ilog2() as usize - 3;
        let bucket = octave * 8 + (shifted >> octave) as usize - 8;
        self.buckets[bucket.min(BUCKETS - 1)][0].increment();
    }

    /// Returns the user's count, which goes back to [`USUAL_ANSWERS`] in place of twice that.
    fn count_answer(&self, user: u32) -> u32 {
        let slot = &self.users[usize::from(user as u8)];
        let known = slot.load(Relaxed);
        let count = if known >> 8 == user >> 8 { (known & 0xff) + 1 } else { 1 };
        let count = if count == 2 * USUAL_ANSWERS { USUAL_ANSWERS } else { count };
        slot.store(user & !0xff | count, Relaxed);
        count
    }
}

/// The milliseconds below which a bucket's latencies lie.
fn end_of(bucket: usize) -> f64 {
    (((bucket % 8 + 9) << (bucket / 8)) - 8) as f64
}

pub(super) fn milliseconds(time: Duration) -> u32 {
    let all = time.as_secs().saturating_mul(1000).saturating_add(time.subsec_millis().into());
    all.try_into().unwrap_or(u32::MAX)
}

#[derive(Debug)]
pub(super) struct Latency {
    limits: [[AtomicU32; 2]; 3],
    /// No request is counted as slow before its answer, until it has waited this long.
    least_wait: AtomicU32,
    /// A client that leaves after this long with no answer has been failed.
    patience: AtomicU32,
    /// The baseline's latencies over all workers. Only the control thread uses it.
    known: Mutex<[f64; BUCKETS]>,
}

impl Default for Latency {
    fn default() -> Self {
        Self {
            limits: [[FIRST_LIMIT; 2]; 3].map(|sides| sides.map(AtomicU32::new)),
            least_wait: HANG.into(),
            patience: FIRST_LIMIT.into(),
            known: Mutex::new([0.0; BUCKETS]),
        }
    }
}

impl Latency {
    pub(super) fn limit(&self, speed: usize, side: Side) -> u32 {
        self.limits[speed][side as usize].load(Relaxed)
    }

    pub(super) fn limits(&self) -> SpeedLimits {
        [0, 1, 2].map(|speed| Side::BOTH.map(|side| self.limit(speed, side)))
    }

    pub(super) fn least_wait(&self) -> u32 {
        self.least_wait.load(Relaxed)
    }

    pub(super) fn patience(&self) -> u32 {
        self.patience.load(Relaxed)
    }

    /// Takes in the workers' new latencies, and sets the limits. A `fixed` limit replaces all.
    pub(super) fn update<'a>(
        &self,
        histograms: impl Iterator<Item = &'a Histogram>,
        fixed: Option<Duration>,
        is_warming: bool,
    ) {
        let Ok(mut known) = self.known.lock() else { return };
        let fade = if known.iter().sum::<f64>() > REMEMBERED { FADE } else { 1.0 };
        known.iter_mut().for_each(|count| *count *= fade);
        for histogram in histograms {
            for (count, [all, read]) in known.iter_mut().zip(&histogram.buckets) {
                let new = all.get() - read.get();
                read.add(new);
                *count += new as f64;
            }
        }
        let fixed = fixed.map(milliseconds);
        let limits = fixed.map_or_else(|| limits_from(&known), |limit| [[limit; 2]; 3]);
        let pairs = self.limits.as_flattened().iter().zip(limits.as_flattened());
        pairs.for_each(|(shared, limit)| shared.store(*limit, Relaxed));
        self.patience.store(fixed.unwrap_or(limits[0][1].max(FIRST_LIMIT)), Relaxed);
        // Both sides wait alike, or a hang that they share would show on one of them first.
        self.least_wait
            .store(if is_warming { HANG } else { fixed.unwrap_or(FIRST_LIMIT) }, Relaxed);
    }
}

fn limits_from(known: &[f64; BUCKETS]) -> SpeedLimits {
    let total: f64 = known.iter().sum();
    if total < LEAST_KNOWN {
        return [[FIRST_LIMIT; 2]; 3];
    }
    QUANTILES.map(|(quantile, noticed)| {
        let mut below = 0.0;
        let reaches = |count: &f64| {
            below += count;
            below >= quantile * total
        };
        let latency = end_of(known.iter().position(reaches).unwrap_or(BUCKETS - 1));
        let on_baseline = (latency * MULTIPLES[0]).max(noticed);
        [on_baseline, (latency * MULTIPLES[1]).max(on_baseline + noticed)].map(|it| it as u32)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits_after(latencies: impl Iterator<Item = u64>) -> SpeedLimits {
        let (histogram, latency) = (Histogram::default(), Latency::default());
        latencies.for_each(|it| histogram.record(None, milliseconds(Duration::from_millis(it))));
        latency.update([&histogram].into_iter(), None, false);
        latency.limits()
    }

    #[test]
    fn the_limits_follow_the_baseline_and_stay_noticeable() {
        assert_eq!(limits_after([120; 9].into_iter()), [[500; 2]; 3]);
        assert_eq!(limits_after([2; 10].into_iter()), [[25, 50], [100, 200], [100, 200]]);
        assert_eq!(limits_after(1..=1000), [[705, 1008], [1332, 1904], [1422, 2032]]);
        assert!(limits_after([u64::MAX; 10].into_iter())[0][0] > 3_600_000);
    }

    #[test]
    fn one_busy_client_does_not_set_the_limits() {
        let (histogram, latency) = (Histogram::default(), Latency::default());
        for user in 2..1000 {
            histogram.record(NonZeroU32::new(user * 257), 120);
            (0..3).for_each(|_| histogram.record(NonZeroU32::new(1), 1));
        }
        latency.update([&histogram].into_iter(), None, false);
        assert_eq!(latency.limits()[0], limits_after([120; 10].into_iter())[0]);
    }
}
