//! A rollout in a log: one line for each change.

use jiff::Timestamp;

use super::words;
use crate::rollout::{Phase, Status};

/// After so many seconds a wait is told again if its numbers have moved, or the old ones would mislead.
const RETELL_AFTER: i64 = 30;

/// Remembers what has been said.
#[derive(Default)]
pub(crate) struct Journal {
    last: Option<Status>,
    /// When a wait was last told, and how.
    told_wait: (i64, Option<String>),
}

impl Journal {
    /// Mostly empty where nothing but counts and times has changed.
    pub(crate) fn news(&mut self, status: &Status) -> Vec<String> {
        self.news_at(status, Timestamp::now().as_second())
    }

    fn news_at(&mut self, status: &Status, now: i64) -> Vec<String> {
        let last = self.last.replace(status.clone());
        let last = last.as_ref().filter(|last| last.id == status.id);
        let line = |at, text: &str| format!("{} {}: {text}", words::clock(at), status.name);

        let told = last.and_then(|last| last.decisions.last());
        let told = status.decisions.iter().rposition(|decision| Some(decision) == told);
        let decisions = &status.decisions[told.map_or(0, |told| told + 1)..];
        let mut lines = Vec::from_iter(decisions.iter().map(|it| line(it.at, &it.sentence)));

        let stands = |status: &Status| (status.run, status.phase, status.weight);
        let is_silent_move = lines.is_empty() && last.map(stands) != Some(stands(status));
        if is_silent_move || last.is_none() {
            lines.push(line(now, &status.standing()));
        }
        if status.phase == Phase::Blocked && last.map(|last| &last.reason) != Some(&status.reason) {
            lines.extend(status.reason.iter().map(|reason| line(now, reason)));
        }
        let waiting = words::waiting(status);
        let is_stale = now - self.told_wait.0 >= RETELL_AFTER && self.told_wait.1 != waiting;
        if is_stale || last.and_then(awaited) != awaited(status) {
            lines.extend(waiting.iter().map(|waiting| line(now, waiting)));
            self.told_wait = (now, waiting);
        }
        if last.map(|last| &last.advice) != Some(&status.advice) {
            lines.extend(status.advice.iter().map(|advice| line(now, advice)));
        }
        lines
    }
}

/// What it waits for, without the numbers, which change every second.
fn awaited(status: &Status) -> Option<String> {
    let waiting = words::waiting(status)?;
    Some(waiting.split(' ').filter(|word| !word.contains(|it: char| it.is_ascii_digit())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_is_told_again_only_when_its_numbers_have_moved() {
        let mut status = Status::example();
        let mut journal = Journal::default();
        let told = [(0, 0), (29, 7), (30, 8), (31, 9), (70, 8)].map(|(now, requests)| {
            status.waiting = Some(format!("more traffic: {requests} requests are too few"));
            journal.news_at(&status, now).iter().any(|line| line.contains("more traffic"))
        });
        assert_eq!(told, [true, false, true, false, false]);
    }
}
