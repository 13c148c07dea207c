//! Which other sites' scripts may read a route's answers.

use std::str::FromStr;

use http::{HeaderName, HeaderValue};
use serde::Deserialize;

use crate::model::parse::{deserialize_from_str, written_as};
use crate::model::{OneOrMany, Period};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { origins = [\"https://example.com\"] }")]
pub(crate) struct Cors {
    /// Origins such as `https://*.example.com`, or `*` for any.
    pub(crate) origins: OneOrMany<AllowedOrigin>,
    /// Methods that a script may send. Left out: whatever a preflight asks for.
    pub(crate) methods: Option<Tokens>,
    /// Headers that a script may send. Left out: whatever a preflight asks for.
    pub(crate) headers: Option<Tokens>,
    /// The answer's headers that a script may read.
    pub(crate) expose: Option<Tokens>,
    /// A script may send cookies.
    #[serde(default)]
    pub(crate) credentials: bool,
    /// How long a preflight may be cached.
    pub(crate) max_age: Option<Period<true>>,
    /// An `OPTIONS` request that is no preflight goes to the backend.
    #[serde(skip)]
    pub(crate) forwards_options: bool,
}

impl Cors {
    pub(crate) fn allows_any(&self) -> bool {
        self.origins.0.contains(&AllowedOrigin::Any)
    }

    pub(crate) fn allows(&self, origin: &str) -> bool {
        let origin = origin.to_ascii_lowercase();
        self.origins.0.iter().any(|allowed| match allowed {
            AllowedOrigin::Any | AllowedOrigin::Reflected => true,
            AllowedOrigin::Exact(own) => *own == origin,
            AllowedOrigin::Wildcard { scheme, rest, spans_labels } => {
                let label = origin.strip_prefix(scheme).and_then(|it| it.strip_suffix(rest));
                let fits =
                    |b: u8| b.is_ascii_alphanumeric() || b == b'-' || *spans_labels && b == b'.';
                label.is_some_and(|it| !it.is_empty() && it.bytes().all(fits))
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AllowedOrigin {
    Any,
    /// Any origin, which the answer names, so that a browser honours it with credentials too.
    Reflected,
    Exact(String),
    /// What stands before and after the `*`, which is one label unless it `spans_labels`.
    Wildcard {
        scheme: String,
        rest: String,
        spans_labels: bool,
    },
}

impl FromStr for AllowedOrigin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let origin = text.trim_end_matches('/').to_ascii_lowercase();
        let is_made_of = |part: &str, others: &[u8]| {
            !part.is_empty()
                && part.bytes().all(|b| b.is_ascii_alphanumeric() || others.contains(&b))
        };
        match origin.split_once("://") {
            None if origin == "*" => Ok(Self::Any),
            None if origin == "null" => Ok(Self::Exact(origin)),
            Some((scheme, host))
                if is_made_of(scheme, b"+-.")
                    && is_made_of(host.trim_start_matches("*."), b"-._:[]") =>
            {
                Ok(match host.strip_prefix('*') {
                    Some(rest) => {
                        let (scheme, rest) = (format!("{scheme}://"), rest.to_owned());
                        Self::Wildcard { scheme, rest, spans_labels: false }
                    }
                    None => Self::Exact(origin),
                })
            }
            _ => Err(format!(
                "{text:?} is not an origin: write it like \"https://example.com\", \"https://*.example.com\" or \"*\""
            )),
        }
    }
}

deserialize_from_str!(
    AllowedOrigin,
    "an origin such as \"https://example.com\"",
    r"(\*|(?i:null)|[^\s,/]+://[^\s,/]+)/*"
);

/// Names of methods or headers, as one header's value.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "OneOrMany<Token>")]
pub(crate) struct Tokens(pub(crate) HeaderValue);

written_as!(Tokens, of::<OneOrMany<Token>>());

struct Token(String);

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let valid = HeaderName::from_str(text).map(|_| Self(text.to_owned()));
        valid.map_err(|_| format!("{text:?} is not the name of a method or a header"))
    }
}

deserialize_from_str!(Token, "the name of a method or a header", TOKEN);

impl TryFrom<OneOrMany<Token>> for Tokens {
    type Error = http::header::InvalidHeaderValue;

    fn try_from(OneOrMany(tokens): OneOrMany<Token>) -> Result<Self, Self::Error> {
        let tokens: Vec<_> = tokens.into_iter().map(|token| token.0).collect();
        tokens.join(", ").try_into().map(Self)
    }
}
