//! One worker's counts by shape of path, in bounded memory whatever paths clients send.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::rollout::Side;
use crate::rollout::sample::{PATH_MEASURES, PathCounts};

/// Past this many shapes, only one that has failed on the canary gets a place.
const ROOM: usize = 256;
const ROOM_FOR_FAILURES: usize = 32;
/// For how many samples a shape that has failed on the canary keeps its place.
const KEPT_AFTER_FAILURE: u32 = 120;
/// The most users that a sample lists for each worker, shape and measure.
const MOST_USERS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct PathTable(FxHashMap<u32, Box<Entry>>);

#[derive(Debug, Default)]
struct Entry {
    name: Option<Box<str>>,
    counts: PathCounts,
    kept_for: u32,
}

impl PathTable {
    /// Names a shape as a request begins, since its path is gone by the time that it fails.
    pub(super) fn name(&mut self, shape: u32, name: impl FnOnce() -> Box<str>) {
        self.entry(shape, ROOM).map(|entry| entry.name.get_or_insert_with(name));
    }

    /// `are_bad` is by `Measure::OF_PATHS`, of which errors come first. `user` is 0 without a key.
    #[inline]
    pub(super) fn count(
        &mut self,
        shape: u32,
        side: Side,
        user: u32,
        are_bad: [bool; PATH_MEASURES],
    ) {
        if are_bad == [false; PATH_MEASURES]
            && let Some(entry) = self.0.get_mut(&shape)
        {
            return entry.counts.requests[side as usize] += 1;
        }
        let has_failed = side == Side::Canary && are_bad[0];
        let room = if has_failed { ROOM + ROOM_FOR_FAILURES } else { ROOM };
        let Some(Entry { counts, kept_for, .. }) = self.entry(shape, room) else { return };
        counts.requests[side as usize] += 1;
        if has_failed {
            *kept_for = KEPT_AFTER_FAILURE;
        }
        for measure in (0..are_bad.len()).filter(|measure| are_bad[*measure]) {
            counts.bad[measure][side as usize] += 1;
            let users = &mut counts.users[measure];
            if side == Side::Canary
                && users.len() < MOST_USERS
                && (user == 0 || !users.contains(&user))
            {
                users.push(user);
            }
        }
    }

    fn entry(&mut self, shape: u32, room: usize) -> Option<&mut Entry> {
        match self.0.len() < room {
            true => Some(self.0.entry(shape).or_default()),
            false => self.0.get_mut(&shape).map(|entry| &mut **entry),
        }
    }

    /// Adds the counts since the last call to `all`. A crowded table drops its rarest shapes.
    pub(super) fn take(&mut self, all: &mut BTreeMap<u32, PathCounts>) {
        let is_crowded = self.0.len() > ROOM / 2;
        self.0.retain(|shape, entry| {
            let mut counts = std::mem::take(&mut entry.counts);
            let requests = counts.requests[0] + counts.requests[1];
            if requests > 0 {
                let is_worth_naming = counts.users.iter().any(|users| !users.is_empty());
                counts.name = is_worth_naming.then(|| entry.name.clone()).flatten();
                *all.entry(*shape).or_default() += &counts;
            }
            entry.kept_for = entry.kept_for.saturating_sub(1);
            !is_crowded || requests > 1 || entry.kept_for > 0
        });
    }
}

/// Keeps a sample small however many workers add to it. The shapes that failed on the canary stay.
pub(super) fn keep_the_main(all: &mut BTreeMap<u32, PathCounts>) {
    if all.len() > ROOM + ROOM_FOR_FAILURES {
        let mut shapes = Vec::from_iter(std::mem::take(all));
        shapes.sort_by_key(|(_, it)| Reverse((it.bad[0][1], it.requests[0] + it.requests[1])));
        all.extend(shapes.into_iter().take(ROOM + ROOM_FOR_FAILURES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_shapes_takes_no_more_room_and_hides_no_failing_one() {
        const PAY: u32 = u32::MAX;
        let mut table = PathTable::default();
        for second in 0..5 {
            for shape in second * 10_000..(second + 1) * 10_000 {
                table.name(shape, || "GET /junk".into());
                table.count(shape, Side::Canary, 0, [false, true, false, false, false]);
            }
            table.name(PAY, || "POST /pay".into());
            table.count(PAY, Side::Canary, 7, [true, false, false, false, false]);
            table.count(PAY, Side::Baseline, 9, [false; 5]);
            assert!(table.0.len() <= ROOM + ROOM_FOR_FAILURES);
            let mut taken = BTreeMap::new();
            table.take(&mut taken);
            assert_eq!((taken[&PAY].requests, taken[&PAY].name.is_some()), ([1, 1], second > 0));
        }
    }
}
