//! The socket of one endpoint, once any name has been resolved.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SocketAddress {
    Ip(SocketAddr),
    Unix(&'static Path),
}

impl SocketAddress {
    /// Every request copies its endpoint's address, so each distinct path is kept for the life of
    /// the process. Only the operator's file can name one.
    pub(crate) fn unix(path: &Path) -> Self {
        static PATHS: Mutex<BTreeSet<&'static Path>> = Mutex::new(BTreeSet::new());
        let mut paths = PATHS.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = paths.get(path).copied().unwrap_or_else(|| Box::leak(path.into()));
        paths.insert(kept);
        Self::Unix(kept)
    }

    /// The address of the machine that the endpoint is on.
    pub(crate) fn ip(self) -> IpAddr {
        match self {
            Self::Ip(address) => address.ip(),
            Self::Unix(_) => Ipv4Addr::LOCALHOST.into(),
        }
    }

    /// What a `Host` header calls the endpoint.
    pub(crate) fn authority(self) -> String {
        match self {
            Self::Ip(address) => address.to_string(),
            Self::Unix(_) => "localhost".to_owned(),
        }
    }
}

impl From<SocketAddr> for SocketAddress {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(address)
    }
}

impl fmt::Display for SocketAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
