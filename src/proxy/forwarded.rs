//! Tells the backend who the client is.

use std::net::{IpAddr, SocketAddr};

/// The other end of a connection, with the header values that all its requests share.
pub(super) struct Peer {
    pub(super) ip: IpAddr,
    pub(super) tls: bool,
    ip_text: String,
    port_text: String,
}

impl Peer {
    pub(super) fn new(peer: SocketAddr, local: SocketAddr, tls: bool) -> Self {
        let ip = peer.ip().to_canonical();
        Self { ip, tls, ip_text: ip.to_string(), port_text: local.port().to_string() }
    }

    pub(super) fn headers<'a>(
        &'a self,
        host: &'a [u8],
        variant: &'a str,
    ) -> [(&'static str, &'a [u8]); 6] {
        [
            ("x-forwarded-for", self.ip_text.as_bytes()),
            ("x-forwarded-host", host),
            ("x-forwarded-port", self.port_text.as_bytes()),
            ("x-forwarded-proto", if self.tls { b"https" } else { b"http" }),
            ("x-real-ip", self.ip_text.as_bytes()),
            ("x-splitway-variant", variant.as_bytes()),
        ]
    }
}

/// Whether a backend would take this header for the proxy's word.
pub(super) fn is_ours(name: &str) -> bool {
    name.starts_with("x-forwarded-")
        || matches!(name, "forwarded" | "x-real-ip" | "x-splitway-variant")
}
