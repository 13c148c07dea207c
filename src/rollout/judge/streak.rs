//! A run of requests that are bad for most of the canary's users, on a route or on one path.
//!
//! The bets compare only requests of the same moment, and so need many. This also counts the
//! baseline's record from before the streak: four failures in four, against none in fifty, decide.

use std::collections::BTreeSet;

use libm::{exp, lgamma};

use super::Suspicion;
use super::lines::Lines;
use crate::rollout::Measure;
use crate::rollout::sample::Counts;

/// The chance of the streak, going by the baseline's whole record, that convicts.
pub(super) const CONVICTING: f64 = 1e-6;
/// The same by the baseline's requests during the streak alone, which rules out a shared outage.
const CONFIRMING: f64 = 3e-3;
/// A streak that is over in fewer seconds is a burst.
const SHORTEST: u64 = 3;
/// A streak holds nothing once it has had no new victim for this many seconds.
const STALE_AFTER: u64 = 120;
const MOST_USERS: usize = 32;

#[derive(Default)]
pub(super) struct Streak {
    /// The baseline's requests before the streak.
    record: Counts,
    /// The baseline's and the canary's, since the streak's first bad request.
    counts: [Counts; 2],
    users: BTreeSet<u32>,
    /// The bad requests that count as a user each: those with no key, or past `MOST_USERS`.
    others: u64,
    /// The seconds that brought a new victim: the second one, the last one, and their number. The
    /// first is left out, since one broken user may have begun the streak long before a burst.
    began: u64,
    last: u64,
    bad_seconds: u64,
}

impl Streak {
    /// Takes in the second `now`. `users` had the canary's bad requests, and so did `others`.
    pub(super) fn take_in(
        &mut self,
        now: u64,
        [baseline, canary]: [Counts; 2],
        users: impl Iterator<Item = u32>,
        others: u64,
    ) {
        self.counts[0] += baseline;
        self.counts[1] += canary;
        let before = self.victims();
        self.others = self.others.saturating_add(others);
        for user in users {
            match self.users.len() < MOST_USERS {
                true => _ = self.users.insert(user),
                false => self.others += u64::from(!self.users.contains(&user)),
            }
        }
        if self.victims() > before {
            self.began = if self.bad_seconds <= 1 { now } else { self.began };
            (self.last, self.bad_seconds) = (now, self.bad_seconds + 1);
        }
        if self.victims() < self.counts[1].good.max(1) {
            self.end();
        }
    }

    pub(super) fn end(&mut self) {
        *self = Self { record: self.baseline(), ..Self::default() };
    }

    pub(super) fn victims(&self) -> u64 {
        self.others.saturating_add(self.users.len() as u64)
    }

    pub(super) fn canary(&self) -> Counts {
        self.counts[1]
    }

    pub(super) fn baseline(&self) -> Counts {
        let mut all = self.record;
        all += self.counts[0];
        all
    }

    /// The canary's requests with each user's bad ones counted once, and `more` users added.
    fn by_user(&self, more: u64) -> Counts {
        Counts { good: self.counts[1].good, bad: self.victims().saturating_add(more) }
    }

    /// The chance of the streak if the canary were just at its line. Where it `is_alone`, that is
    /// the ceiling, which is known exactly.
    fn chance(&self, lines: &Lines, is_alone: bool, more: u64) -> f64 {
        let baseline = Some(self.baseline()).filter(|_| !is_alone);
        if self.victims() == 0 || self.by_user(more).bad_share() < lines.gross(baseline) {
            return 1.0;
        }
        let known = baseline.map_or(1e4, |it| it.requests() as f64);
        chance(self.by_user(more), lines.too_bad(baseline).share(), known)
    }

    pub(super) fn convicts(&self, lines: &Lines, is_alone: bool) -> bool {
        let meanwhile = self.counts[0];
        self.is_beyond_chance(lines, is_alone)
            && (is_alone
                || chance(self.by_user(0), meanwhile.bad_share(), meanwhile.requests() as f64)
                    <= CONFIRMING)
    }

    /// As [`Self::convicts`], but the baseline need not have been well meanwhile.
    pub(super) fn is_beyond_chance(&self, lines: &Lines, is_alone: bool) -> bool {
        self.bad_seconds >= 3
            && self.last - self.began >= SHORTEST
            && self.chance(lines, is_alone, 0) <= CONVICTING
    }

    /// Also says about how many more bad requests would convict.
    pub(super) fn suspicion(
        &self,
        lines: &Lines,
        is_alone: bool,
        now: u64,
    ) -> Option<(Suspicion, u64)> {
        let is_unbroken = lines.measure == Measure::Errors && self.counts[1].good == 0;
        let suspicion = match (self.victims(), self.chance(lines, is_alone, 0)) {
            (0, _) => return None,
            _ if now - self.last > STALE_AFTER => return None,
            (3.., ..1e-5) => Suspicion::Strong,
            (2.., ..1e-4) => Suspicion::Fair,
            (2.., ..1e-2) if is_unbroken => Suspicion::Fair,
            (2.., ..1e-2) => Suspicion::Slight,
            (1, ..0.15) if is_unbroken && self.baseline().bad == 0 => Suspicion::Slight,
            _ => return None,
        };
        let more = (1..20).find(|more| self.chance(lines, is_alone, *more) <= CONVICTING);
        Some((suspicion, more.unwrap_or(20)))
    }
}

/// The chance of these counts, where `known` other requests had this `share` of bad ones. It is the
/// beta-binomial distribution under Jeffreys' prior, so it allows for how little may be known.
pub(super) fn chance(counts: Counts, share: f64, known: f64) -> f64 {
    let (bad, good, share) = (counts.bad as f64, counts.good as f64, share.min(1.0));
    if counts.bad_share() <= share {
        return 1.0;
    }
    let (a, b) = (share * known + 0.5, (1.0 - share) * known + 0.5);
    let log_beta = |a: f64, b: f64| lgamma(a) + lgamma(b) - lgamma(a + b);
    let orders = lgamma(bad + good + 1.0) - lgamma(bad + 1.0) - lgamma(good + 1.0);
    exp(orders + log_beta(a + bad, b + good) - log_beta(a, b))
}
