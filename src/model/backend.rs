use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::Deserialize;

use super::host::HostHeader;
use super::parse::deserialize_from_str;
use super::{Period, host};

/// Where an endpoint listens, as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Ip(SocketAddr),
    Dns {
        name: Arc<str>,
        port: u16,
    },
    /// Only a [`ListedEndpoint`] can be one.
    Unix(Arc<Path>),
}

impl Address {
    pub(crate) fn dns_name(&self) -> Option<&str> {
        match self {
            Self::Ip(_) | Self::Unix(_) => None,
            Self::Dns { name, .. } => Some(name),
        }
    }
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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Dns { name, port } => write!(f, "{name}:{port}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// An endpoint that the operator lists. Unlike an address from a cluster, it may be a Unix socket.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedEndpoint(pub(crate) Address);

impl FromStr for ListedEndpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `unix:8080` is a port of the host named `unix`.
        match text.strip_prefix("unix:").map(str::trim).filter(|rest| rest.parse::<u16>().is_err())
        {
            Some("") => {
                Err("`unix:` has no path: write it like \"unix:/run/shop.sock\"".to_owned())
            }
            Some(path) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                Ok(Self(Address::Unix(Path::new(path).into())))
            }
            None if text.starts_with('/') => {
                Err(format!("{text:?} is a path: for a Unix socket, write \"unix:{text}\""))
            }
            None => text.parse().map(Self),
        }
    }
}

deserialize_from_str!(
    ListedEndpoint,
    "an endpoint such as \"10.0.0.1:8080\"",
    r"[^\s,/]+:\+?[0-9]+|unix:[^,]+"
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    #[default]
    Http1,
    Http2,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { path = \"/healthz\" }")]
pub(crate) struct HealthCheck {
    /// What to GET, with any query. Default: `"/"`.
    pub(crate) path: CheckPath,
    /// The `Host` header. Left out: the endpoint's address.
    pub(crate) host: Option<HostHeader>,
    /// Between checks. Default: `"5s"`.
    pub(crate) interval: Period,
    /// For connecting and the head of the answer together. Default: `"2s"`.
    pub(crate) timeout: Period,
    /// Failures in a row that take an endpoint out.
    pub(crate) unhealthy_after: NonZeroU32,
    /// Passes in a row that bring it back.
    pub(crate) healthy_after: NonZeroU32,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self {
            path: CheckPath("/".into()),
            host: None,
            interval: Period::secs(5),
            timeout: Period::secs(2),
            unhealthy_after: const { NonZeroU32::new(3).unwrap() },
            healthy_after: const { NonZeroU32::new(2).unwrap() },
        }
    }
}

/// A path, perhaps with a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CheckPath(pub(crate) Box<str>);

impl FromStr for CheckPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<http::uri::PathAndQuery>() {
            Ok(target) if text.starts_with('/') => Ok(Self(target.as_str().into())),
            _ => Err(format!("{text:?} is not a path: start it with `/`, and escape spaces")),
        }
    }
}

deserialize_from_str!(CheckPath, "a path such as \"/healthz\"", "/.*");

/// TLS to a Service.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { secret: backend-ca }")]
pub(crate) struct BackendTls {
    /// A Secret of the Service's namespace, with `ca.crt`, or `tls.crt` and `tls.key`, or all three.
    pub(crate) secret: Option<Box<str>>,
    pub(crate) verify: bool,
    pub(crate) server_name: Option<String>,
}

impl Default for BackendTls {
    fn default() -> Self {
        Self { secret: None, verify: true, server_name: None }
    }
}
