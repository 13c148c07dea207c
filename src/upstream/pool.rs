//! One worker's connections to one endpoint.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Endpoint;
use super::http1::Link;

pub(super) struct Pool {
    pub(super) endpoint: Arc<Endpoint>,
    /// A stack: the warmest connection is used again, and the surplus ages out at the bottom.
    idle: RefCell<Vec<Idle>>,
}

struct Idle {
    link: Box<Link>,
    /// The time of the sweep before it came back, which spares the request a look at the clock.
    since: Option<Instant>,
}

impl Pool {
    const MAX_IDLE: usize = 1024;

    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, idle: RefCell::default() }
    }

    pub(super) fn take(&self) -> Option<Box<Link>> {
        self.idle.borrow_mut().pop().map(|idle| idle.link)
    }

    /// Keeps the connection if it can carry another request.
    pub(super) fn put(&self, link: Box<Link>) {
        let mut idle = self.idle.borrow_mut();
        if link.is_reusable() && idle.len() < Self::MAX_IDLE {
            idle.push(Idle { link, since: None });
        }
    }

    /// Drops the connections that the endpoint closed, or that have waited for `max_idle`.
    pub(super) fn sweep(&self, last_sweep: Instant, max_idle: Duration) {
        let now = Instant::now();
        self.idle.borrow_mut().retain_mut(|idle| {
            let since = *idle.since.get_or_insert(last_sweep);
            idle.link.is_quiet() && now < since + max_idle && !self.endpoint.is_retired()
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.idle.borrow().is_empty()
    }
}

/// One request's claim on a pool. It counts as load on the endpoint until it is dropped.
pub(super) struct Lease(Rc<Pool>);

impl Lease {
    pub(super) fn new(pool: Rc<Pool>) -> Self {
        pool.endpoint.begin_request();
        Self(pool)
    }
}

impl Deref for Lease {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.endpoint.end_request();
    }
}
