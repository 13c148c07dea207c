//! What a webhook or a check shows to the server that it calls.
//!
//! The secret parts are never written in a rollout itself, which statuses, stored state and
//! `kubectl` show. The file names files, and an annotation a Secret of its own namespace.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use crate::model::Editable;

const MOST_HEADERS: usize = 32;

/// Where the credentials and the CA for a call come from.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { token_file = \"token\" }")]
pub(crate) struct Credentials {
    /// A file with a bearer token.
    token_file: Option<String>,
    /// The user name for basic auth.
    username: Option<String>,
    /// A file with the password for basic auth.
    password_file: Option<String>,
    /// Headers whose values are secret, each with the file that holds its value.
    header_files: BTreeMap<String, String>,
    /// A PEM file of the only authorities to trust. Left out: the system's roots.
    ca_file: Option<String>,
    /// Only in an annotation: a Secret with `token`, `username` and `password`, `ca.crt` or
    /// `header.NAME`.
    #[cfg_attr(test, schemars(skip))]
    pub(crate) secret: Option<String>,
    /// What the files hold. It is `Some` exactly if the call is declared in the operator's file.
    #[serde(skip)]
    pub(crate) loaded: Option<Access>,
}

impl Credentials {
    /// None, for a call that the operator's file declares.
    pub(crate) fn of_operator() -> Self {
        Self { loaded: Some(Access::default()), ..Self::default() }
    }

    /// Each file that is named: its key here, the field of [`Access::new`] that it gives, and its path.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&'static str, String, &str)> {
        let single = [
            ("token_file", "token", &self.token_file),
            ("password_file", "password", &self.password_file),
            ("ca_file", "ca.crt", &self.ca_file),
        ];
        let single = single
            .into_iter()
            .filter_map(|(key, field, path)| Some((key, field.to_owned(), path.as_ref()?)));
        let headers = self
            .header_files
            .iter()
            .map(|(name, path)| ("header_files", format!("header.{}", name.trim()), path));
        single.chain(headers).map(|(key, field, path)| (key, field, path.trim()))
    }

    pub(crate) fn username(&self) -> Option<&str> {
        self.username.as_deref()
    }
}

/// Credentials that have been read.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Access {
    pub(crate) headers: HeaderMap,
    /// PEM.
    pub(crate) ca: Option<Arc<[u8]>>,
}

impl Access {
    /// Reads the fields of a Secret. Other fields are skipped, and no error quotes a value.
    pub(crate) fn new(fields: &BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        let text = |name: &str| {
            let text = String::from_utf8_lossy(fields.get(name)?);
            Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
        };
        let authorization = match (text("token"), text("username"), text("password")) {
            (Some(token), None, None) => Some(("Bearer ", token.trim().to_owned())),
            (None, Some(user), Some(password)) => {
                let pair = BASE64_STANDARD.encode(format!("{}:{password}", user.trim()));

                Some(("Basic ", pair))
            }
            (None, None, None) => None,
            (Some(_), ..) => {
                return Err("there is both a token and basic auth: keep one".to_owned());
            }
            _ => return Err("basic auth needs both a user name and a password".to_owned()),
        };
        let named =
            fields.keys().filter_map(|field| field.strip_prefix("header.").zip(text(field)));
        let mut headers = header_map(named)?;
        if let Some((scheme, secret)) = authorization
            && !headers.contains_key(AUTHORIZATION)
        {
            let value = header_value(&AUTHORIZATION, scheme, &secret)?;
            headers.insert(AUTHORIZATION, value);
        }
        Ok(Self { headers, ca: fields.get("ca.crt").map(|pem| pem[..].into()) })
    }
}

fn header_map<'a>(named: impl Iterator<Item = (&'a str, String)>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in named {
        if headers.len() == MOST_HEADERS {
            return Err(format!("these are too many headers: the most is {MOST_HEADERS}"));
        }
        let Editable(name) = name.trim().parse()?;
        let value = header_value(&name, "", value.trim())?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn header_value(name: &HeaderName, scheme: &str, text: &str) -> Result<HeaderValue, String> {
    let value = HeaderValue::try_from(format!("{scheme}{text}")).ok().filter(|_| !text.is_empty());
    let mut value = value
        .ok_or_else(|| format!("the value for `{name}` is empty, or is not one line of text"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

/// Headers that are no secret, written in the rollout itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub(crate) struct Headers(pub(crate) HeaderMap);

crate::model::written_as!(Headers, of::<BTreeMap<String, String>>());

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;

    fn try_from(written: BTreeMap<String, String>) -> Result<Self, String> {
        header_map(written.iter().map(|(name, value)| (name.as_str(), value.clone()))).map(Self)
    }
}
