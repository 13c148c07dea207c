//! Which answers a route compresses, and how.

use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::parse::deserialize_from_str;
use super::{OneOrMany, Size};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { min_size = \"1KiB\" }")]
pub(crate) struct Compression {
    /// What to offer. Of those that a client likes equally, the first is used. Default:
    /// `["zstd", "br", "gzip"]`.
    pub(crate) encodings: OneOrMany<Encoding>,
    /// The media types to compress, each with at most one `*`. Left out: text, JSON, XML, scripts,
    /// WebAssembly, and the fonts and icons that are not compressed already.
    pub(crate) types: OneOrMany<MediaPattern>,
    /// An answer that is known to be shorter is left as it is. Default: `"1KiB"`.
    pub(crate) min_size: Size,
}

impl Default for Compression {
    fn default() -> Self {
        static TYPES: LazyLock<OneOrMany<MediaPattern>> = LazyLock::new(|| {
            "text/*, *+json, *+xml, application/json, application/x-ndjson, application/xml, \
             application/*javascript, application/wasm, application/*yaml, font/ttf, font/otf, \
             image/*icon"
                .parse()
                .unwrap_or_default()
        });
        let encodings = OneOrMany(vec![Encoding::Zstd, Encoding::Brotli, Encoding::Gzip]);
        Self { encodings, types: TYPES.clone(), min_size: Size(1 << 10) }
    }
}

impl Compression {
    /// `media_type` is in lower case, and has no parameters. Streams of events and of gRPC messages
    /// are never covered: a decoder on their way may wait for more before it passes one on.
    pub(crate) fn covers(&self, media_type: &str) -> bool {
        media_type != "text/event-stream"
            && !media_type.starts_with("application/grpc")
            && self.types.0.iter().any(|pattern| pattern.matches(media_type))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Gzip,
    Brotli,
    Zstd,
}

impl Encoding {
    /// Its name in `Accept-Encoding` and `Content-Encoding`.
    pub(crate) fn token(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        }
    }
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "gzip" => Ok(Self::Gzip),
            "br" | "brotli" => Ok(Self::Brotli),
            "zstd" => Ok(Self::Zstd),
            _ => Err(format!("{text:?} is not an encoding: write `gzip`, `br` or `zstd`")),
        }
    }
}

deserialize_from_str!(Encoding, "an encoding such as \"gzip\"", "(?i:gzip|brotli|br|zstd)");

/// A media type in lower case, in which one `*` stands for any text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MediaPattern(Arc<str>);

impl MediaPattern {
    fn matches(&self, media_type: &str) -> bool {
        match self.0.split_once('*') {
            Some((start, end)) => {
                media_type.strip_prefix(start).is_some_and(|it| it.ends_with(end))
            }
            None => *self.0 == *media_type,
        }
    }
}

impl FromStr for MediaPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = if text == "*/*" { "*" } else { text };
        let is_token = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"/*+-._".contains(&b));
        match is_token && text.contains(['/', '*']) && text.matches('*').count() <= 1 {
            true => Ok(Self(text.to_ascii_lowercase().into())),
            false => Err(format!(
                "{text:?} is not a media type: write it like \"application/json\" or \"text/*\""
            )),
        }
    }
}

deserialize_from_str!(MediaPattern, "a media type such as \"text/*\"", "[A-Za-z0-9/*+._-]+");
