//! The header in which a TCP balancer names the client: HAProxy's PROXY protocol, versions 1 and 2.

use std::io;
use std::net::{IpAddr, SocketAddr};

const V1: &[u8] = b"PROXY ";
const V1_LONGEST: usize = 107;
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

#[derive(Debug, PartialEq)]
pub(super) struct Header {
    pub(super) length: usize,
    /// Source and destination. `None` for the balancer's own connection, such as a health check.
    pub(super) addresses: Option<[SocketAddr; 2]>,
}

/// `None` while more input is needed.
pub(super) fn parse(input: &[u8]) -> io::Result<Option<Header>> {
    let header = if input.starts_with(V1) {
        match memchr::memmem::find(&input[..input.len().min(V1_LONGEST)], b"\r\n") {
            Some(end) => version1(&input[V1.len()..end])
                .map(|addresses| Header { length: end + 2, addresses }),
            None if input.len() < V1_LONGEST => return Ok(None),
            None => None,
        }
    } else if let Some([command, family, high, low, rest @ ..]) = input.strip_prefix(V2) {
        let size = usize::from(u16::from_be_bytes([*high, *low]));
        let Some(body) = rest.get(..size) else { return Ok(None) };
        version2(*command, *family, body)
            .map(|addresses| Header { length: V2.len() + 4 + size, addresses })
    } else if V1.starts_with(input) || V2.starts_with(input) || input.starts_with(V2) {
        return Ok(None);
    } else {
        None
    };
    header
        .map(Some)
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "no valid PROXY header"))
}

fn version1(line: &[u8]) -> Option<Option<[SocketAddr; 2]>> {
    if line.starts_with(b"UNKNOWN") {
        return Some(None);
    }
    let words: Vec<_> = str::from_utf8(line).ok()?.split(' ').collect();
    let [family @ ("TCP4" | "TCP6"), source, destination, source_port, destination_port] =
        words[..]
    else {
        return None;
    };
    let address = |ip: &str, port: &str| {
        let ip = ip.parse().ok().filter(|ip: &IpAddr| ip.is_ipv4() == (family == "TCP4"))?;
        Some(SocketAddr::new(ip, port.parse().ok()?))
    };
    Some(Some([address(source, source_port)?, address(destination, destination_port)?]))
}

fn version2(command: u8, family: u8, body: &[u8]) -> Option<Option<[SocketAddr; 2]>> {
    fn addresses<const N: usize>(body: &[u8]) -> Option<[SocketAddr; 2]>
    where
        IpAddr: From<[u8; N]>,
    {
        let (source, body) = body.split_first_chunk::<N>()?;
        let (destination, body) = body.split_first_chunk::<N>()?;
        let [a, b, c, d] = *body.first_chunk()?;
        let address = |ip: &[u8; N], port| SocketAddr::new((*ip).into(), u16::from_be_bytes(port));
        Some([address(source, [a, b]), address(destination, [c, d])])
    }
    match (command, family) {
        (0x21, 0x11) => addresses::<4>(body).map(Some),
        (0x21, 0x21) => addresses::<16>(body).map(Some),
        (0x20, _) | (0x21, 0x00 | 0x12 | 0x22 | 0x31 | 0x32) => Some(None),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_header_is_read_only_once_it_is_whole() {
        let v1 = b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 443\r\n".to_vec();
        let v2 = [V2, &[0x21, 0x11, 0, 15, 192, 0, 2, 1, 192, 0, 2, 2, 3, 232, 1, 187, 4, 0, 0]]
            .concat();
        let addresses = Some(["192.0.2.1:1000", "192.0.2.2:443"].map(|text| text.parse().unwrap()));
        for header in [v1, v2] {
            assert!((0..header.len()).all(|cut| parse(&header[..cut]).unwrap().is_none()));
            let followed = [&header[..], b"GET"].concat();
            assert_eq!(parse(&followed).unwrap(), Some(Header { length: header.len(), addresses }));
        }
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn no_input_panics_or_claims_more_than_it_has(
            text in "(TCP[46]|UNKNOWN|1\\.2\\.3\\.4|::1|80| |\r\n|(?s:.)){0,12}",
            command in 0x1f_u8..0x23,
            family in prop::sample::select(vec![0, 0x11, 0x21, 0x31, 0x77]),
            size in 0_u8..40,
        ) {
            for start in [V1, &[V2, &[command, family, 0, size]].concat(), b""] {
                let input = [start, text.as_bytes()].concat();
                prop_assert!(parse(&input).ok().flatten().is_none_or(|header| header.length <= input.len()));
            }
        }
    }
}
