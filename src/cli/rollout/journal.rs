//! A rollout in a log: one line for each change.

use jiff::Timestamp;

use super::words;
use crate::rollout::{Phase, Status};

/// Remembers what has been said.
#[derive(Default)]
pub(crate) struct Journal {
    last: Option<Status>,
}

impl Journal {
    /// Empty where nothing but counts and times has changed.
    pub(crate) fn news(&mut self, status: &Status) -> Vec<String> {
        let last = self.last.replace(status.clone());
        let last = last.as_ref().filter(|last| last.id == status.id);
        let now = Timestamp::now().as_second();
        let line = |at, text: &str| format!("{} {}: {text}", words::clock(at), status.name);

        let told = last.and_then(|last| last.decisions.last());
        let told = status.decisions.iter().rposition(|decision| Some(decision) == told);
        let decisions = &status.decisions[told.map_or(0, |told| told + 1)..];
        let mut lines = Vec::from_iter(decisions.iter().map(|it| line(it.at, &it.sentence)));

        let stands = |status: &Status| (status.run, status.phase, status.weight);
        let is_silent_move = lines.is_empty() && last.map(stands) != Some(stands(status));
        if is_silent_move || last.is_none() {
            lines.push(line(now, &words::standing(status)));
        }
        if status.phase == Phase::Blocked && last.map(|last| &last.reason) != Some(&status.reason) {
            lines.extend(status.reason.iter().map(|reason| line(now, reason)));
        }
        if last.and_then(awaited) != awaited(status) {
            lines.extend(words::waiting(status).map(|waiting| line(now, &waiting)));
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
