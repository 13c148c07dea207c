//! A TCP connection to a backend, for bytes that the proxy does not read.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use super::Client;
use crate::model::SocketAddress;
use crate::net::Tcp;
use crate::telemetry::Reason;
use crate::upstream::dial::dial;
use crate::upstream::exchange::check_descriptors;
use crate::upstream::pool::Lease;
use crate::upstream::{Backend, Failure};

const MOST_ATTEMPTS: usize = 3;

/// It counts as a tunnel on its endpoint until it is dropped.
pub(crate) struct RawConnection {
    pub(crate) tcp: Tcp,
    lease: Lease,
}

impl RawConnection {
    fn new(tcp: Tcp, lease: Lease) -> Self {
        lease.endpoint.tunnels.fetch_add(1, Relaxed);
        Self { tcp, lease }
    }

    pub(crate) fn endpoint(&self) -> SocketAddress {
        self.lease.endpoint.address
    }
}

impl Drop for RawConnection {
    fn drop(&mut self) {
        self.lease.endpoint.tunnels.fetch_sub(1, Relaxed);
    }
}

impl Client {
    /// Connects to one of the backend's endpoints, whatever its transport. Each gets `patience`.
    pub(crate) async fn connect(
        &self,
        backend: &Backend,
        patience: Duration,
    ) -> Result<RawConnection, Failure> {
        let (stats, mut tried) = (backend.stats.get(self.worker), Vec::new());
        let mut failure = Failure::new(Reason::NoEndpoint, "the backend has no usable endpoint");
        while tried.len() < MOST_ATTEMPTS
            && !failure.is_overload()
            && let Some(lease) = backend.pick(None, &tried, |endpoint| self.lease(endpoint))
        {
            if tried.is_empty() { &stats.requests } else { &stats.retries }.increment();
            check_descriptors(backend)?;
            let late = |_| {
                Err(Failure::new(
                    Reason::ConnectTimeout,
                    format!("no connection within {patience:?}"),
                ))
            };
            match timeout(patience, dial(&lease.endpoint)).await.unwrap_or_else(late) {
                Ok(tcp) => {
                    stats.connections_opened.increment();
                    self.note_answer(backend, &lease.endpoint);
                    return Ok(RawConnection::new(tcp, lease));
                }
                Err(error) => failure = error.at(lease.endpoint.address),
            }
            self.blame(backend, &lease.endpoint, &failure, false);
            tried.push(lease.endpoint.address);
        }
        Err(failure)
    }
}
