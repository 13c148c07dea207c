//! Whether a request gets another attempt, and where.

use http::Response;
use tokio::time::Instant;

use super::download::Source;
use super::pool::Lease;
use super::{Backend, Download, Failure, Outbound, Upload, exchange};
use crate::model::{Period, Retries, RetryOn, SocketAddress};
use crate::telemetry::Reason;

/// Attempts that may cost a request time or a backend work, unless its route says otherwise.
const ATTEMPTS: usize = 3;
/// A refused connection costs neither, and many endpoints may have gone at once.
const ATTEMPTS_WITH_REFUSALS: usize = 12;
/// Dead pooled connections that do not count against a route's own `attempts`.
const STALE_CONNECTIONS: usize = 2;

pub(super) enum Next {
    Same,
    Another,
}

/// The attempts that one request has had.
#[derive(Default)]
pub(super) struct Tried {
    /// Those that the next attempt avoids.
    pub(super) endpoints: Vec<SocketAddress>,
    pub(super) stumbled: bool,
    pub(super) has_timed_out: bool,
    /// Those that could not be reached, or that hung.
    hopeless: Vec<SocketAddress>,
    costly: usize,
    stale: usize,
    deadline: Option<Instant>,
    /// The latest answer that was passed over, in case no other comes.
    hidden: Option<(Response<Source>, Lease)>,
}

impl Tried {
    pub(super) fn within(limit: Period) -> Box<Self> {
        Box::new(Self { deadline: Instant::now().checked_add(limit.0), ..Self::default() })
    }

    /// Notes a status that the route lists. True if another endpoint may be asked.
    pub(super) fn answered(&mut self, request: &Outbound, endpoint: SocketAddress) -> bool {
        self.endpoints.push(endpoint);
        request.retries.is_some_and(|retries| self.allows(retries, request, false))
    }

    /// Notes a failure. It is `stale` if a pooled connection may have been dead already.
    pub(super) fn failed(
        &mut self,
        backend: &Backend,
        request: &Outbound,
        endpoint: SocketAddress,
        failure: &Failure,
        stale: bool,
    ) -> Option<Next> {
        if request.waits.deadline.is_some_and(|end| Instant::from(end) <= Instant::now()) {
            return None;
        }
        if failure.reason == Reason::OutOfResources {
            // Local ports run out towards one address at a time, and another endpoint may have an
            // idle connection. The shortage may have struck after the request was sent.
            self.endpoints.push(endpoint);
            return self.resend_elsewhere(backend, request, self.endpoints.len());
        }
        let lost = failure.reason == Reason::ConnectionLost;
        let safe = (failure.never_left() || lost && request.method.is_idempotent())
            && request.upload.can_restart();
        let Some(retries) = request.retries else {
            self.note_by_default(endpoint, failure);
            if failure.timed_out() {
                // Only another endpoint is worth a second wait.
                return self.resend_elsewhere(backend, request, self.costly);
            }
            if !safe || self.costly >= ATTEMPTS || self.hopeless.len() >= ATTEMPTS_WITH_REFUSALS {
                return None;
            }
            // A new connection to an endpoint that dropped an old one is a better bet than an ejected endpoint.
            let stays = stale && request.preference.is_some()
                || !failure.could_not_connect()
                    && !backend.has_usable_endpoint_but(&self.endpoints);
            return Some(if stays { Next::Same } else { Next::Another });
        };
        if stale && safe && self.stale < STALE_CONNECTIONS && self.is_in_time() {
            self.stale += 1;
            return Some(Next::Same);
        }
        self.endpoints.push(endpoint);
        let allowed = kind(failure).is_some_and(|kind| retries.on.contains(&kind))
            && self.allows(retries, request, failure.never_left())
            && backend.has_willing_endpoint_but(&self.endpoints);
        allowed.then_some(Next::Another)
    }

    /// Allows another endpoint for a request that may have arrived, and has had `used` attempts.
    fn resend_elsewhere(&self, backend: &Backend, request: &Outbound, used: usize) -> Option<Next> {
        let allowed = request.method.is_idempotent()
            && request.upload.can_restart()
            && used < ATTEMPTS
            && backend.has_usable_endpoint_but(&self.endpoints);
        allowed.then_some(Next::Another)
    }

    fn note_by_default(&mut self, endpoint: SocketAddress, failure: &Failure) {
        // Those that merely lost a connection get another turn when the others turn out to be gone.
        if failure.could_not_connect() || failure.timed_out() {
            self.hopeless.push(endpoint);
            self.endpoints.clone_from(&self.hopeless);
        } else {
            self.endpoints.push(endpoint);
        }
        self.costly += usize::from(failure.reason != Reason::ConnectFailed);
    }

    /// Under a route's own rules, each attempt that counts is at a new endpoint.
    fn allows(&self, retries: &Retries, request: &Outbound, never_left: bool) -> bool {
        (never_left || request.method.is_idempotent() || retries.non_idempotent)
            && request.upload.can_restart()
            && self.endpoints.len() < retries.attempts.get().into()
            && self.is_in_time()
    }

    fn is_in_time(&self) -> bool {
        self.deadline.is_none_or(|deadline| Instant::now() <= deadline)
    }

    #[cold]
    pub(super) fn hide(&mut self, answer: Response<Source>, lease: Lease, upload: &Upload) {
        // An HTTP/2 stream would go on reading the body, perhaps past what can be sent again.
        upload.interrupt();
        // That breaks an exchange whose upload had not ended, and with it the answer.
        self.hidden = (!upload.is_unfinished()).then_some((answer, lease));
    }

    /// What a backend said is worth more to the client than that the next one said nothing.
    #[cold]
    pub(super) fn give_up(
        &mut self,
        request: &Outbound,
        failure: Failure,
    ) -> Result<Response<Download>, Failure> {
        let (answer, lease) = self.hidden.take().ok_or(failure)?;
        Ok(exchange::accept(answer, request, lease, self.stumbled))
    }
}

fn kind(failure: &Failure) -> Option<RetryOn> {
    match failure.reason {
        Reason::ConnectFailed
        | Reason::TlsFailed
        | Reason::ConnectionLost
        | Reason::StreamRefused => Some(RetryOn::Error),
        Reason::ConnectTimeout | Reason::ResponseTimeout | Reason::BackendStalled => {
            Some(RetryOn::Timeout)
        }
        Reason::InvalidResponse => Some(RetryOn::InvalidResponse),
        _ => None,
    }
}
