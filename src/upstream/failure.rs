use std::error::Error;
use std::fmt;
use std::iter;
use std::net::SocketAddr;

/// Why an exchange gave no answer, or only part of one.
///
/// It has no `source`, on purpose: hyper would find a backend's HTTP/2 error code there and send
/// it on to the client, for whom `NO_ERROR` or `REFUSED_STREAM` would be untrue.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) endpoint: Option<SocketAddr>,
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    NoEndpoint,
    ConnectFailed,
    ConnectTimeout,
    /// This process is out of descriptors, ports or memory.
    OutOfResources,
    /// The connection ended before the answer did.
    ConnectionLost,
    InvalidResponse,
    ResponseTimeout,
    /// The backend stopped reading the request, or sending the answer.
    BackendStalled,
    ClientStalled,
    /// The request's body was cut short or malformed.
    ClientBodyBroken,
}

impl Failure {
    pub(crate) fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, endpoint: None, detail: detail.into() }
    }

    pub(crate) fn caused_by(cause: Cause, error: &(dyn Error + 'static)) -> Self {
        let chain: Vec<_> = iter::successors(Some(error), |&error| error.source())
            .map(ToString::to_string)
            .collect();
        Self::new(cause, chain.join(": "))
    }

    pub(super) fn at(self, endpoint: SocketAddr) -> Self {
        Self { endpoint: Some(endpoint), ..self }
    }
}

impl Cause {
    /// No backend has acted on the request, so it may go elsewhere whatever its method.
    pub(crate) fn never_left(self) -> bool {
        matches!(self, Self::NoEndpoint | Self::ConnectFailed | Self::ConnectTimeout)
    }

    pub(super) fn blames_endpoint(self) -> bool {
        !matches!(
            self,
            Self::NoEndpoint | Self::OutOfResources | Self::ClientStalled | Self::ClientBodyBroken
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl Error for Failure {}
