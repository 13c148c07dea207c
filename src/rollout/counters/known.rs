//! What a replica knows of each shape of path: how the baseline serves it, or that the release adds it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::rollout::Side;

const SLOTS: usize = 2048;
/// A shape's usual latency counts once the baseline has served it this often.
const LEAST_SERVED: u64 = 4;
const LONGEST_MILLISECONDS: u32 = (1 << 24) - 1;
/// By side: the multiple of its usual latency that is slow, in tenths, and the least difference in milliseconds.
const SLOW: [(u64, u64); 2] = [(14, 100), (20, 250)];

const MOST_UNKNOWN: usize = 1024;
/// A new path may be a long poll, which its clients leave and which answers within about a minute.
const LONGEST_POLL: Duration = Duration::from_secs(65);
const LEAST_GIVEN_UP: u32 = 6;

/// How far an answer shows that a version has the path. A server that lacks one may still answer it
/// from a catch-all, and far sooner than the real thing takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Substance {
    /// A GET is sent elsewhere, or to the client's own cache.
    None,
    /// A page of HTML, which the client did not ask for.
    StrayPage,
    Content,
}

/// The shapes that the baseline has served. A newer one takes the slot of an older one.
#[derive(Debug, Default)]
pub(super) struct Served(OnceLock<Box<[AtomicU64]>>);

/// What a slot holds of its shape, in the 32 bits that the shape's hash leaves.
#[derive(Clone, Copy, Default, PartialEq)]
struct Known {
    /// How often the baseline has served it, up to [`LEAST_SERVED`].
    count: u64,
    /// By side, the most [`Substance`] that its answers have had.
    substance: [u64; 2],
    /// In milliseconds. It is a maximum that fades, and that one outlier can only double.
    usual: u64,
}

impl Served {
    pub(super) fn record(&self, shape: u32, milliseconds: u32, substance: Substance) {
        let (before, took) = (self.get(shape), milliseconds.min(LONGEST_MILLISECONDS).into());
        let mut known = before.unwrap_or_default();
        known.usual = match known {
            Known { count: ..LEAST_SERVED, usual, .. } => usual.max(took),
            Known { usual, .. } => took.clamp(usual - usual / 32, 2 * usual + 50),
        };
        known.count = LEAST_SERVED.min(known.count + 1);
        known.substance[0] = known.substance[0].max(substance as u64);
        // Writing only a change keeps the cache line shared among workers.
        if before != Some(known) {
            self.set(shape, known);
        }
    }

    pub(super) fn canary_served(&self, shape: u32, substance: Substance) {
        if let Some(mut known) = self.get(shape).filter(|it| it.substance[1] < substance as u64) {
            known.substance[1] = substance as u64;
            self.set(shape, known);
        }
    }

    fn get(&self, shape: u32) -> Option<Known> {
        let bits = self.0.get()?[shape as usize % SLOTS].load(Relaxed);
        (bits >> 32 == u64::from(shape)).then_some(Known {
            count: bits >> 28 & 0xf,
            substance: [bits >> 26 & 3, bits >> 24 & 3],
            usual: bits & u64::from(LONGEST_MILLISECONDS),
        })
    }

    fn set(&self, shape: u32, Known { count, substance: [baseline, canary], usual }: Known) {
        let slots = self.0.get_or_init(|| (0..SLOTS).map(|_| 0.into()).collect());
        let bits = u64::from(shape) << 32 | count << 28 | baseline << 26 | canary << 24 | usual;
        slots[shape as usize % SLOTS].store(bits, Relaxed);
    }

    /// False while the baseline has served nothing, since that says nothing of this shape.
    pub(super) fn lacks(&self, shape: u32) -> bool {
        self.0.get().is_some() && (self.get(shape).is_none() || self.is_caught_all(shape))
    }

    /// Whether the baseline's answers have less substance than the canary's.
    pub(super) fn is_caught_all(&self, shape: u32) -> bool {
        self.get(shape).is_some_and(|it| it.substance[0] < it.substance[1])
    }

    /// The route's own limits miss a quick path that turns slow, where other paths always are.
    pub(super) fn is_slow(&self, shape: u32, side: Side, milliseconds: u32) -> bool {
        let (tenths, noticed) = SLOW[side as usize];
        self.get(shape).is_some_and(|Known { count, usual, .. }| {
            count >= LEAST_SERVED
                && u64::from(milliseconds) > (usual * tenths / 10).max(usual + noticed)
        })
    }
}

/// The shapes that the canary has been asked for, and that the baseline lacks.
#[derive(Debug, Default)]
pub(super) struct Unknown(Mutex<FxHashMap<u32, Asked>>);

#[derive(Debug)]
struct Asked {
    /// The only user who has asked, while there is only one.
    alone: Option<Option<u32>>,
    /// When the first client that left since its last answer had asked, and how many have left.
    given_up: Option<(Instant, u32)>,
}

impl Unknown {
    /// Whether several users ask for it. Where paths are made of names, each may be one user's own.
    pub(super) fn is_new(&self, shape: u32, user: Option<u32>) -> bool {
        let Ok(mut all) = self.0.lock() else { return false };
        if let Some(asked) = all.get_mut(&shape) {
            asked.alone.take_if(|first| user.is_none() || *first != user);
            return asked.alone.is_none();
        }
        if all.len() >= MOST_UNKNOWN {
            let keeps_some =
                all.values().filter(|it| it.alone.is_none()).count() <= MOST_UNKNOWN / 2;
            all.retain(|_, asked| keeps_some && asked.alone.is_none());
        }
        all.insert(shape, Asked { alone: Some(user), given_up: None });
        false
    }

    pub(super) fn answered(&self, shape: u32) {
        self.0
            .lock()
            .into_iter()
            .for_each(|mut all| _ = all.entry(shape).and_modify(|it| it.given_up = None));
    }

    /// A client has left after `wait`. Returns whether the path has answered nobody for too long.
    pub(super) fn given_up(&self, shape: u32, wait: Duration, now: Instant) -> bool {
        let Ok(mut all) = self.0.lock() else { return false };
        let Some(asked) = all.get_mut(&shape) else { return false };
        let (since, count) =
            asked.given_up.get_or_insert((now.checked_sub(wait).unwrap_or(now), 0));
        *count = count.saturating_add(1);
        *count >= LEAST_GIVEN_UP && now >= *since + LONGEST_POLL
    }
}
