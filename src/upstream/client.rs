//! Sends a request to a backend: picks an endpoint, and tries another where that is safe.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Response};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::exchange::Attempt;
use super::pool::{Lease, Pool};
use super::{Backend, Cause, Download, Endpoint, Failure, Outbound};
use crate::telemetry::{Throttle, WorkerId};

/// Attempts that may cost a request time or a backend work.
const ATTEMPTS: u32 = 3;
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
        let mut lease = backend
            .pick(&[], |endpoint| self.lease(endpoint))
            .ok_or_else(|| Failure::new(Cause::NoEndpoint, "the backend has no endpoint"))?;
        stats.requests.increment();
        let (mut tried, mut costly, mut reuse) = (Vec::new(), 0, true);
        loop {
            let mut attempt = Attempt {
                request,
                lease: &lease,
                stats,
                spare_headers: &self.spare_headers,
                reuse,
            };
            let failure = match attempt.run().await {
                Ok(answer) => {
                    if lease.endpoint.answered() && self.log.admit().is_some() {
                        let endpoint = lease.endpoint.address;
                        tracing::info!(backend = &*backend.name, %endpoint, "endpoint is back");
                    }
                    return Ok(answer.into_response(request, lease));
                }
                Err(failure) => failure.at(lease.endpoint.address),
            };
            // An idle connection that closes as a request sets out says nothing of the endpoint.
            let stale = attempt.reuse && failure.cause == Cause::ConnectionLost;
            if failure.cause.blames_endpoint() {
                stats.failures.increment();
                if !stale {
                    self.blame(backend, &lease.endpoint, &failure);
                }
            }

            tried.push(lease.endpoint.address);
            costly += u32::from(failure.cause != Cause::ConnectFailed);
            let lost = failure.cause == Cause::ConnectionLost;
            let safe = failure.cause.never_left() || lost && request.method.is_idempotent();
            let allowed = costly < ATTEMPTS && tried.len() < ATTEMPTS_WITH_REFUSALS;
            if !(safe && allowed && request.upload.can_restart()) {
                return Err(failure);
            }
            // The other idle connections of an endpoint that just dropped one are suspect too.
            (lease, reuse) = match backend.pick(&tried, |endpoint| self.lease(endpoint)) {
                Some(other) => (other, !lost),
                None if lost => (lease, false),
                None => return Err(failure),
            };
            stats.retries.increment();
        }
    }

    /// Takes back a request's map. hyper reuses an answer's for the next request, which closes the circle.
    pub(crate) fn recycle(&self, mut headers: HeaderMap) {
        headers.clear();
        self.spare_headers.set(headers);
    }

    fn lease(&self, endpoint: &Arc<Endpoint>) -> Lease {
        let mut pools = self.pools.borrow_mut();
        let pool = pools
            .entry(Arc::as_ptr(endpoint))
            .or_insert_with(|| Rc::new(Pool::new(endpoint.clone())));
        Lease::new(pool.clone())
    }

    fn blame(&self, backend: &Backend, endpoint: &Endpoint, failure: &Failure) {
        if endpoint.failed(failure.cause.never_left()) && self.log.admit().is_some() {
            let (backend, endpoint) = (&*backend.name, endpoint.address);
            tracing::warn!(backend, %endpoint, error = failure.to_string(), "endpoint ejected");
        }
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
