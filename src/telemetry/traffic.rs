//! Counters of the whole proxy, apart from any route.

use super::forwarders::Forwarders;
use super::{Counter, PerWorker, Reasons};

pub(crate) type Traffic = PerWorker<TrafficShard>;

#[derive(Debug, Default)]
pub(crate) struct TrafficShard {
    pub(crate) connections_accepted: Counter,
    pub(crate) connections_open: Counter,
    pub(crate) handshake_failures: Counter,
    pub(crate) tunnels_open: Counter,
    /// Of the requests that got no variant.
    pub(crate) errors: Reasons,
    /// Requests that matched no route.
    pub(crate) unmatched: Counter,
    pub(crate) untrusted_forwarders: Forwarders,
}
