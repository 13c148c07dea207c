//! What a route changes in requests and answers, or does besides forwarding them.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::str::FromStr;

use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;

use super::parse::deserialize_from_str;
use super::{Host, Location, Name, OneOrMany, PathMatch, Target, WholeTarget, spelling};

/// Applied in this order: remove, set, add.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "WrittenHeaderEdits")]
pub(crate) struct HeaderEdits {
    remove: Vec<HeaderName>,
    set: Vec<(HeaderName, HeaderValue)>,
    add: Vec<(HeaderName, HeaderValue)>,
}

impl HeaderEdits {
    pub(crate) fn apply(&self, headers: &mut HeaderMap) {
        for name in &self.remove {
            headers.remove(name);
        }
        for (name, value) in &self.set {
            headers.insert(name, value.clone());
        }
        for (name, value) in &self.add {
            headers.append(name, value.clone());
        }
    }

    /// Adds edits that are made after these.
    pub(crate) fn extend(&mut self, later: Self) {
        for fields in [&mut self.set, &mut self.add] {
            fields.retain(|(name, _)| !later.replaces(name.as_str()));
        }
        self.remove.extend(later.remove);
        self.set.extend(later.set);
        self.add.extend(later.add);
    }

    /// Whether any other value of this header must go.
    pub(crate) fn replaces(&self, name: &str) -> bool {
        self.remove.iter().chain(self.set.iter().map(|(name, _)| name)).any(|edited| edited == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `set`, `add` or `remove`")]
struct WrittenHeaderEdits {
    remove: OneOrMany<Editable>,
    set: BTreeMap<String, String>,
    add: BTreeMap<String, String>,
}

impl TryFrom<WrittenHeaderEdits> for HeaderEdits {
    type Error = String;

    fn try_from(written: WrittenHeaderEdits) -> Result<Self, String> {
        const MOST: usize = 64;
        if written.remove.0.len() + written.set.len() + written.add.len() > MOST {
            return Err(format!("these are too many headers: the most is {MOST}"));
        }
        let field = |(name, value): (String, String)| {
            let value = HeaderValue::from_bytes(value.trim().as_bytes())
                .map_err(|_| format!("the value of {name:?} has a control character: remove it"))?;
            Ok((name.trim().parse::<Editable>()?.0, value))
        };
        Ok(Self {
            remove: written.remove.0.into_iter().map(|name| name.0).collect(),
            set: written.set.into_iter().map(field).collect::<Result<_, String>>()?,
            add: written.add.into_iter().map(field).collect::<Result<_, String>>()?,
        })
    }
}

/// The name of a header that does not frame a message or steer a connection.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Editable(pub(crate) HeaderName);

impl FromStr for Editable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name: HeaderName =
            text.parse().map_err(|_| format!("{text:?} is not a header name"))?;
        if name == http::header::HOST {
            Err("`host` cannot be edited here: use `rewrite = { host = \"…\" }`".to_owned())
        } else if name == http::header::CONTENT_LENGTH || super::hop::is_hop_by_hop(&name) {
            Err(format!("`{name}` cannot be edited: the proxy sets it for each connection"))
        } else {
            Ok(Self(name))
        }
    }
}

deserialize_from_str!(Editable, "a header name");

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PathEdit {
    /// Takes the place of what the route matched.
    Prefix(Target),
    Whole(WholeTarget),
}

impl PathEdit {
    fn new(prefix: Option<Target>, path: Option<WholeTarget>) -> Result<Option<Self>, String> {
        match (prefix, path) {
            (Some(_), Some(_)) => Err("give `prefix` or `path`, not both".to_owned()),
            (prefix, path) => Ok(prefix.map(Self::Prefix).or(path.map(Self::Whole))),
        }
    }

    /// `path` starts with what was `matched`, in the route's own spelling. The result may have a query.
    pub(crate) fn apply(&self, path: &str, matched: &PathMatch) -> String {
        match (self, path.strip_prefix(matched.text()).unwrap_or_default()) {
            (Self::Whole(new), _) => spelling::with_plain_start(&format!(
                "/{}",
                matched.expand(&new.0, path).trim_start_matches('/')
            )),
            (Self::Prefix(new), rest) => {
                spelling::with_plain_start(&format!("{}{rest}", new.as_str().trim_end_matches('/')))
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "WrittenRewrite")]
pub(crate) struct Rewrite {
    pub(crate) path: Option<PathEdit>,
    pub(crate) host: Option<HostHeader>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { prefix = \"/v2\" }")]
struct WrittenRewrite {
    prefix: Option<Target>,
    path: Option<WholeTarget>,
    host: Option<HostHeader>,
}

impl TryFrom<WrittenRewrite> for Rewrite {
    type Error = String;

    fn try_from(written: WrittenRewrite) -> Result<Self, String> {
        Ok(Self { path: PathEdit::new(written.prefix, written.path)?, host: written.host })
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

deserialize_from_str!(HostHeader, "a host such as \"shop.internal\"");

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
#[serde(deny_unknown_fields, expecting = "a table such as { scheme = \"https\" }")]
pub(crate) struct WrittenRedirect {
    scheme: Option<String>,
    host: Option<Host>,
    port: Option<NonZeroU16>,
    prefix: Option<Target>,
    path: Option<WholeTarget>,
    url: Option<Location>,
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

/// Copies some of a route's requests to another backend.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenMirror")]
pub(crate) struct Mirror {
    pub(crate) to: Name,
    /// From 0 to 1.
    pub(crate) share: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { to = \"v2\", percent = 10 }")]
struct WrittenMirror {
    to: Name,
    percent: Option<f64>,
}

impl TryFrom<WrittenMirror> for Mirror {
    type Error = String;

    fn try_from(WrittenMirror { to, percent }: WrittenMirror) -> Result<Self, String> {
        match percent.unwrap_or(100.0) {
            percent @ 0.0..=100.0 => Ok(Self { to, share: percent / 100.0 }),
            other => Err(format!("{other} is not a percentage: use 0 to 100")),
        }
    }
}
