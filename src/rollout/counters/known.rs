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
const LONGEST_MILLISECONDS: u32 = (1 << 28) - 1;
/// By side: the multiple of its usual latency that is slow, in tenths, and the least difference in milliseconds.
const SLOW: [(u64, u64); 2] = [(14, 100), (20, 250)];

const MOST_UNKNOWN: usize = 1024;
/// A new path may be a long poll, which its clients leave and which answers within about a minute.
const LONGEST_POLL: Duration = Duration::from_secs(65);
const LEAST_GIVEN_UP: u32 = 6;

/// The shapes that the baseline has served. A newer one takes the slot of an older one.
#[derive(Debug, Default)]
pub(super) struct Served(OnceLock<Box<[AtomicU64]>>);

/// A slot holds the shape, then in 4 bits how often it was served, then its usual latency.
fn unpack(slot: &AtomicU64, shape: u32) -> Option<(u64, u64)> {
    let bits = slot.load(Relaxed);
    (bits >> 32 == u64::from(shape))
        .then_some((bits >> 28 & 0xf, bits & u64::from(LONGEST_MILLISECONDS)))
}

impl Served {
    /// The usual latency is a maximum that fades, and that one outlier can only double.
    pub(super) fn record(&self, shape: u32, milliseconds: u32) {
        let slots = self.0.get_or_init(|| (0..SLOTS).map(|_| 0.into()).collect());
        let (slot, took) =
            (&slots[shape as usize % SLOTS], milliseconds.min(LONGEST_MILLISECONDS).into());
        let (count, usual) = match unpack(slot, shape) {
            None => (1, took),
            Some((count @ ..LEAST_SERVED, usual)) => (count + 1, usual.max(took)),
            Some((count, usual)) => (count, took.clamp(usual - usual / 32, 2 * usual + 50)),
        };
        let bits = u64::from(shape) << 32 | count << 28 | usual;
        // Reading first keeps the cache line shared among workers.
        if slot.load(Relaxed) != bits {
            slot.store(bits, Relaxed);
        }
    }

    fn get(&self, shape: u32) -> Option<(u64, u64)> {
        unpack(&self.0.get()?[shape as usize % SLOTS], shape)
    }

    /// False while the baseline has served nothing, since that says nothing of this shape.
    pub(super) fn lacks(&self, shape: u32) -> bool {
        self.0.get().is_some() && self.get(shape).is_none()
    }

    /// The route's own limits miss a quick path that turns slow, where other paths always are.
    pub(super) fn is_slow(&self, shape: u32, side: Side, milliseconds: u32) -> bool {
        let (tenths, noticed) = SLOW[side as usize];
        self.get(shape).is_some_and(|(count, usual)| {
            count >= LEAST_SERVED
                && u64::from(milliseconds) > (usual * tenths / 10).max(usual + noticed)
        })
    }
}

/// The shapes that only the canary has been asked for.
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
