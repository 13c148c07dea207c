//! What one worker has seen of an experiment's visitors, in a fraction of a second.

use std::collections::HashMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Micros;
use super::traffic::Traffic;

/// This bounds a worker's memory while the control thread is stalled.
const MOST_EVENTS: usize = 200_000;
/// A worker remembers this many of its latest visitors.
const MOST_FAMILIAR: usize = 28_000;
/// Of a visitor's requests, this many are timed while the worker remembers them. One busy client
/// would otherwise set the latency of a whole arm.
const MOST_TIMED: u8 = 16;

#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// By the visitor's hash.
    pub(super) exposures: HashMap<u64, Exposure>,
    pub(super) conversions: Vec<Conversion>,
    /// By the index of the arm.
    pub(super) traffic: Vec<Traffic>,
    /// It stays with the worker, for the batches that follow.
    pub(super) familiar: Familiar,
}

/// The visitors who are in an earlier batch, so that most requests need no exposure. Each has the
/// number of their requests that were timed.
#[derive(Debug)]
pub(super) struct Familiar {
    timed: FxHashMap<u64, u8>,
    /// Keeps a client from choosing keys that collide in the map.
    secret: u64,
}

impl Default for Familiar {
    fn default() -> Self {
        Self { timed: FxHashMap::default(), secret: rand::random() }
    }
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
}

impl Batch {
    /// `took` gives the time until the head of the answer, or until the client left. `first` says when
    /// the request began and whose it is. Each is called only if that is needed.
    #[inline]
    pub(crate) fn expose(
        &mut self,
        seen: &Seen,
        took: impl FnOnce() -> Duration,
        first: impl FnOnce() -> (Micros, Option<Box<Identity>>),
    ) {
        if self.len() >= MOST_EVENTS {
            return;
        }
        let Seen { visitor, arm, is_sure, has_returned, has_failed } = *seen;
        let (Familiar { timed, secret }, mut forgotten) = (&mut self.familiar, 0);
        let timed = match timed.len() < MOST_FAMILIAR {
            true => timed.entry(visitor ^ *secret).or_default(),
            false => timed.get_mut(&(visitor ^ *secret)).unwrap_or(&mut forgotten),
        };
        // A batch's first exposure also dates its traffic.
        if *timed == 0 || has_failed || self.exposures.is_empty() {
            let exposure = self.exposures.entry(visitor).or_insert_with(|| {
                let ((at, identity), arm) = (first(), arm as u8);
                Exposure { at, arm, is_sure, has_returned, identity, met_error: false }
            });
            exposure.met_error |= has_failed;
        }
        if self.traffic.len() <= arm {
            self.traffic.resize_with(arm + 1, Traffic::default);
        }
        self.traffic[arm].count(has_failed);
        if *timed < MOST_TIMED {
            *timed += 1;
            self.traffic[arm].time(took());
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
