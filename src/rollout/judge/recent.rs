//! The last few seconds, with muted users included.

use std::collections::{HashMap, VecDeque};

use crate::rollout::sample::{Counts, Outcomes};

pub(super) const WINDOW: usize = 10;

/// The newest comes first.
#[derive(Default)]
pub(super) struct Seconds(VecDeque<Outcomes>);

/// The sum of some seconds.
#[derive(Default)]
pub(super) struct Stretch {
    pub(super) all: Counts,
    /// The good requests of users who have had no bad one.
    pub(super) unharmed: u64,
    /// How many users had bad requests.
    pub(super) users: u64,
    /// The bad requests of all but the user who had most.
    pub(super) widespread: u64,
}

impl Seconds {
    pub(super) fn push(&mut self, second: Outcomes) {
        self.0.truncate(WINDOW - 1);
        self.0.push_front(second);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn newest(&self) -> Option<&Outcomes> {
        self.0.front()
    }

    pub(super) fn last(&self, seconds: usize) -> Stretch {
        let (mut stretch, mut by_user) = (Stretch::default(), HashMap::<u32, u64>::new());
        for second in self.0.iter().take(seconds) {
            stretch.all += second.all;
            stretch.unharmed = stretch.unharmed.saturating_add(second.heard.good);
            for unlucky in &second.users {
                let bad = by_user.entry(unlucky.user).or_default();
                *bad = bad.saturating_add(unlucky.bad);
            }
        }
        let nameless =
            by_user.values().fold(stretch.all.bad, |rest, bad| rest.saturating_sub(*bad));
        stretch.users = nameless.saturating_add(by_user.len() as u64);
        stretch.widespread =
            stretch.all.bad.saturating_sub(by_user.into_values().max().unwrap_or(0));
        stretch
    }
}

impl Stretch {
    pub(super) fn widespread_share(&self) -> f64 {
        self.widespread as f64 / self.all.requests().max(1) as f64
    }
}
