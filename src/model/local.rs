//! The addresses that a name chosen by a tenant must not lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The clouds' metadata services that are not link-local: Alibaba's, and AWS's over IPv6.
const METADATA: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

/// Whether it could lead to the admin port, or to a service that trusts whoever is on this machine.
pub(crate) fn is_local(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    let of_its_family = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.is_unspecified(),
    };
    of_its_family || ip.is_loopback() || ip.is_multicast() || METADATA.contains(&ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_addresses_are_known_in_either_family() {
        let local =
            "127.0.0.2 ::1 ::ffff:127.0.0.1 0.0.0.0 :: 169.254.0.1 fe80::1 224.0.0.1 ff02::1";
        assert!(local.split(' ').all(|ip| is_local(ip.parse().unwrap())));
        assert!(METADATA.into_iter().all(is_local));
        assert!(
            !["10.0.0.1", "192.0.2.1", "fd00::1"].iter().any(|ip| is_local(ip.parse().unwrap()))
        );
    }
}
