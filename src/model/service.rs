//! A backend that follows a Kubernetes Service.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::parse::deserialize_from_str;
use super::{Match, Name};

/// What the file declares that concerns the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FromFile {
    pub(crate) services: Vec<(Name, ServiceRef)>,
    pub(crate) matches: Vec<Match>,
}

/// `namespace/name:port`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServiceRef {
    pub(crate) namespace: Arc<str>,
    pub(crate) service: Arc<str>,
    pub(crate) port: Port,
}

/// One of a Service's ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Port {
    Number(u16),
    Name(Arc<str>),
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

impl FromStr for ServiceRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        match lower
            .split_once('/')
            .and_then(|(namespace, rest)| Some((namespace, rest.split_once(':')?)))
        {
            Some((namespace, (service, port))) if is_label(namespace) && is_label(service) => {
                Ok(Self {
                    namespace: namespace.into(),
                    service: service.into(),
                    port: port.parse()?,
                })
            }
            _ => {
                Err(format!("{text:?} is not a Service's port: write it like \"default/shop:80\""))
            }
        }
    }
}

deserialize_from_str!(
    ServiceRef,
    "a Service's port such as \"default/shop:80\"",
    "[A-Za-z0-9-]+/[A-Za-z0-9-]+:[A-Za-z0-9+-]+"
);

impl FromStr for Port {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(number @ 1..) => Ok(Self::Number(number)),
            _ if is_label(text) && text.bytes().any(|byte| byte.is_ascii_alphabetic()) => {
                Ok(Self::Name(text.into()))
            }
            _ => Err(format!("{text:?} is not a port: use its name, or a number from 1 to 65535")),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
