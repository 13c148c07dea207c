use serde::Deserialize;

use super::Name;
use super::parse::written_as;

/// Copies some of a route's requests to another backend.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenMirror")]
pub(crate) struct Mirror {
    pub(crate) to: Name,
    /// From 0 to 1.
    pub(crate) share: f64,
}

written_as!(Mirror, of::<WrittenMirror>());

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { to = \"v2\", percent = 10 }")]
struct WrittenMirror {
    /// The backend that gets the copies.
    to: Name,
    /// The part of the requests to copy. Default: `100`.
    #[cfg_attr(test, schemars(range(min = 0, max = 100)))]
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
