use std::error::Error;
use std::net::SocketAddr;
use std::{fmt, iter};

use crate::telemetry::Reason;

/// Why an exchange gave no answer, or only part of one.
///
/// It has no `source`, on purpose: hyper would find a backend's HTTP/2 error code there and send
/// it on to the client, for whom `NO_ERROR` or `REFUSED_STREAM` would be untrue.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) reason: Reason,
    pub(crate) endpoint: Option<SocketAddr>,
    detail: String,
}

impl Failure {
    #[cold]
    pub(crate) fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, endpoint: None, detail: detail.into() }
    }

    #[cold]
    pub(crate) fn caused_by(reason: Reason, error: &(dyn Error + 'static)) -> Self {
        let chain = iter::successors(Some(error), |&error| error.source());
        Self::new(reason, chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }

    pub(super) fn out_of_time() -> Self {
        Self::new(Reason::ResponseTimeout, "the route's total time has passed")
    }

    pub(super) fn at(self, endpoint: SocketAddr) -> Self {
        Self { endpoint: Some(endpoint), ..self }
    }

    /// No backend has acted on the request, so it may go elsewhere whatever its method.
    pub(crate) fn never_left(&self) -> bool {
        self.could_not_connect()
            || matches!(self.reason, Reason::NoEndpoint | Reason::StreamRefused)
    }

    pub(super) fn could_not_connect(&self) -> bool {
        matches!(self.reason, Reason::ConnectFailed | Reason::ConnectTimeout | Reason::TlsFailed)
    }

    /// On a pooled connection, this is how one that closed as the request set out looks.
    pub(super) fn may_be_stale(&self) -> bool {
        matches!(self.reason, Reason::ConnectionLost | Reason::StreamRefused)
    }

    pub(super) fn blames_endpoint(&self) -> bool {
        matches!(self.reason.status().as_u16(), 502 | 504)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl Error for Failure {}
