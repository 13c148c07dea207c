use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use super::host;
use super::parse::deserialize_from_str;

/// Where an endpoint listens, as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Ip(SocketAddr),
    Dns { name: Arc<str>, port: u16 },
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return Err(format!("{text:?} is not `host:port`: leave out the scheme and the path"));
        }
        let Some((name, port)) = text.rsplit_once(':').filter(|_| text.parse::<IpAddr>().is_err())
        else {
            return Err(format!(
                "{text:?} has no port: write it like \"10.0.0.1:8080\", \"[::1]:8080\" or \"shop.internal:8080\""
            ));
        };
        let Ok(port @ 1..) = port.parse::<u16>() else {
            return Err(format!("{text:?} needs a port from 1 to 65535"));
        };
        if let Ok(address) = text.parse() {
            return Ok(Self::Ip(address));
        }
        if name.bytes().all(|b| b.is_ascii_digit() || b == b'.') {
            return Err(format!("{text:?} does not start with a valid address or host name"));
        }
        host::dns_name(name)?;
        // A final dot stays: it tells the resolver to skip its search list.
        Ok(Self::Dns { name: name.to_ascii_lowercase().into(), port })
    }
}

deserialize_from_str!(Address, "an endpoint such as \"10.0.0.1:8080\"");

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Dns { name, port } => write!(f, "{name}:{port}"),
        }
    }
}
