//! Keeps rescues from doubling the load on a baseline that shares the canary's outage.
//!
//! A rescue that works is free: it adds no more than a rollback would. After ten that fail, only one
//! request in ten is tried, until the baseline serves again.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const REQUESTS_PER_TRY: u32 = 10;
const LIMIT: u32 = 10 * REQUESTS_PER_TRY;
const EXHAUSTED: u32 = LIMIT + REQUESTS_PER_TRY - 1;

#[derive(Debug, Default)]
pub(super) struct RescueBudget {
    debt: AtomicU32,
}

impl RescueBudget {
    pub(super) fn allows(&self) -> bool {
        let pay = |debt| match debt {
            LIMIT.. => Some(debt - 1),
            // The one that is tried must fail or succeed before there is another.
            _ if debt == LIMIT - 1 => Some(EXHAUSTED),
            _ => None,
        };
        self.debt.try_update(Relaxed, Relaxed, pay).unwrap_or_default() < LIMIT
    }

    pub(super) fn rescue_failed(&self) {
        self.debt.update(Relaxed, Relaxed, |debt| EXHAUSTED.min(debt + REQUESTS_PER_TRY));
    }

    /// The baseline is failing request after request.
    pub(super) fn exhaust(&self) {
        let _ =
            self.debt.try_update(Relaxed, Relaxed, |debt| (debt < LIMIT - 1).then_some(EXHAUSTED));
    }

    #[inline]
    pub(super) fn baseline_served(&self) {
        let repay =
            |debt: u32| (debt > 0).then(|| debt.min(LIMIT).saturating_sub(REQUESTS_PER_TRY));
        let _ = self.debt.try_update(Relaxed, Relaxed, repay);
    }
}
