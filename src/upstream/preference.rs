//! An order of a backend's endpoints that is the same on every replica.

use std::net::IpAddr;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::model::SocketAddress;

/// Where a request would like to go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Preference {
    pub(crate) key: u64,
    /// The tag of an endpoint that comes before all others.
    pub(crate) endpoint: Option<u64>,
}

impl Preference {
    /// Rendezvous hashing: an endpoint that comes or goes moves only the keys that rank it highest.
    pub(super) fn rank(&self, tag: u64) -> impl Ord + use<> {
        let pair = u128::from(self.key) << 64 | u128::from(tag);
        (self.endpoint == Some(tag), xxh3_64(&pair.to_le_bytes()))
    }
}

/// Names an endpoint. Clients keep it in cookies, so it must not change between releases.
pub(crate) fn endpoint_tag(address: SocketAddress) -> u64 {
    let address = match address {
        SocketAddress::Ip(address) => address,
        SocketAddress::Unix(path) => return xxh3_64(path.as_os_str().as_encoded_bytes()),
    };
    let ip = match address.ip() {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    };
    xxh3_64_with_seed(&ip.octets(), address.port().into())
}
