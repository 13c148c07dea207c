//! Settings of the whole proxy that take effect on a reload.

use std::time::Duration;

use serde::Deserialize;

use super::Period;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) timeouts: Timeouts,
    pub(crate) access_log: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of timeouts")]
pub(crate) struct Timeouts {
    pub(crate) handshake: Period,
    pub(crate) request_header: Period,
    pub(crate) client_idle: Period,
    pub(crate) backend_idle: Period,
    pub(crate) connect: Period,
    pub(crate) response: Period,
    pub(crate) stall: Period,
    pub(crate) stream_idle: Period,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            handshake: Period::secs(10),
            request_header: Period::secs(30),
            // The side that sends requests must close an idle connection first, or a request can
            // cross the close. Load balancers wait up to 600 s; many servers only 5 s.
            client_idle: Period::secs(620),
            backend_idle: Period::secs(4),
            connect: Period::secs(5),
            response: Period::secs(60),
            stall: Period::secs(60),
            stream_idle: Period::secs(3600),
        }
    }
}

/// The timeouts that a route may set for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of timeouts")]
pub(crate) struct RouteTimeouts {
    connect: Option<Period>,
    response: Option<Period>,
    stall: Option<Period>,
    stream_idle: Option<Period>,
}

/// How long one exchange with a backend may wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waits {
    pub(crate) connect: Duration,
    /// From the end of the request to the head of the answer.
    pub(crate) response: Duration,
    /// For the next part of a body that should be flowing.
    pub(crate) stall: Duration,
    /// For anything at all on an open-ended stream, where silence is normal.
    pub(crate) stream_idle: Duration,
}

impl RouteTimeouts {
    /// A gRPC stream may be silent, before its head too, for as long as its own deadline allows.
    pub(crate) fn resolve(&self, defaults: &Timeouts, grpc: bool) -> Waits {
        let stream_idle = self.stream_idle.unwrap_or(defaults.stream_idle);
        let or_default = |own: Option<Period>, default| {
            own.unwrap_or(if grpc { stream_idle } else { default }).0
        };
        Waits {
            connect: self.connect.unwrap_or(defaults.connect).0,
            response: or_default(self.response, defaults.response),
            stall: or_default(self.stall, defaults.stall),
            stream_idle: stream_idle.0,
        }
    }
}
