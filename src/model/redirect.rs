use std::num::NonZeroU16;

use http::StatusCode;
use serde::Deserialize;

use super::parse::written_as;
use super::path::target::{Target, WholeTarget};
use super::{Host, Location, PathEdit};

/// What is left out stays as it is in the request.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenRedirect")]
pub(crate) struct Redirect {
    pub(crate) https: Option<bool>,
    pub(crate) host: Option<Host>,
    pub(crate) port: Option<NonZeroU16>,
    pub(crate) path: Option<PathEdit>,
    /// In place of all of the above.
    pub(crate) url: Option<Location>,
    pub(crate) status: StatusCode,
    /// It is also sent to a request that is at the target already.
    pub(crate) is_unconditional: bool,
}

written_as!(Redirect, of::<WrittenRedirect>());

impl Redirect {
    pub(crate) const TO_HTTPS: Self = Self {
        https: Some(true),
        host: None,
        port: None,
        path: None,
        url: None,
        status: StatusCode::PERMANENT_REDIRECT,
        is_unconditional: false,
    };

    pub(super) fn to_host(host: Host) -> Self {
        Self { https: None, host: Some(host), ..Self::TO_HTTPS }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { scheme = \"https\" }")]
#[cfg_attr(test, schemars(transform = super::schema::not_both("prefix", "path")))]
pub(crate) struct WrittenRedirect {
    /// `http` or `https`. Left out: the request's.
    scheme: Option<String>,
    /// One host, without a port. Left out: the request's.
    host: Option<Host>,
    /// Left out: the request's, or the usual one if the scheme changes.
    port: Option<NonZeroU16>,
    /// Replaces what the route's `path` matched.
    prefix: Option<Target>,
    /// Replaces the whole path, and may have a query. `$1` to `$9` are captures.
    path: Option<WholeTarget>,
    /// The whole URL, or a path, as a template. Not with its parts.
    url: Option<Location>,
    /// The status of the redirect. Default: `302`.
    #[cfg_attr(test, schemars(extend("enum" = [301, 302, 303, 307, 308])))]
    status: Option<u16>,
}

impl TryFrom<WrittenRedirect> for Redirect {
    type Error = String;

    fn try_from(written: WrittenRedirect) -> Result<Self, String> {
        let redirect = Self { is_unconditional: false, ..written.unconditional()? };
        let Self { https, host, port, path, url, .. } = &redirect;
        match (https.is_none() && host.is_none() && port.is_none() && path.is_none(), url) {
            (true, None) => Err("the redirect changes nothing: give `url`, `scheme`, `host`, `port`, `prefix` or `path`".to_owned()),
            (false, Some(_)) => Err("a redirect takes `url` or its parts, not both".to_owned()),
            _ => Ok(redirect),
        }
    }
}

impl WrittenRedirect {
    /// As the Gateway API has it, where even one that changes nothing is sent.
    pub(crate) fn unconditional(self) -> Result<Redirect, String> {
        let Self { scheme, host, port, prefix, path, url, status } = self;
        let https = match scheme.map(|scheme| scheme.trim().to_ascii_lowercase()).as_deref() {
            None => None,
            Some("http") => Some(false),
            Some("https") => Some(true),
            Some(other) => {
                return Err(format!("{other:?} is not a scheme: use \"http\" or \"https\""));
            }
        };
        if matches!(host, Some(Host::Wildcard(_) | Host::Any)) {
            return Err("a redirect needs one `host`, without a `*`".to_owned());
        }
        let status = StatusCode::from_u16(status.unwrap_or(302))
            .ok()
            .filter(|status| matches!(status.as_u16(), 301..=303 | 307 | 308))
            .ok_or("a redirect's `status` is 301, 302, 303, 307 or 308")?;
        let path = PathEdit::new(prefix, path)?;
        Ok(Redirect { https, host, port, path, url, status, is_unconditional: true })
    }
}
