//! The answers that the proxy gives itself.

use http::StatusCode;

use crate::upstream::Cause;

/// Why a request did not get a backend's whole answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    BadHost,
    NoRoute,
    Upstream(Cause),
}

impl Reason {
    /// Its status, its name in logs and metrics, and what the client is told.
    pub(super) fn describe(self) -> (StatusCode, &'static str, &'static str) {
        let (status, label, text) = match self {
            Self::BadHost => (400, "bad_host", "The request needs exactly one valid Host.\n"),
            Self::NoRoute => (404, "no_route", "No route matches this host and path.\n"),
            Self::Upstream(cause) => match cause {
                Cause::ClientBodyBroken => (400, "bad_body", "The request's body is incomplete.\n"),
                Cause::ClientStalled => (408, "client_stalled", "The request's body stalled.\n"),
                Cause::ConnectFailed => (502, "connect_failed", "The backend cannot be reached.\n"),
                Cause::ConnectionLost => (502, "connection_lost", "The backend hung up.\n"),
                Cause::InvalidResponse => {
                    (502, "invalid_response", "The backend's answer is invalid.\n")
                }
                Cause::NoEndpoint => (503, "no_endpoint", "The backend has no usable endpoint.\n"),
                Cause::OutOfResources => (503, "out_of_resources", "The proxy is overloaded.\n"),
                Cause::ConnectTimeout => {
                    (504, "connect_timeout", "The backend cannot be reached.\n")
                }
                Cause::ResponseTimeout => (504, "response_timeout", "The backend took too long.\n"),
                Cause::BackendStalled => (504, "backend_stalled", "The backend took too long.\n"),
            },
        };
        (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), label, text)
    }
}
