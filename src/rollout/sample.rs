//! The requests that a replica counted since it was last asked. Peers send these, so sums saturate.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Serialize};

pub(crate) use crate::split::Side;

/// A meaning of "bad request". Each is judged by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure {
    Errors,
    Refused,
    Redirected,
    Empty,
    /// Slow by the limit that the baseline's median latency sets, which finds that all got slower.
    SlowByMedian,
    SlowByP90,
    /// Slow by the limit that its 99th percentile sets, which finds that a few got far slower.
    SlowByP99,
}

pub(super) const MEASURES: usize = Measure::ALL.len();
pub(super) const PATH_MEASURES: usize = Measure::OF_PATHS.len();

impl Measure {
    pub(super) const ALL: [Self; 7] = [
        Self::Errors,
        Self::Refused,
        Self::Redirected,
        Self::Empty,
        Self::SlowByMedian,
        Self::SlowByP90,
        Self::SlowByP99,
    ];
    /// From the lowest limit to the highest.
    pub(super) const SPEEDS: [Self; 3] = [Self::SlowByMedian, Self::SlowByP90, Self::SlowByP99];
    /// Those that are also judged path by path. A release may well redirect one path on purpose.
    /// For a path, `SlowByP90` goes by the baseline's latency on that path alone.
    pub(super) const OF_PATHS: [Self; 5] =
        [Self::Errors, Self::Refused, Self::Empty, Self::SlowByP90, Self::SlowByP99];

    /// The measure's index in [`Self::SPEEDS`], if it is one of them.
    pub(super) fn speed(self) -> Option<usize> {
        Self::SPEEDS.iter().position(|it| *it == self)
    }
}

/// What one replica has applied and counted of one rollout.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Report {
    /// `run` and `epoch` identify the state that the replica routes by.
    pub(crate) run: u32,
    pub(crate) epoch: u32,
    pub(crate) sample: Sample,
}

/// By the name of the rollout.
pub(crate) type Reports = BTreeMap<String, Report>;

/// For each of [`Measure::SPEEDS`] and each side, the milliseconds after which a request is slow.
pub(super) type SpeedLimits = [[u32; 2]; 3];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Sample {
    /// By measure, and then by side.
    outcomes: [[Outcomes; 2]; MEASURES],
    /// By the hash of their shape.
    pub(super) paths: BTreeMap<u32, PathCounts>,
    /// The canary's slow requests that counted as good, since their endpoint was warming up.
    pub(super) forgiven: u64,
    /// The canary's requests that went to the baseline unasked, since the canary kept failing.
    pub(super) held_back: u64,
    /// How the baseline did with those, and with the requests that it rescued.
    pub(super) stand_ins: Counts,
    /// The status of one of the canary's refusals, as an example.
    pub(super) refusal: Option<u16>,
    /// The limits in force at a replica that has counted a request of the canary.
    pub(super) limits: Option<SpeedLimits>,
}

/// One side's requests, by one measure.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Outcomes {
    #[serde(skip_serializing_if = "Counts::is_empty")]
    pub(super) all: Counts,
    /// `all` without the requests of muted users: those who had already had a bad request.
    #[serde(skip_serializing_if = "Counts::is_empty")]
    pub(super) heard: Counts,
    /// Some of the users who had bad requests. Every other bad request counts as a user of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) users: Vec<AffectedUser>,
}

/// The requests of one shape of path. `bad` and `users` are by [`Measure::OF_PATHS`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct PathCounts {
    /// Sent only with a bad request of the canary.
    pub(super) name: Option<Box<str>>,
    /// By side.
    pub(super) requests: [u64; 2],
    pub(super) bad: [[u64; 2]; PATH_MEASURES],
    /// Some of the canary's users who had a bad request. Zero stands for one without a key.
    pub(super) users: [Vec<u32>; PATH_MEASURES],
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct AffectedUser {
    /// A hash of the user's key, salted with the run's number.
    pub(super) user: u32,
    pub(super) bad: u64,
    /// How many of `bad` came while the user was not muted.
    pub(super) heard: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Counts {
    pub(super) good: u64,
    pub(super) bad: u64,
}

impl Counts {
    pub(super) fn is_empty(&self) -> bool {
        self.requests() == 0
    }

    pub(super) fn requests(self) -> u64 {
        self.good.saturating_add(self.bad)
    }

    /// The share of bad requests, or 0 if there are no requests.
    pub(super) fn bad_share(self) -> f64 {
        self.bad as f64 / self.requests().max(1) as f64
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.good = self.good.saturating_add(other.good);
        self.bad = self.bad.saturating_add(other.bad);
    }
}

impl AddAssign<&Self> for Outcomes {
    fn add_assign(&mut self, other: &Self) {
        self.all += other.all;
        self.heard += other.heard;
        self.users.extend(&other.users);
    }
}

impl AddAssign<&Self> for PathCounts {
    fn add_assign(&mut self, other: &Self) {
        self.name = self.name.take().or_else(|| other.name.clone());
        let sums = self.requests.iter_mut().chain(self.bad.as_flattened_mut());
        let others = other.requests.iter().chain(other.bad.as_flattened());
        sums.zip(others).for_each(|(sum, other)| *sum = sum.saturating_add(*other));
        self.users.iter_mut().zip(&other.users).for_each(|(all, users)| all.extend(users));
    }
}

impl AddAssign<&Self> for Sample {
    fn add_assign(&mut self, other: &Self) {
        let pairs = self.outcomes.as_flattened_mut().iter_mut().zip(other.outcomes.as_flattened());
        pairs.for_each(|(sum, outcomes)| *sum += outcomes);
        other
            .paths
            .iter()
            .for_each(|(shape, counts)| *self.paths.entry(*shape).or_default() += counts);
        self.forgiven = self.forgiven.saturating_add(other.forgiven);
        self.held_back = self.held_back.saturating_add(other.held_back);
        self.stand_ins += other.stand_ins;
        (self.refusal, self.limits) =
            (other.refusal.or(self.refusal), other.limits.or(self.limits));
    }
}

impl Index<(Measure, Side)> for Sample {
    type Output = Outcomes;

    fn index(&self, (measure, side): (Measure, Side)) -> &Outcomes {
        &self.outcomes[measure as usize][side as usize]
    }
}

impl IndexMut<(Measure, Side)> for Sample {
    fn index_mut(&mut self, (measure, side): (Measure, Side)) -> &mut Outcomes {
        &mut self.outcomes[measure as usize][side as usize]
    }
}
