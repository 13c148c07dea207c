//! Who may use a route.
//!
//! Some guards name a file or a Secret. Their source reads it and fills it in; until then they let nobody pass.

mod auth;
mod cors;

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use http::StatusCode;
use serde::{Deserialize, Deserializer, de};

pub(crate) use self::auth::{AuthUrl, BasicAuth, ForwardAuth};
pub(crate) use self::cors::{AllowedOrigin, Cors, Tokens};
use super::pattern::Pattern;
use super::{Cidr, Location, OneOrMany};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Guards {
    /// Left out: everyone who is not denied.
    pub(crate) allow: Option<OneOrMany<Cidr>>,
    pub(crate) deny: OneOrMany<Cidr>,
    pub(crate) client_certificate: Option<ClientCertificate>,
    pub(crate) client_limits: Option<ClientLimits>,
    pub(crate) cors: Option<Cors>,
    pub(crate) basic_auth: Option<BasicAuth>,
    pub(crate) forward_auth: Option<ForwardAuth>,
    /// A client passes by any one of `allow`, `basic_auth` and `forward_auth`.
    pub(crate) is_one_enough: bool,
}

impl Guards {
    /// Whether the ranges alone would let this client pass.
    pub(crate) fn lists(&self, client: IpAddr) -> bool {
        !Cidr::any_contains(&self.deny.0, client)
            && self.allow.as_ref().is_none_or(|allowed| Cidr::any_contains(&allowed.0, client))
    }

    pub(crate) fn asks_who(&self) -> bool {
        self.basic_auth.is_some() || self.forward_auth.is_some()
    }

    /// Whether the client is refused, whatever credentials it has.
    pub(crate) fn bars(&self, client: IpAddr) -> bool {
        !(self.lists(client) || self.is_one_enough && self.asks_who())
    }
}

/// For each client address, on one replica.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { per_second = 10 }")]
pub(crate) struct ClientLimits {
    /// Requests in a second.
    pub(crate) per_second: Option<NonZeroU32>,
    /// Requests in a minute.
    pub(crate) per_minute: Option<NonZeroU32>,
    /// How many times a rate may come at once.
    pub(crate) burst: u16,
    /// Requests in flight.
    pub(crate) connections: Option<NonZeroU32>,
    /// Addresses and ranges that are not limited.
    pub(crate) exempt: OneOrMany<Cidr>,
    /// The status of a refusal. Default: `429`.
    #[serde(deserialize_with = "refusal")]
    #[cfg_attr(test, schemars(with = "u16", range(min = 400, max = 599)))]
    pub(crate) status: StatusCode,
}

impl Default for ClientLimits {
    fn default() -> Self {
        let (per_second, per_minute, connections, exempt) = Default::default();
        Self {
            per_second,
            per_minute,
            burst: 5,
            connections,
            exempt,
            status: StatusCode::TOO_MANY_REQUESTS,
        }
    }
}

fn refusal<'de, D: Deserializer<'de>>(input: D) -> Result<StatusCode, D::Error> {
    let status = Some(u16::deserialize(input)?).filter(|status| (400..600).contains(status));
    let status = status.and_then(|status| StatusCode::from_u16(status).ok());
    status.ok_or_else(|| de::Error::custom("a refusal's `status` is from 400 to 599"))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { ca = \"clients.crt\" }")]
pub(crate) struct ClientCertificate {
    /// A PEM file of the authorities and any revocation lists; on an Ingress, a Secret.
    pub(crate) ca: String,
    /// What that holds: certificates and revocation lists.
    #[serde(skip)]
    pub(crate) pem: Arc<[u8]>,
    /// Whether a client must have a good certificate. Default: `"required"`.
    #[serde(default)]
    pub(crate) verify: Verify,
    /// The most intermediate certificates between the client's and the CA's.
    pub(crate) intermediates: Option<u8>,
    /// A regular expression to find in the subject, as RFC 4514 writes it.
    pub(crate) subject: Option<Pattern>,
    /// The backend gets the whole certificate too.
    #[serde(default)]
    pub(crate) forward: bool,
    /// A URL or path to redirect to, in place of the 400.
    pub(crate) error_page: Option<Location>,
    /// It guards every other route of its hosts too.
    #[serde(default)]
    pub(crate) whole_host: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verify {
    #[default]
    Required,
    /// A client may come without a certificate, but not with a bad one.
    Optional,
    /// The backend decides, from the headers.
    Report,
}
