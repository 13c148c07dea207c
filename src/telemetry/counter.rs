//! Counters that each worker keeps for itself, and that a scrape adds up.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Identifies one worker among all of them. Only that worker's thread may count with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkerId {
    index: u16,
    of: u16,
}

impl WorkerId {
    pub(crate) fn all(workers: u16) -> impl Iterator<Item = Self> {
        (0..workers).map(move |index| Self { index, of: workers })
    }

    pub(crate) fn index(self) -> usize {
        self.index.into()
    }
}

/// One `T` for each worker, made on first use: a route with no traffic costs no memory.
#[derive(Debug, Default)]
pub(crate) struct PerWorker<T>(OnceLock<Box<[Shard<T>]>>);

type Shard<T> = OnceLock<Box<OwnCacheLine<T>>>;

#[derive(Debug, Default)]
#[repr(align(64))]
struct OwnCacheLine<T>(T);

impl<T: Default> PerWorker<T> {
    pub(crate) fn get(&self, worker: WorkerId) -> &T {
        let shards = self.0.get_or_init(|| (0..worker.of).map(|_| OnceLock::new()).collect());
        &shards[worker.index()].get_or_init(Box::default).0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.get().into_iter().flatten().filter_map(|shard| Some(&shard.get()?.0))
    }

    pub(crate) fn sum(&self, counter: impl Fn(&T) -> &Counter) -> u64 {
        self.iter().map(|shard| counter(shard).get()).sum()
    }
}

/// A number with one writer, so that changing it needs no locked instruction.
#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    pub(crate) fn increment(&self) {
        self.add(1);
    }

    pub(crate) fn decrement(&self) {
        self.set(self.get().saturating_sub(1));
    }
}
