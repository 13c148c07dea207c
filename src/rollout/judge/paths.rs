//! Finds one path that is broken among many that work, by a [`Streak`] for each shape and measure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lines::Lines;
use super::outage::Mode;
use super::streak::Streak;
use super::{Case, Comparison, Suspected, Suspicion};
use crate::rollout::Measure;
use crate::rollout::sample::{Counts, MEASURES, PATH_MEASURES, PathCounts};
use crate::rollout::shape::ID;

/// Past twice this many shapes, only this many are kept.
const KEPT: usize = 256;
const LONGEST_NAME: usize = 512;

#[derive(Default)]
pub(super) struct Paths {
    by_shape: BTreeMap<u32, Box<Path>>,
    now: u64,
}

#[derive(Default)]
struct Path {
    name: Option<Box<str>>,
    /// The baseline's requests and the canary's.
    requests: [u64; 2],
    /// By [`Measure::OF_PATHS`].
    streaks: [Streak; PATH_MEASURES],
}

impl Paths {
    /// Takes in one second. Returns the evidence, if the canary must be rolled back.
    pub(super) fn weigh(
        &mut self,
        second: &BTreeMap<u32, PathCounts>,
        comparison: Comparison,
        lines: &[Lines; MEASURES],
    ) -> Option<Case> {
        self.now += 1;
        // Without a healthy baseline, only its record says how one path should be answered.
        let is_by_record = comparison.is_baking && comparison.mode == Mode::Alone;
        if comparison.mode != Mode::Compared && !is_by_record {
            self.end_streaks();
            return None;
        }
        for (shape, counts) in second {
            self.by_shape.entry(*shape).or_default().take_in(self.now, counts);
        }
        self.forget_the_rarest();
        let convicted = self.streaks().filter(|(_, measure, streak)| match is_by_record {
            true => streak.is_beyond_chance(&lines[*measure as usize], false),
            false => streak.convicts(&lines[*measure as usize], false),
        });
        convicted.max_by_key(rank).map(case)
    }

    pub(super) fn end_streaks(&mut self) {
        self.by_shape.values_mut().flat_map(|path| &mut path.streaks).for_each(Streak::end);
    }

    fn forget_the_rarest(&mut self) {
        if self.by_shape.len() > 2 * KEPT {
            let mut all = Vec::from_iter(std::mem::take(&mut self.by_shape));
            // A scanner's paths are asked for once, and refused. A path that has failed is kept.
            all.sort_by_key(|(_, path)| {
                Reverse((
                    path.streaks[0].victims(),
                    path.requests[0].saturating_add(path.requests[1]),
                ))
            });
            all.truncate(KEPT);
            self.by_shape = all.into_iter().collect();
        }
    }

    /// The streaks that are running, on paths whose name is known.
    fn streaks(&self) -> impl Iterator<Item = (&Path, Measure, &Streak)> {
        let named = self.by_shape.values().filter(|path| path.name.is_some());
        let all = named.flat_map(|path| {
            Measure::OF_PATHS
                .into_iter()
                .zip(&path.streaks)
                .map(move |(measure, it)| (&**path, measure, it))
        });
        all.filter(|(.., streak)| streak.victims() > 0)
    }

    /// The path that stands out by this measure, if one does.
    pub(super) fn culprit(&self, lines: &Lines) -> Option<Case> {
        let measure =
            if lines.measure == Measure::SlowByMedian { Measure::SlowByP90 } else { lines.measure };
        let stands_out = |streak: &Streak| {
            streak.suspicion(lines, false, self.now).is_some_and(|it| it.0 >= Suspicion::Fair)
        };
        let found = self.streaks().filter(|(_, own, streak)| *own == measure && stands_out(streak));
        found.max_by_key(rank).map(case)
    }

    /// `requests` are all that the canary has had.
    pub(super) fn doubt(&self, lines: &[Lines; MEASURES], requests: u64) -> Option<Suspected> {
        let suspected = self.streaks().filter_map(|it @ (path, measure, streak)| {
            let (suspicion, more) = streak.suspicion(&lines[measure as usize], false, self.now)?;
            Some((suspicion, more as f64 * requests as f64 / path.requests[1].max(1) as f64, it))
        });
        let (suspicion, needed, worst) =
            suspected.max_by_key(|(suspicion, _, it)| (*suspicion, rank(it)))?;
        Some((suspicion, Some(needed), case(worst)))
    }
}

impl Path {
    fn take_in(&mut self, now: u64, counts: &PathCounts) {
        self.name =
            self.name.take().or_else(|| counts.name.clone().filter(|it| it.len() <= LONGEST_NAME));
        self.requests =
            [0, 1].map(|side| self.requests[side].saturating_add(counts.requests[side]));
        // What the baseline fails or refuses, the canary may answer in any better way.
        let mut worse = 0u64;
        for (index, streak) in self.streaks.iter_mut().enumerate() {
            let [on_baseline, on_canary] = counts.bad[index];
            let of = |side: usize, bad: u64| Counts {
                good: counts.requests[side].saturating_sub(bad),
                bad: bad.min(counts.requests[side]),
            };
            let sides = [of(0, on_baseline.saturating_add(worse)), of(1, on_canary)];
            worse = worse.saturating_add(if index < 2 { on_baseline } else { 0 });
            let users = &counts.users[index];
            let keyless = users.iter().filter(|user| **user == 0).count() as u64;
            streak.take_in(now, sides, users.iter().copied().filter(|user| *user != 0), keyless);
        }
    }
}

/// The path with the most victims tells most. Of two alike, the narrower one does.
fn rank((path, _, streak): &(&Path, Measure, &Streak)) -> (u64, Reverse<usize>) {
    (streak.victims(), Reverse(path.name.as_ref().map_or(0, |name| name.matches(ID).count())))
}

fn case((path, measure, streak): (&Path, Measure, &Streak)) -> Case {
    Case {
        measure,
        path: path.name.clone(),
        canary: streak.canary(),
        baseline: Some(streak.baseline()),
    }
}
