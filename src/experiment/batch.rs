//! What one worker has seen of an experiment's visitors, in a fraction of a second.

use std::collections::HashMap;
use std::time::Duration;

use super::Micros;
use super::traffic::Traffic;

/// This bounds a worker's memory while the control thread is stalled.
const MOST_EVENTS: usize = 200_000;
/// Of one visitor's requests in a batch, this many are timed. One busy client would otherwise set
/// the latency of a whole arm.
const MOST_TIMED: u8 = 2;

#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// By the visitor's hash.
    pub(super) exposures: HashMap<u64, Exposure>,
    pub(super) conversions: Vec<Conversion>,
    /// By the index of the arm.
    pub(super) traffic: Vec<Traffic>,
}

#[derive(Debug)]
pub(super) struct Exposure {
    pub(super) at: Micros,
    pub(super) arm: u8,
    pub(super) is_sure: bool,
    pub(super) met_error: bool,
    /// The client has the arm's cookie, and so has been here before.
    pub(super) has_returned: bool,
    pub(super) identity: Option<Box<Identity>>,
    timed: u8,
}

/// A visitor as the exposure log names them. It is never stored with the counts.
#[derive(Debug)]
pub(crate) enum Identity {
    Anonymous(Box<str>),
    User(Box<str>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Conversion {
    pub(super) visitor: u64,
    pub(super) at: Micros,
    pub(super) arm: u8,
    /// An index into the experiment's goals.
    pub(super) goal: u8,
    pub(super) value: f64,
    pub(super) proof: Proof,
}

/// What a request itself shows of whether its visitor has been exposed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Proof {
    /// It is on a route of the experiment.
    Route,
    /// It has the arm's cookie, which only those routes set.
    Cookie,
    None,
}

/// One request on a route of the experiment.
pub(crate) struct Seen {
    pub(crate) visitor: u64,
    pub(crate) arm: usize,
    /// The visitor counts whatever the arm does to them, and not only because they came back.
    pub(crate) is_sure: bool,
    pub(crate) has_returned: bool,
    pub(crate) has_failed: bool,
    /// Until the head of the answer, or until the client left.
    pub(crate) took: Duration,
}

impl Batch {
    /// `first` is called for a visitor's first request only, and says when that began.
    pub(crate) fn expose(
        &mut self,
        seen: &Seen,
        first: impl FnOnce() -> (Micros, Option<Box<Identity>>),
    ) {
        if self.len() >= MOST_EVENTS {
            return;
        }
        let Seen { arm, is_sure, has_returned, has_failed, .. } = *seen;
        let exposure = self.exposures.entry(seen.visitor).or_insert_with(|| {
            let ((at, identity), arm) = (first(), arm as u8);
            Exposure { at, arm, is_sure, has_returned, identity, met_error: false, timed: 0 }
        });
        exposure.met_error |= has_failed;
        if self.traffic.len() <= arm {
            self.traffic.resize_with(arm + 1, Traffic::default);
        }
        self.traffic[arm].count(has_failed);
        if exposure.timed < MOST_TIMED {
            exposure.timed += 1;
            self.traffic[arm].time(seen.took);
        }
    }

    /// `value` is 0 if the goal was reached without one.
    pub(crate) fn convert(
        &mut self,
        (visitor, arm): (u64, usize),
        (goal, value): (usize, f64),
        at: Micros,
        proof: Proof,
    ) {
        if self.len() < MOST_EVENTS {
            let (arm, goal) = (arm as u8, goal as u8);
            self.conversions.push(Conversion { visitor, at, arm, goal, value, proof });
        }
    }

    pub(super) fn len(&self) -> usize {
        self.exposures.len() + self.conversions.len()
    }
}
