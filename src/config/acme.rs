//! `[acme]`, as it is written.

use serde::Deserialize;

use super::Error;
use super::text::Text;
use crate::model::{Host, OneOrMany, Url};

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { email = \"ops@example.com\" }")]
pub(crate) struct Acme {
    /// Where the certificate authority may write to you. Setting it accepts the authority's terms.
    pub(crate) email: String,
    /// The URL of the authority's directory. Left out: that of Let's Encrypt.
    pub(crate) directory: Option<Url>,
    /// A PEM file of the authorities to trust for that URL. Left out: the system's roots.
    pub(crate) ca: Option<String>,
    /// Hosts that need a certificate beside those that the routes name.
    pub(crate) hosts: Option<OneOrMany<Host>>,
}

impl Acme {
    pub(super) fn check(self, text: &Text) -> Result<Self, Error> {
        let error = |key, message: &str| Err(text.error_at(&["acme", key], message));
        let email = self.email.trim();
        let email = email.strip_prefix("mailto:").unwrap_or(email).to_owned();
        let is_address = email.split_once('@').is_some_and(|(user, domain)| {
            let is_plain = |byte: u8| byte.is_ascii_graphic() && !b",?<>".contains(&byte);
            !user.is_empty()
                && user.bytes().all(is_plain)
                && matches!(domain.parse(), Ok(Host::Exact(_)))
        });
        if !is_address {
            return error(
                "email",
                &format!("{email:?} is not one address: write it like \"ops@example.com\""),
            );
        }
        if self.directory.as_ref().is_some_and(|url| !url.https) {
            return error("directory", "ACME is spoken only over TLS: write a URL with `https`");
        }
        if self.hosts.iter().flat_map(|it| &it.0).any(|host| !matches!(host, Host::Exact(_))) {
            return error("hosts", "a wildcard cannot be proven over HTTP or TLS: name each host");
        }
        Ok(Self { email, ..self })
    }
}
