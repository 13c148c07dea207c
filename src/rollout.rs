//! Rollouts, with no I/O: state, evidence and time go in, and decisions come out.
//!
//! Every replica turns a declaration and a [`State`] into a [`Routing`], and counts requests in
//! [`RunCounters`]. One replica runs the [`Machine`], which weighs all replicas' [`Sample`]s and
//! advances the state. `docs/rollouts.md` gives the behaviour, and `docs/judge.md` the statistics.

mod calls;
mod counters;
mod fleet;
mod format;
mod history;
mod ignore;
pub(crate) mod joint;
mod judge;
mod machine;
mod order;
mod releases;
mod routing;
mod sample;
mod shape;
mod state;
mod status;
#[cfg(test)]
mod tests;
pub(crate) mod words;

pub(crate) use calls::{Call, Question, Verdict};
pub(crate) use counters::{Exchange, Outcome, RunCounters, Substance};
pub(crate) use fleet::{Fleet, Update};
pub(crate) use history::{Fate, History, PastRelease};
pub(crate) use ignore::is_ignored;
pub(crate) use judge::MUTED_FOR;
pub(crate) use machine::{Facts, Machine, Pods};
pub(crate) use order::{Answer, Given, Order, Verb};
pub(crate) use routing::Routing;
pub(crate) use sample::{Measure, Report, Reports, Sample, Side};
pub(crate) use state::{Cause, Decision, Evidence, Kind, Promotion, Seen, Stage, State};
pub(crate) use status::{Phase, Status};
