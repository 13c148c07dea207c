use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Arc;

use http::HeaderValue;
use http::uri::Authority;

use super::parse::deserialize_from_str;

/// The hosts that a route or a certificate serves, in lower case and without a final dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Host {
    Exact(Arc<str>),
    /// `*.example.com`, held as `example.com`. The star stands for one label, as in a certificate.
    Wildcard(Arc<str>),
    Any,
}

impl Host {
    /// The wildcard that covers this host.
    pub(crate) fn wildcard(&self) -> Option<Self> {
        let Self::Exact(name) = self else { return None };
        Some(Self::Wildcard(name.split_once('.')?.1.into()))
    }

    /// Its name, or its parent's for a wildcard.
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Exact(name) | Self::Wildcard(name) => Some(name),
            Self::Any => None,
        }
    }

    /// The widest domain for which a browser would take its cookie, by the Public Suffix List.
    pub(crate) fn registered_domain(&self) -> Option<&str> {
        let is_name = |name: &&str| !name.starts_with('[') && name.parse::<Ipv4Addr>().is_err();
        psl::domain_str(self.name().filter(is_name)?)
    }

    /// `name` is in lower case, and has no port.
    pub(crate) fn covers(&self, name: &str) -> bool {
        match self {
            Self::Exact(own) => **own == *name,
            Self::Wildcard(own) => name.split_once('.').is_some_and(|(_, parent)| **own == *parent),
            Self::Any => true,
        }
    }

    /// The same name with `www.`, or without it.
    pub(crate) fn www_twin(&self) -> Option<Self> {
        let Self::Exact(name) = self else { return None };
        name.strip_prefix("www.").map_or_else(|| format!("www.{name}").parse(), str::parse).ok()
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::Any);
        }
        let bare = text.trim_start_matches('[').trim_end_matches(']');
        if let Ok(ip) = bare.parse::<Ipv6Addr>() {
            return Ok(Self::Exact(format!("[{ip}]").into()));
        }
        if text.contains('/') {
            return Err(format!("{text:?} is not a host: leave out the scheme and the path"));
        }
        if text.contains(':') {
            return Err(format!(
                "{text:?} has a port: leave it out, since hosts match on any port"
            ));
        }
        match text.strip_prefix("*.") {
            Some(parent) => dns_name(parent).map(Self::Wildcard),
            None => dns_name(text).map(Self::Exact),
        }
    }
}

deserialize_from_str!(
    Host,
    "a host such as \"shop.example.com\"",
    r"\*|(\*\.)?[A-Za-z0-9._-]+|\[*[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F.:]*\]*"
);

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(name) => f.write_str(name),
            Self::Wildcard(parent) => write!(f, "*.{parent}"),
            Self::Any => f.write_str("*"),
        }
    }
}

/// A host, perhaps with a port.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HostHeader(pub(crate) HeaderValue);

impl FromStr for HostHeader {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let valid = !text.contains('@') && text.parse::<Authority>().is_ok();
        let value = HeaderValue::from_str(&text.to_ascii_lowercase()).ok().filter(|_| valid);
        value
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a host: write it like \"shop.internal\""))
    }
}

deserialize_from_str!(HostHeader, "a host such as \"shop.internal\"", r"[^\s/@]+");

/// Splits a `Host` header. The port is digits, or empty.
pub(crate) fn split_port(host: &[u8]) -> (&[u8], &[u8]) {
    match host.iter().rposition(|byte| !byte.is_ascii_digit()) {
        Some(colon) if host[colon] == b':' => (&host[..colon], &host[colon + 1..]),
        _ => (host, &[]),
    }
}

/// Checks a DNS name, and returns it in lower case and without a final dot.
pub(super) fn dns_name(text: &str) -> Result<Arc<str>, String> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(name.to_ascii_lowercase().into());
    }
    let advice = if name.contains('*') {
        "a wildcard is `*.` at the start of a host"
    } else if name.is_ascii() {
        "use letters, digits and `-`, in labels that dots separate"
    } else {
        "write an international name in its `xn--` form"
    };
    Err(format!("{text:?} is not a host name: {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_host_are_one_host() {
        let shown = |text: &str| text.parse::<Host>().unwrap().to_string();
        assert_eq!(shown("Shop.Example.COM."), "shop.example.com");
        assert_eq!(shown("*.Example.com"), "*.example.com");
        assert_eq!(shown("0:0::1"), "[::1]");
        assert_eq!(shown("[::1]"), "[::1]");
    }

    #[test]
    fn mistakes_get_their_own_advice() {
        for (text, advice) in [
            ("https://shop.example.com", "leave out the scheme"),
            ("shop.example.com:443", "has a port"),
            ("shop.*.com", "a wildcard is"),
            ("bücher.example", "xn--"),
            ("a..b", "use letters"),
        ] {
            assert!(text.parse::<Host>().unwrap_err().contains(advice), "{text}");
        }
    }
}
