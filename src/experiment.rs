//! A/B tests: who gets which arm, what the visitors did, and who wins. There is no I/O here.
//!
//! Workers note visits in a [`Run`]. A [`Tracker`] adds them to the [`Counts`], which every replica
//! updates in turn, and a [`Status`] is worked out from those. `docs/experiments-reference.md` has
//! the method.

mod analysis;
mod batch;
mod counts;
mod format;
mod history;
mod period;
mod run;
mod sample;
mod statistics;
mod status;
#[cfg(test)]
mod tests;
mod tracker;
mod traffic;
mod verdict;
mod visitors;

pub(crate) use batch::{Identity, Proof, Seen};
pub(crate) use counts::Counts;
pub(crate) use run::{Assignment, Run, Visitor};
pub(crate) use status::{ArmStatus, Guardrail, Lift, Status};
pub(crate) use tracker::Tracker;
pub(crate) use verdict::{count, percent};

/// Unix time in microseconds: a visitor's order and first visit may be less than a millisecond apart.
pub(crate) type Micros = i64;

const SECOND: Micros = 1_000_000;

pub(crate) fn now() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}
