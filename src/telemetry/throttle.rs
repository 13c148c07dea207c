use std::cell::Cell;
use std::time::{Duration, Instant};

/// Keeps a fault that hits every request from flooding the log. The metrics count them all.
#[derive(Debug, Default)]
pub(crate) struct Throttle {
    window: Cell<Option<Instant>>,
    logged: Cell<u32>,
    skipped: Cell<u64>,
}

impl Throttle {
    const PER_SECOND: u32 = 5;

    /// If a line may be logged now, the number of lines that were skipped before it.
    pub(crate) fn admit(&self) -> Option<u64> {
        if self.window.get().is_none_or(|start| start.elapsed() >= Duration::from_secs(1)) {
            self.window.set(Some(Instant::now()));
            self.logged.set(0);
        }
        if self.logged.get() == Self::PER_SECOND {
            self.skipped.update(|skipped| skipped + 1);
            return None;
        }
        self.logged.update(|logged| logged + 1);
        Some(self.skipped.take())
    }
}
