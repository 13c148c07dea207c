//! Accounts for one request, however it ends.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use tokio::time::Instant;

use super::access::Entry;
use super::connection::Connection;
use super::reason::Reason;
use crate::table::{Plan, Variant};
use crate::upstream::Failure;

/// nginx's code for a client that left before the answer, which dashboards know.
const CLIENT_LEFT: u16 = 499;

/// Counts and logs when it is dropped: with the answer's body, or with a request that was given up.
pub(super) struct Record {
    pub(super) connection: Rc<Connection>,
    pub(super) status: u16,
    pub(super) bytes: u64,
    /// Present only while the access log is on.
    pub(super) entry: Option<Box<Entry>>,
    started: Instant,
    variant: Option<(Arc<Plan>, usize)>,
}

impl Record {
    pub(super) fn begin(connection: &Rc<Connection>) -> Self {
        connection.requests_begun.update(|count| count + 1);
        connection.requests_in_flight.update(|count| count + 1);
        let (connection, started) = (connection.clone(), Instant::now());
        Self { connection, status: CLIENT_LEFT, bytes: 0, entry: None, started, variant: None }
    }

    pub(super) fn assign(&mut self, plan: Arc<Plan>, variant: usize) {
        plan.variants[variant].series.stats.start(self.connection.worker.id);
        self.variant = Some((plan, variant));
    }

    pub(super) fn assigned(&self) -> Option<(&Plan, &Variant)> {
        self.variant.as_ref().map(|(plan, variant)| (&**plan, &plan.variants[*variant]))
    }

    pub(super) fn reached(&mut self, endpoint: Option<SocketAddr>) {
        if let Some(entry) = &mut self.entry {
            entry.endpoint = endpoint;
        }
    }

    /// Notes why the client gets the proxy's own answer, or only part of the backend's.
    pub(super) fn failed(&mut self, reason: Reason, failure: Option<&Failure>) {
        let (status, label, _) = reason.describe();
        let endpoint = failure.and_then(|failure| failure.endpoint);
        self.reached(endpoint);
        if let Some(entry) = &mut self.entry {
            entry.reason = Some(label);
        }
        if status.is_server_error()
            && let Some(skipped) = self.connection.worker.error_log.admit()
        {
            tracing::warn!(
                reason = label,
                route = self.assigned().map(|(plan, _)| &*plan.route),
                variant = self.assigned().map(|(_, variant)| &**variant.name()),
                endpoint = endpoint.map(tracing::field::display),
                error = failure.map(ToString::to_string),
                skipped = (skipped > 0).then_some(skipped),
                "request failed"
            );
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let (connection, now) = (&self.connection, Instant::now());
        let took = now - self.started;
        connection.requests_in_flight.update(|count| count - 1);
        connection.last_request_ended.set(Some(now));
        if let Some((_, variant)) = self.assigned() {
            variant.series.stats.finish(connection.worker.id, self.status, took);
        }
        if let Some(entry) = &self.entry {
            connection.worker.access_log.write(entry, self, took);
        }
    }
}
