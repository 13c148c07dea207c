//! Reads the chain of addresses that proxies in front have recorded.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use http::header::FORWARDED;

use super::{FOR, REAL_IP};
use crate::model::{ClientSource, Trust};

/// The nearest address that is not a trusted proxy. What lies beyond it is the client's own claim.
pub(super) fn client(headers: &HeaderMap, peer: IpAddr, trust: &Trust) -> IpAddr {
    // One header only: a balancer that writes one of them passes on what a client put in the others.
    let name = match &trust.client {
        ClientSource::UsualHeaders => {
            [FOR, FORWARDED.as_str(), REAL_IP].into_iter().find(|name| headers.contains_key(*name))
        }
        ClientSource::Header(name) => Some(name.as_str()),
        ClientSource::Peer => None,
    };
    let Some(name) = name else { return peer };
    let mut client = peer;
    for hop in nearest_first(headers, name) {
        let written = if name == FORWARDED { parameter(hop, b"for") } else { Some(hop) };
        match written.and_then(address) {
            Some(hop) if trust.includes(client) => client = hop,
            _ => break,
        }
    }
    client
}

/// The scheme that the nearest proxy was reached by.
pub(super) fn forwarded_proto(headers: &HeaderMap) -> Option<&[u8]> {
    parameter(nearest_first(headers, FORWARDED.as_str()).next()?, b"proto")
}

/// Splits at every comma, so that a client's unclosed quote cannot swallow what a proxy appended.
fn nearest_first<'a>(
    headers: &'a HeaderMap,
    name: &str,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter().rev();
    lines
        .flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|hop| !hop.is_empty())
}

/// A parameter of one element of `Forwarded` (RFC 7239, section 4), without its quotes.
fn parameter<'a>(element: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    element.split(|&byte| byte == b';').find_map(|pair| {
        let (key, value) = pair.trim_ascii().split_at_checked(name.len())?;
        match value.strip_prefix(b"=").filter(|_| key.eq_ignore_ascii_case(name))? {
            [b'"', value @ .., b'"'] | value => Some(value),
        }
    })
}

/// An address, with or without brackets and a port.
fn address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    let bare = text.trim_start_matches('[').trim_end_matches(']').parse();
    Some(
        bare.or_else(|_| text.parse().map(|address: SocketAddr| address.ip())).ok()?.to_canonical(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn nothing_a_client_claims_panics_or_counts(claim in "([,;=\" \\[\\]:]|for=|10\\.0\\.0\\.9|::1|[!-~]){0,16}") {
            let trust = Trust { proxies: "10.0.0.0/8".parse().unwrap(), ..Trust::default() };
            for (name, appended) in [
                (FOR, "[2001:db8::1]:80, 10.0.0.2"),
                ("forwarded", "proto=https;For=\"[2001:db8::1]\", for=10.0.0.2"),
            ] {
                let mut headers = HeaderMap::new();
                headers.insert(name, claim.parse().unwrap());
                client(&headers, [10, 0, 0, 1].into(), &trust);
                forwarded_proto(&headers);
                headers.insert(name, format!("{claim}, {appended}").parse().unwrap());
                prop_assert_eq!(client(&headers, [10, 0, 0, 1].into(), &trust).to_string(), "2001:db8::1");
            }
        }
    }
}
