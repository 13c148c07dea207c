//! The filters of a rule or of a backend.

use serde::Deserialize;

use super::{Comparison, Reference, Text};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Filter {
    #[serde(rename = "type")]
    pub(crate) kind: Text,
    pub(crate) request_header_modifier: Option<Box<Headers>>,
    pub(crate) response_header_modifier: Option<Box<Headers>>,
    pub(crate) request_redirect: Option<Box<Url>>,
    pub(crate) url_rewrite: Option<Box<Url>>,
    pub(crate) request_mirror: Option<Box<Mirror>>,
    pub(crate) cors: Option<Box<Cors>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Cors {
    pub(crate) allow_origins: Box<[Text]>,
    pub(crate) allow_methods: Box<[Text]>,
    pub(crate) allow_headers: Box<[Text]>,
    pub(crate) expose_headers: Box<[Text]>,
    pub(crate) allow_credentials: bool,
    pub(crate) max_age: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Headers {
    pub(crate) set: Box<[Comparison]>,
    pub(crate) add: Box<[Comparison]>,
    pub(crate) remove: Box<[Text]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Url {
    pub(crate) scheme: Option<Text>,
    pub(crate) hostname: Option<Text>,
    pub(crate) port: Option<u16>,
    pub(crate) path: PathChange,
    pub(crate) status_code: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PathChange {
    pub(crate) replace_full_path: Option<Text>,
    pub(crate) replace_prefix_match: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Mirror {
    pub(crate) backend_ref: Reference,
    pub(crate) percent: Option<u32>,
    pub(crate) fraction: Option<Fraction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) struct Fraction {
    pub(crate) numerator: u32,
    pub(crate) denominator: Option<u32>,
}
