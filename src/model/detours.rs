//! Redirects of some of a route's requests, and the header that makes one of them unnecessary.

use http::HeaderValue;
use serde::Deserialize;

use super::parse::{Scalar, written_as};
use super::{Location, Period};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Detours {
    pub(crate) to_https: HttpsRedirect,
    /// Where a request for `/` goes.
    pub(crate) root: Option<Location>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) enum HttpsRedirect {
    #[default]
    Never,
    /// For the hosts that have a certificate of their own.
    WithCertificate,
    Always,
}

written_as!(HttpsRedirect, either([of::<bool>(), text("(?i:true|false|with_certificate)")]));

impl TryFrom<Scalar> for HttpsRedirect {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "true" => Ok(Self::Always),
            "false" => Ok(Self::Never),
            "with_certificate" => Ok(Self::WithCertificate),
            _ => Err(format!("{text:?} is not `true`, `false` or \"with_certificate\"")),
        }
    }
}

/// The value of `Strict-Transport-Security`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenHsts")]
pub(crate) struct Hsts(pub(crate) HeaderValue);

written_as!(Hsts, of::<WrittenHsts>());

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { max_age = \"365d\" }")]
struct WrittenHsts {
    /// A time, or a number of seconds. 0 makes browsers forget the host. Default: `"365d"`.
    #[cfg_attr(test, schemars(schema_with = "super::schema::time_or_seconds"))]
    max_age: Scalar,
    /// Adds `includeSubDomains`.
    include_subdomains: bool,
    /// Adds `preload`.
    preload: bool,
}

impl Default for WrittenHsts {
    fn default() -> Self {
        Self { max_age: Scalar("365d".to_owned()), include_subdomains: false, preload: false }
    }
}

impl TryFrom<WrittenHsts> for Hsts {
    type Error = String;

    fn try_from(
        WrittenHsts { max_age: Scalar(age), include_subdomains, preload }: WrittenHsts,
    ) -> Result<Self, String> {
        // Bare seconds, as the header has them, may be more than a `Period` holds.
        let seconds =
            age.parse::<u64>().or_else(|_| age.parse().map(|age: Period<true>| age.0.as_secs()))?;
        let subdomains = if include_subdomains { "; includeSubDomains" } else { "" };
        let preload = if preload { "; preload" } else { "" };
        format!("max-age={seconds}{subdomains}{preload}")
            .try_into()
            .map(Self)
            .map_err(|_| "this is no age".to_owned())
    }
}
