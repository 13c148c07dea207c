//! Text with parts of the request in it, written like `${scheme}://${host}${target}`.

use std::str::FromStr;

use super::parse::deserialize_from_str;
use super::{Field, did_you_mean};

const LONGEST: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template(pub(crate) Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Text(Box<str>),
    Scheme,
    /// Without the port.
    Host,
    /// The `Host` header.
    Authority,
    Path,
    Query,
    /// The path and the query.
    Target,
    /// The same, fit to be a value in a query.
    EscapedTarget,
    Method,
    Ip,
    Field(Field),
}

const NAMED: [(&str, Piece); 9] = [
    ("scheme", Piece::Scheme),
    ("host", Piece::Host),
    ("authority", Piece::Authority),
    ("path", Piece::Path),
    ("query", Piece::Query),
    ("target", Piece::Target),
    ("escaped_target", Piece::EscapedTarget),
    ("method", Piece::Method),
    ("ip", Piece::Ip),
];

fn variable(name: &str) -> Result<Piece, String> {
    match name.split_once(':') {
        Some(("header", name)) => Field::header(name).map(Piece::Field),
        Some(("cookie", name)) => Field::cookie(name).map(Piece::Field),
        Some(("query", name)) => Field::query(name).map(Piece::Field),
        _ => NAMED.into_iter().find(|(own, _)| *own == name).map(|(_, piece)| piece).ok_or_else(
            || {
                let fields = ["header:NAME", "cookie:NAME", "query:NAME"];
                let advice =
                    did_you_mean(name, NAMED.map(|(name, _)| name).into_iter().chain(fields));
                format!("{name:?} is not a part of a request: {advice}")
            },
        ),
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > LONGEST || !text.bytes().all(|b| b.is_ascii_graphic()) {
            return Err(format!("this must be 1 to {LONGEST} ASCII characters, with no space"));
        }
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| format!("{text:?} has a `${{` with no `}}`"))?;
            pieces.extend([Piece::Text(before.into()), variable(name)?]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        Ok(Self(pieces))
    }
}

deserialize_from_str!(Template, "text such as \"${scheme}://${host}/login\"", "[!-~]+");

/// Where a client is sent: a URL, or a path on the same host.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Location(pub(crate) Template);

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match ["http://", "https://", "${scheme}://", "/"]
            .iter()
            .any(|start| text.starts_with(start))
        {
            true => text.parse().map(Self),
            false => {
                Err(format!("{text:?} is not a URL or a path: start it with `https://` or `/`"))
            }
        }
    }
}

deserialize_from_str!(Location, "a URL or a path", r"(https?://|\$\{scheme\}://|/)[!-~]*");
