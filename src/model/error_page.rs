//! A route's own pages for the 502, 503 and 504 of the proxy.

use std::fmt;
use std::path::Path;

use bytes::Bytes;
use http::StatusCode;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, de};

use super::written_as;

const STATUSES: [u16; 3] = [502, 503, 504];
const HTML: &str = "text/html; charset=utf-8";

/// A route's `error_page`: a file, a table, or a list of tables. No status has two pages.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ErrorPages(pub(crate) Vec<ErrorPage>);

written_as!(ErrorPages, either([of::<String>(), of::<Written>(), list::<Written>(STATUSES.len())]));

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ErrorPage {
    statuses: Vec<u16>,
    /// As written. The source that may read files fills `body` from it.
    pub(crate) file: Option<Box<Path>>,
    pub(crate) body: Bytes,
    pub(crate) content_type: &'static str,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { file = \"down.html\" }")]
#[cfg_attr(test, schemars(transform = crate::model::schema::exactly_one(&["file", "html"])))]
struct Written {
    /// A file with the page, relative to this one. It is sent as HTML unless it ends in `.json` or `.txt`.
    file: Option<String>,
    /// The page itself.
    html: Option<String>,
    /// Which of 502, 503 and 504 it is for. Left out: those that have no page of their own.
    statuses: Option<Vec<u16>>,
}

impl ErrorPages {
    pub(crate) fn of(&self, status: StatusCode) -> Option<&ErrorPage> {
        self.0.iter().find(|page| page.statuses.contains(&status.as_u16()))
    }

    fn new(all: Vec<Written>) -> Result<Self, String> {
        if !(1..=STATUSES.len()).contains(&all.len()) {
            return Err(format!("a route has 1 to {} error pages", STATUSES.len()));
        }
        let named = Vec::from_iter(all.iter().flat_map(|it| it.statuses.iter().flatten().copied()));
        if let Some(other) = named.iter().find(|status| !STATUSES.contains(status)) {
            return Err(format!("{other} cannot have a page: choose from 502, 503 and 504"));
        }
        let rest = Vec::from_iter(STATUSES.into_iter().filter(|status| !named.contains(status)));
        let pages = all.into_iter().map(|written| ErrorPage::new(written, &rest));
        let pages = pages.collect::<Result<Vec<_>, _>>()?;
        let has_two =
            |status: &&u16| pages.iter().filter(|it| it.statuses.contains(status)).count() > 1;
        match STATUSES.iter().find(has_two) {
            Some(status) => Err(format!("{status} has two pages: give each its own `statuses`")),
            None => Ok(Self(pages)),
        }
    }
}

impl ErrorPage {
    fn new(Written { file, html, statuses }: Written, rest: &[u16]) -> Result<Self, String> {
        if file.is_some() == html.is_some() {
            return Err("an error page needs either `file` or `html`".to_owned());
        }
        let file: Option<Box<Path>> = file.map(|file| Path::new(file.trim()).into());
        let extension = file.as_ref().and_then(|file| file.extension()?.to_str());
        let content_type = match extension.map(str::to_ascii_lowercase).as_deref() {
            Some("json") => "application/json",
            Some("txt") => "text/plain; charset=utf-8",
            _ => HTML,
        };
        let statuses = statuses.unwrap_or_else(|| rest.to_vec());
        Self { statuses, file, body: Bytes::new(), content_type }
            .with(html.unwrap_or_default().into())
    }

    /// A page goes out when the proxy is short of everything, so it must be small.
    pub(crate) fn with(self, body: Vec<u8>) -> Result<Self, String> {
        match body.len() <= 1 << 20 {
            true => Ok(Self { body: body.into(), ..self }),
            false => Err("the page is over 1 MiB: make it smaller".to_owned()),
        }
    }
}

impl<'de> Deserialize<'de> for ErrorPages {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Vec<Written>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a file's name, or a table with `file` or `html`")
            }

            fn visit_str<E: de::Error>(self, file: &str) -> Result<Self::Value, E> {
                Ok(vec![Written { file: Some(file.to_owned()), ..Written::default() }])
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                Ok(vec![Written::deserialize(MapAccessDeserializer::new(table))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        Self::new(input.deserialize_any(Visitor)?).map_err(de::Error::custom)
    }
}
