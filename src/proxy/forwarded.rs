//! Tells the backend who the client is.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue};

pub(super) const VARIANT: HeaderName = HeaderName::from_static("x-splitway-variant");
const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// The other end of a connection, with the header values that all its requests share.
pub(super) struct Peer {
    pub(super) ip: IpAddr,
    pub(super) tls: bool,
    ip_text: HeaderValue,
    port_text: HeaderValue,
}

impl Peer {
    pub(super) fn new(peer: SocketAddr, local: SocketAddr, tls: bool) -> Self {
        let ip = peer.ip().to_canonical();
        Self { ip, tls, ip_text: text_of(ip), port_text: local.port().into() }
    }

    pub(super) fn introduce(&self, headers: &mut HeaderMap, host: HeaderValue) {
        headers.insert(FOR, self.ip_text.clone());
        headers.insert(REAL_IP, self.ip_text.clone());
        headers.insert(PROTO, HeaderValue::from_static(if self.tls { "https" } else { "http" }));
        headers.insert(HOST, host);
        headers.insert(PORT, self.port_text.clone());
    }
}

fn text_of(ip: IpAddr) -> HeaderValue {
    HeaderValue::try_from(ip.to_string()).unwrap_or(HeaderValue::from_static("unknown"))
}

/// Whether a backend would take this header for the proxy's word.
pub(super) fn is_ours(name: &str) -> bool {
    name.starts_with("x-forwarded-")
        || matches!(name, "forwarded" | "x-real-ip" | "x-splitway-variant")
}
