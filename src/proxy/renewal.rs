//! Decides when a visitor's cookie is set again, so that it does not expire while it is in use.
//!
//! A browser does not say how old a cookie is. So the process remembers whose it has set lately.
//! Whomever it forgets merely gets the same cookie once more.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use crate::model::CookieSettings;

/// How often a cookie is renewed within its lifetime: daily, for the default of 30 days.
const RENEWALS: u64 = 30;
const SETS: usize = 1 << 14;

/// Tags of a visitor and a span of time. It costs no memory until it is used.
static RECENT: [[AtomicU32; 4]; SETS] = [const { [const { AtomicU32::new(0) }; 4] }; SETS];

/// Whether the cookie of the visitor with this hash should be set now, which the caller then does.
pub(super) fn is_due(visitor: u64, cookie: &CookieSettings, record: &Record) -> bool {
    let Some(lifetime) = cookie.max_age() else { return false };
    let age = (record.started - record.connection.worker.started).as_millis() as u64;
    let span = age / (lifetime.as_millis() as u64 / RENEWALS).max(1);
    // A cookie that is to reach further hosts is another cookie.
    let reach = cookie.domain().map_or(0, |domain| domain.len() as u64);
    let mixed = (visitor ^ span << 8 ^ reach).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (set, tag) = (&RECENT[visitor as usize % SETS], (mixed >> 32) as u32 | 1);
    let is_due = set.iter().all(|own| own.load(Relaxed) != tag);
    if is_due {
        let free = set.iter().find(|own| own.load(Relaxed) == 0);
        free.unwrap_or_else(|| &set[rand::random_range(..set.len())]).store(tag, Relaxed);
    }
    is_due
}
