//! Settings of the whole proxy that take effect on a reload.

use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::{Cidr, NginxServer, OneOrMany, Period, Size};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) timeouts: Timeouts,
    pub(crate) limits: Limits,
    pub(crate) trust: Trust,
    pub(crate) shutdown: Shutdown,
    pub(crate) access_log: bool,
    pub(crate) exposure_log: Option<ExposureLog>,
    /// Present while ingress-nginx's class is served. It comes from the cluster, not from the file.
    pub(crate) nginx: Option<Arc<NginxServer>>,
}

/// Where a line is written for each visitor of an experiment.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExposureLog {
    StandardOutput,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table of limits")]
pub(crate) struct Limits {
    /// The head of a request, from 1 KiB to 1 MiB. Default: `"32KiB"`.
    pub(crate) header_size: Size,
    /// The headers of a request.
    #[cfg_attr(test, schemars(range(max = Limits::MOST_HEADERS)))]
    pub(crate) header_count: NonZeroU16,
    /// The body of a request. Default: `"unlimited"`.
    pub(crate) body_size: Size,
    /// Open connections.
    pub(crate) connections: NonZeroU32,
    /// Streams on one HTTP/2 connection.
    pub(crate) streams: NonZeroU32,
    /// Requests in flight, not counting open tunnels.
    pub(crate) requests: NonZeroU32,
}

impl Limits {
    pub(crate) const HEADER_SIZES: std::ops::RangeInclusive<u64> = 1 << 10..=1 << 20;
    pub(crate) const MOST_HEADERS: u16 = 4096;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            header_size: Size(32 << 10),
            header_count: const { NonZeroU16::new(100).unwrap() },
            body_size: Size::UNLIMITED,
            connections: const { NonZeroU32::new(50_000).unwrap() },
            streams: const { NonZeroU32::new(200).unwrap() },
            requests: const { NonZeroU32::new(20_000).unwrap() },
        }
    }
}

/// Whose word on the client's address counts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { proxies = [\"10.0.0.0/8\"] }")]
pub(crate) struct Trust {
    /// The addresses and ranges of proxies in front.
    pub(crate) proxies: OneOrMany<Cidr>,
    /// Their connections start with a PROXY header.
    pub(crate) proxy_protocol: bool,
    #[serde(skip)]
    pub(crate) client: ClientSource,
}

/// Where the client's address is, in a request from a trusted proxy.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum ClientSource {
    /// The first of `X-Forwarded-For`, `Forwarded` and `X-Real-IP` that is there.
    #[default]
    UsualHeaders,
    Header(http::HeaderName),
    /// In no header: it is the connection's, which a PROXY header has named.
    Peer,
}

impl Settings {
    /// Whether this peer's connections start with a PROXY header. A `[trust]` in the file beats
    /// ingress-nginx's ConfigMap, which says nothing of Gateways.
    pub(crate) fn is_balancer(&self, peer: IpAddr, is_at_gateway: bool) -> bool {
        match self.nginx.as_ref().filter(|_| !is_at_gateway && self.trust.proxies.0.is_empty()) {
            Some(nginx) => Cidr::any_contains(&nginx.balancers, peer),
            None => self.trust.proxy_protocol && self.trust.includes(peer),
        }
    }
}

impl Trust {
    pub(crate) fn includes(&self, address: IpAddr) -> bool {
        Cidr::any_contains(&self.proxies.0, address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { delay = \"5s\" }")]
pub(crate) struct Shutdown {
    /// How long to go on accepting after SIGTERM, for balancers to notice. Default: `"5s"`.
    pub(crate) delay: Period<true>,
    /// How long requests and tunnels then have to finish. Default: `"25s"`.
    pub(crate) deadline: Period<true>,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { delay: Period::secs(5), deadline: Period::secs(25) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table of timeouts")]
pub(crate) struct Timeouts {
    /// For a client's PROXY header and TLS handshake. Default: `"10s"`.
    pub(crate) handshake: Period,
    /// For the head of a request. Default: `"30s"`.
    pub(crate) request_header: Period,
    /// For the next request on a client's connection. Default: `"620s"`.
    pub(crate) client_idle: Period,
    /// For the next use of a pooled connection. Default: `"4s"`.
    pub(crate) backend_idle: Period,
    /// For a connection to an endpoint, with its TLS handshake. Default: `"5s"`.
    pub(crate) connect: Period,
    /// For the head of the answer, from the end of the request. Default: `"60s"`.
    pub(crate) response: Period,
    /// For the next part of a body that should be flowing. Default: `"60s"`.
    pub(crate) stall: Period,
    /// For anything at all on a tunnel, or in an answer of unknown length. Default: `"1h"`.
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table of timeouts")]
pub(crate) struct RouteTimeouts {
    /// For a connection to an endpoint, with its TLS handshake.
    connect: Option<Period>,
    /// For the head of the answer, from the end of the request.
    response: Option<Period>,
    /// For the next part of a body that should be flowing.
    stall: Option<Period>,
    /// For anything at all on a tunnel, or in an answer of unknown length.
    stream_idle: Option<Period>,
    /// From the head of the request to the end of the answer. Left out: no limit.
    total: Option<Period>,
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
    /// For all of it, the answer's body included.
    pub(crate) deadline: Option<Instant>,
}

impl RouteTimeouts {
    /// Takes the other's limits on the answer, and keeps the rest.
    pub(crate) fn answer_like(&mut self, other: Self) {
        (self.total, self.response) = (other.total, other.response);
    }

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
            deadline: self.total.map(|total| Instant::now() + total.0),
        }
    }
}
