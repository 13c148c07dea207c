//! Overrides, and the conditions on a request that they are made of.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use http::HeaderName;
use ipnet::IpNet;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer, de};

use super::parse::{OneOrMany, deserialize_from_str};
use super::{Name, cookie};

/// Sends the requests that meet a condition to one variant, whatever its weight.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenOverride")]
pub(crate) struct Override {
    pub(crate) when: Condition,
    pub(crate) to: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Field(Field, Test),
    Cidr(Vec<Cidr>),
}

/// A named value that a request may carry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Header(HeaderName),
    Cookie(Box<str>),
    Query(Box<str>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    Present,
    Equals(Box<str>),
    Matches(Pattern),
}

impl Field {
    pub(crate) fn header(name: &str) -> Result<Self, String> {
        let header = name.trim().parse();
        header.map(Self::Header).map_err(|_| format!("{name:?} is not a header name"))
    }

    pub(crate) fn cookie(name: &str) -> Result<Self, String> {
        cookie::name(name.trim()).map(Self::Cookie)
    }

    pub(crate) fn query(name: &str) -> Result<Self, String> {
        match name.trim() {
            "" => Err("the query parameter needs a name".to_owned()),
            name => Ok(Self::Query(name.into())),
        }
    }
}

impl Test {
    pub(crate) fn passes(&self, value: &[u8]) -> bool {
        match self {
            Self::Present => true,
            Self::Equals(wanted) => wanted.as_bytes() == value,
            Self::Matches(pattern) => pattern.0.is_match(value),
        }
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an override such as { header = \"x-beta\", to = \"v2\" }"
)]
struct WrittenOverride {
    header: Option<String>,
    cookie: Option<String>,
    query: Option<String>,
    cidr: Option<OneOrMany<Cidr>>,
    equals: Option<Box<str>>,
    matches: Option<Pattern>,
    to: Name,
}

impl TryFrom<WrittenOverride> for Override {
    type Error = String;

    fn try_from(written: WrittenOverride) -> Result<Self, String> {
        let WrittenOverride { header, cookie, query, cidr, equals, matches, to } = written;
        let when = WrittenCondition { header, cookie, query, cidr, equals, matches };
        Ok(Self { when: when.check("an override")?, to })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a condition such as { header = \"x-beta\" }")]
struct WrittenCondition {
    header: Option<String>,
    cookie: Option<String>,
    query: Option<String>,
    cidr: Option<OneOrMany<Cidr>>,
    equals: Option<Box<str>>,
    matches: Option<Pattern>,
}

impl WrittenCondition {
    /// `what` is what errors call it.
    fn check(self, what: &str) -> Result<Condition, String> {
        let test = match (self.equals, self.matches) {
            (None, None) => Test::Present,
            (Some(value), None) => Test::Equals(value),
            (None, Some(pattern)) => Test::Matches(pattern),
            _ => return Err(format!("{what} takes `equals` or `matches`, not both")),
        };
        match (self.header, self.cookie, self.query, self.cidr) {
            (Some(name), None, None, None) => Ok(Condition::Field(Field::header(&name)?, test)),
            (None, Some(name), None, None) => Ok(Condition::Field(Field::cookie(&name)?, test)),
            (None, None, Some(name), None) => Ok(Condition::Field(Field::query(&name)?, test)),
            (None, None, None, Some(OneOrMany(ranges))) => {
                if ranges.is_empty() || test != Test::Present {
                    return Err(
                        "`cidr` takes one range or more, and no `equals` or `matches`".to_owned()
                    );
                }
                Ok(Condition::Cidr(ranges))
            }
            _ => Err(format!("{what} needs exactly one of `header`, `cookie`, `query` and `cidr`")),
        }
    }
}

/// The users who take part in a rollout: those who meet any condition, or all if there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Audience(pub(crate) Vec<Condition>);

impl<'de> Deserialize<'de> for Audience {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const MOST: usize = 8;
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Vec<WrittenCondition>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a condition such as { header = \"x-beta\" }, or a list of them")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Ok(vec![Deserialize::deserialize(de::value::MapAccessDeserializer::new(map))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(
                self,
                mut list: A,
            ) -> Result<Self::Value, A::Error> {
                let conditions = std::iter::from_fn(|| list.next_element().transpose());
                match conditions.take(MOST + 1).collect::<Result<Vec<_>, _>>()? {
                    conditions if (1..=MOST).contains(&conditions.len()) => Ok(conditions),
                    _ => Err(de::Error::custom(format!("an audience has 1 to {MOST} conditions"))),
                }
            }
        }

        let conditions =
            input.deserialize_any(Visitor)?.into_iter().map(|it| it.check("an audience"));
        conditions.collect::<Result<_, _>>().map(Self).map_err(de::Error::custom)
    }
}

/// A regular expression that matches in linear time, anywhere in a value.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn is_match(&self, value: &[u8]) -> bool {
        self.0.is_match(value)
    }

    pub(super) fn regex(&self) -> &Regex {
        &self.0
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Header values are bytes, and ASCII classes compile to a fraction of the size.
        let regex = RegexBuilder::new(text).unicode(false).size_limit(256 << 10).build();
        regex.map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{text:?} is not a usable regular expression: {cause}")
        })
    }
}

deserialize_from_str!(Pattern, "a regular expression");

/// A range of addresses. A bare address is a range of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cidr(IpNet);

impl Cidr {
    pub(crate) fn any_contains(ranges: &[Self], address: IpAddr) -> bool {
        ranges.iter().any(|range| range.0.contains(&address))
    }
}

impl FromStr for Cidr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range
            .map(Self)
            .map_err(|_| format!("{text:?} is not an address range: write it like \"10.0.0.0/8\""))
    }
}

deserialize_from_str!(Cidr, "an address range such as \"10.0.0.0/8\"");

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Query(name) => write!(f, "query:{}", name.escape_debug()),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(field, Test::Present) => write!(f, "{field} is present"),
            Self::Field(field, Test::Equals(value)) => write!(f, "{field} equals {value:?}"),
            Self::Field(field, Test::Matches(pattern)) => {
                write!(f, "{field} matches {:?}", pattern.0.as_str())
            }
            Self::Cidr(ranges) => {
                let ranges: Vec<_> = ranges.iter().map(ToString::to_string).collect();
                write!(f, "the client is in {}", ranges.join(" or "))
            }
        }
    }
}
