//! Which endpoint of a backend gets a request, and when another one does.

use std::num::NonZeroU8;
use std::str::FromStr;

use http::StatusCode;
use serde::Deserialize;

use super::parse::{Scalar, written_as};
use super::{Period, Template};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Balancing {
    /// Left out: the less loaded of two.
    pub(crate) by: Option<Balance>,
    /// Left out: only what is certain to be safe.
    pub(crate) retries: Option<Retries>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    rename_all = "lowercase",
    expecting = "{ hash = \"${ip}\" } or { affinity = \"balanced\" }"
)]
pub(crate) enum Balance {
    /// By the hash of a template, such as `${ip}`.
    Hash(Template),
    /// By the cookie that the proxy issues.
    Affinity(Affinity),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Affinity {
    /// A new endpoint takes its part of the visitors from the others.
    Balanced,
    /// The cookie names the endpoint too, so only new visitors reach a new one.
    Persistent,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { on = [\"error\", 503] }")]
pub(crate) struct Retries {
    /// What is tried again. Default: `["error"]`.
    pub(crate) on: Vec<RetryOn>,
    /// Attempts in all, the first included.
    pub(crate) attempts: NonZeroU8,
    /// No attempt starts later than this after the first.
    pub(crate) within: Option<Period>,
    /// Also a request that is not safe to repeat, and that a backend may have acted on.
    pub(crate) non_idempotent: bool,
}

impl Default for Retries {
    fn default() -> Self {
        let attempts = const { NonZeroU8::new(3).unwrap() };
        Self { on: vec![RetryOn::Error], attempts, within: None, non_idempotent: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) enum RetryOn {
    /// A connection that fails or is lost before the head of the answer.
    Error,
    /// Of connecting, or of the wait for that head.
    Timeout,
    InvalidResponse,
    Status(StatusCode),
}

written_as!(
    RetryOn,
    either([whole(400, 599), text("(?i:error|timeout|invalid_response)|[45][0-9]{2}")])
);

impl TryFrom<Scalar> for RetryOn {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        match (&*text.to_ascii_lowercase(), StatusCode::from_str(&text)) {
            ("error", _) => Ok(Self::Error),
            ("timeout", _) => Ok(Self::Timeout),
            ("invalid_response", _) => Ok(Self::InvalidResponse),
            (_, Ok(status)) if (400..600).contains(&status.as_u16()) => Ok(Self::Status(status)),
            _ => Err(format!(
                "{text:?} is not `error`, `timeout`, `invalid_response` or a status from 400 to 599"
            )),
        }
    }
}
