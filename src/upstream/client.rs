//! Sends a request to a backend: picks an endpoint, and tries another where that is safe.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Response};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::exchange::{self, Attempt};
use super::pool::{Lease, Pool};
use super::{Backend, Download, Endpoint, Failure, Outbound};
use crate::telemetry::{Reason, Throttle, WorkerId};

/// Attempts that may cost a request time or a backend work.
const ATTEMPTS: usize = 3;
/// A refused connection costs neither, and many endpoints may have gone at once.
const ATTEMPTS_WITH_REFUSALS: usize = 12;

/// One worker's connections to all endpoints.
pub(crate) struct Client {
    worker: WorkerId,
    /// By the address of the `Endpoint`, which its pool keeps alive.
    pools: RefCell<FxHashMap<*const Endpoint, Rc<Pool>>>,
    last_sweep: Cell<Instant>,
    /// The map of a request that is done with, which the next answer fills.
    spare_headers: Cell<HeaderMap>,
    log: Throttle,
}

/// The failed attempts of one request.
#[derive(Default)]
struct Tried {
    /// Those that the next attempt avoids.
    endpoints: Vec<SocketAddr>,
    unreachable: Vec<SocketAddr>,
    costly: usize,
    stumbled: bool,
}

impl Client {
    pub(crate) fn new(worker: WorkerId) -> Self {
        Self {
            worker,
            pools: RefCell::default(),
            last_sweep: Cell::new(Instant::now()),
            spare_headers: Cell::default(),
            log: Throttle::default(),
        }
    }

    pub(crate) async fn send(
        &self,
        backend: &Backend,
        request: &Outbound<'_>,
    ) -> Result<Response<Download>, Failure> {
        let stats = backend.stats.get(self.worker);
        let mut lease = backend.pick(&[], |endpoint| self.lease(endpoint)).ok_or_else(|| {
            Failure::new(Reason::NoEndpoint, "the backend has no usable endpoint")
        })?;
        stats.requests.increment();
        stats.budget.earn();
        let (mut tried, mut reuse) = (Tried::default(), true);
        loop {
            let mut attempt =
                Attempt { request, pool: &lease, stats, spare_headers: &self.spare_headers, reuse };
            let failure = match attempt.run().await {
                Ok(response) => {
                    if lease.endpoint.answered() && self.log.admit().is_some() {
                        let endpoint = lease.endpoint.address;
                        tracing::info!(backend = &*backend.name, %endpoint, "endpoint is back");
                    }
                    return Ok(exchange::accept(response, request, lease, tried.stumbled));
                }
                Err(failure) => failure.at(lease.endpoint.address),
            };
            tried.stumbled |= self.blame(backend, &lease.endpoint, &failure, attempt.reuse);
            // The other idle connections of an endpoint that just dropped one are suspect too.
            reuse = failure.reason != Reason::ConnectionLost;
            lease =
                self.next_attempt(backend, request, lease, &failure, &mut tried).ok_or(failure)?;
        }
    }

    #[cold]
    fn next_attempt(
        &self,
        backend: &Backend,
        request: &Outbound,
        last: Lease,
        failure: &Failure,
        tried: &mut Tried,
    ) -> Option<Lease> {
        let stats = backend.stats.get(self.worker);
        // Those that merely lost a connection get another turn when the others turn out to be gone.
        if failure.could_not_connect() {
            tried.unreachable.push(last.endpoint.address);
            tried.endpoints.clone_from(&tried.unreachable);
        } else {
            tried.endpoints.push(last.endpoint.address);
        }
        tried.costly += usize::from(failure.reason != Reason::ConnectFailed);
        let lost = failure.reason == Reason::ConnectionLost;
        let safe = (failure.never_left() || lost && request.method.is_idempotent())
            && request.upload.can_restart();
        if !safe || tried.costly >= ATTEMPTS || tried.unreachable.len() >= ATTEMPTS_WITH_REFUSALS {
            return None;
        }
        if lost && !stats.budget.spend() {
            stats.retries_denied.increment();
            return None;
        }
        // A new connection to an endpoint that dropped an old one is a better bet than an ejected endpoint.
        let again =
            !failure.could_not_connect() && !backend.has_usable_endpoint_but(&tried.endpoints);
        let next = if again {
            last
        } else {
            backend.pick(&tried.endpoints, |endpoint| self.lease(endpoint))?
        };
        stats.retries.increment();
        Some(next)
    }

    /// True if the endpoint is at fault.
    #[cold]
    fn blame(
        &self,
        backend: &Backend,
        endpoint: &Endpoint,
        failure: &Failure,
        reused: bool,
    ) -> bool {
        if !failure.blames_endpoint() {
            return false;
        }
        let stats = backend.stats.get(self.worker);
        stats.failures.increment();
        // A pooled connection that closes as a request sets out says nothing of the endpoint.
        let stale =
            reused && matches!(failure.reason, Reason::ConnectionLost | Reason::StreamRefused);
        if !stale && endpoint.failed(failure.could_not_connect()) {
            stats.ejections.increment();
            if self.log.admit().is_some() {
                let (backend, endpoint) = (&*backend.name, endpoint.address);
                tracing::warn!(backend, %endpoint, error = failure.to_string(), "endpoint ejected");
            }
        }
        !stale
    }

    fn lease(&self, endpoint: &Arc<Endpoint>) -> Lease {
        let mut pools = self.pools.borrow_mut();
        let pool = pools
            .entry(Arc::as_ptr(endpoint))
            .or_insert_with(|| Rc::new(Pool::new(endpoint.clone())));
        Lease::new(pool.clone())
    }

    /// Takes back a request's map. hyper reuses an answer's for the next request, which closes the circle.
    pub(crate) fn recycle(&self, mut headers: HeaderMap) {
        headers.clear();
        self.spare_headers.set(headers);
    }

    /// Closes the idle connections that are dead or too old. Call it several times a second.
    pub(crate) fn sweep(&self, max_idle: Duration) {
        let last_sweep = self.last_sweep.replace(Instant::now());
        self.pools.borrow_mut().retain(|_, pool| {
            pool.sweep(last_sweep, max_idle);
            !pool.is_empty() || Rc::strong_count(pool) > 1
        });
    }
}
