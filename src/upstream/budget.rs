use crate::telemetry::Counter;

/// Keeps retries from multiplying the load on a backend that is failing: one worker may send again
/// a fifth of its requests, and a reserve for the moment when an endpoint dies with many in flight.
#[derive(Debug, Default)]
pub(super) struct Budget {
    debt: Counter,
}

impl Budget {
    const REQUESTS_PER_RETRY: u64 = 5;
    const RESERVE: u64 = 256;

    pub(super) fn earn(&self) {
        self.debt.decrement();
    }

    pub(super) fn spend(&self) -> bool {
        let allowed = self.debt.get() <= (Self::RESERVE - 1) * Self::REQUESTS_PER_RETRY;
        if allowed {
            self.debt.add(Self::REQUESTS_PER_RETRY);
        }
        allowed
    }
}
