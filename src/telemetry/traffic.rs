//! Counters of the whole proxy, apart from any route.

use super::{Counter, PerWorker};

pub(crate) type Traffic = PerWorker<TrafficShard>;

#[derive(Debug, Default)]
pub(crate) struct TrafficShard {
    pub(crate) connections_accepted: Counter,
    pub(crate) connections_open: Counter,
    pub(crate) handshake_failures: Counter,
    /// Requests that matched no route.
    pub(crate) unmatched: Counter,
}
