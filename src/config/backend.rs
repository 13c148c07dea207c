//! A backend as it is written.

use std::path::PathBuf;

use rustls::pki_types::ServerName;
use serde::Deserialize;
use serde::de::{self, Deserializer};

use super::Error;
use super::text::Text;
use crate::model::{Address, HealthCheck, Name, OneOrMany, Protocol, ServiceRef};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a `[backends.NAME]` section with `endpoints`")]
pub(super) struct Backend {
    endpoints: Option<OneOrMany<Address>>,
    service: Option<ServiceRef>,
    protocol: Protocol,
    #[serde(deserialize_with = "switch_or_table")]
    tls: Option<Tls>,
    health_check: Option<HealthCheck>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tls {
    ca: Option<String>,
    server_name: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

/// Where a backend's endpoints come from.
pub(super) enum Endpoints {
    Listed(Vec<Address>),
    Service(ServiceRef),
}

/// How a backend is spoken to and checked.
#[derive(Debug)]
pub(crate) struct BackendOptions {
    pub(crate) protocol: Protocol,
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) health_check: Option<HealthCheck>,
}

/// The paths are as written: relative to the file, unless they are absolute.
#[derive(Debug)]
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<PathBuf>,
    /// Left out: each endpoint's address.
    pub(crate) server_name: Option<ServerName<'static>>,
    pub(crate) cert_and_key: Option<[PathBuf; 2]>,
}

impl Backend {
    pub(super) fn translate(
        self,
        name: &Name,
        text: &Text,
    ) -> Result<(Endpoints, BackendOptions), Error> {
        let error = |key, message: &str| text.error_at(&["backends", name, key], message);
        let endpoints = match (self.endpoints, self.service) {
            (Some(OneOrMany(listed)), None) if !listed.is_empty() => Endpoints::Listed(listed),
            (None, Some(service)) => Endpoints::Service(service),
            (Some(_), Some(_)) => {
                let message =
                    format!("backend `{name}` has both `endpoints` and `service`: keep one");
                return Err(error("service", &message));
            }
            (_, None) => {
                let message = format!(
                    "backend `{name}` has no endpoints: write `endpoints = [\"10.0.0.1:8080\"]`"
                );
                return Err(error("endpoints", &message));
            }
        };
        let tls = self
            .tls
            .map(|tls| tls.check(&endpoints))
            .transpose()
            .map_err(|message| error("tls", &message))?;
        Ok((
            endpoints,
            BackendOptions { protocol: self.protocol, tls, health_check: self.health_check },
        ))
    }
}

impl Endpoints {
    /// The name that their certificate should have, unless it is each one's address.
    fn server_name(&self) -> Result<Option<String>, &'static str> {
        match self {
            Self::Service(ServiceRef { namespace, service, .. }) => {
                Ok(Some(format!("{service}.{namespace}.svc")))
            }
            Self::Listed(listed) => {
                let first = listed.first().and_then(Address::dns_name);
                if listed.iter().any(|endpoint| endpoint.dns_name() != first) {
                    return Err(
                        "the endpoints differ in name: give the `server_name` of their certificate",
                    );
                }
                Ok(first.map(str::to_owned))
            }
        }
    }
}

impl Tls {
    fn check(self, endpoints: &Endpoints) -> Result<TlsFiles, String> {
        let path = |text: String| PathBuf::from(text.trim());
        let cert_and_key = match (self.cert, self.key) {
            (Some(cert), Some(key)) => Some([cert, key].map(path)),
            (None, None) => None,
            _ => return Err("a client certificate needs both `cert` and `key`".to_owned()),
        };
        let name = match self.server_name {
            Some(name) => Some(name.trim().to_owned()),
            None => endpoints.server_name()?,
        };
        let server_name = name.map(|name| {
            let parsed = ServerName::try_from(name.trim_end_matches('.').to_ascii_lowercase());
            parsed.map_err(|_| {
                format!("{name:?} is not a server name: write it like \"shop.internal\"")
            })
        });
        Ok(TlsFiles { ca: self.ca.map(path), server_name: server_name.transpose()?, cert_and_key })
    }
}

fn switch_or_table<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Tls>, D::Error> {
    struct Visitor;

    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Option<Tls>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("true, or a table such as { ca = \"ca.crt\" }")
        }

        fn visit_bool<E: de::Error>(self, on: bool) -> Result<Option<Tls>, E> {
            Ok(on.then(Tls::default))
        }

        fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Option<Tls>, A::Error> {
            Tls::deserialize(de::value::MapAccessDeserializer::new(table)).map(Some)
        }
    }

    input.deserialize_any(Visitor)
}
