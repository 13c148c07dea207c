//! Overrides, and the conditions on a request that they are made of.

use std::fmt;

use http::HeaderName;
use serde::{Deserialize, Deserializer, de};

use super::parse::{OneOrMany, written_as};
use super::pattern::Pattern;
use super::{Cidr, Name, cookie};

/// Sends the requests that meet a condition to one variant, whatever its weight.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenOverride")]
pub(crate) struct Override {
    pub(crate) when: Condition,
    pub(crate) to: Name,
}

written_as!(Override, of::<WrittenOverride>());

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
            Self::Matches(pattern) => pattern.is_match(value),
        }
    }
}

/// A table with a condition's keys, and perhaps more. A flattened struct could not refuse a typo.
macro_rules! with_condition {
    ($(#[$attribute:meta])* $visibility:vis $name:ident, $expecting:literal, { $($more:tt)* }) => {
        #[derive(Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields, expecting = $expecting)]
        $(#[$attribute])*
        $visibility struct $name {
            /// The name of a header to look at.
            $visibility header: Option<String>,
            /// The name of a cookie to look at.
            $visibility cookie: Option<String>,
            /// The name of a query parameter to look at.
            $visibility query: Option<String>,
            /// Ranges of client addresses.
            $visibility cidr: Option<OneOrMany<Cidr>>,
            /// The whole value. Without this or `matches`, presence is enough.
            $visibility equals: Option<Box<str>>,
            /// A regular expression to find anywhere in the value.
            $visibility matches: Option<Pattern>,
            $($more)*
        }
    };
}

pub(super) use with_condition;

with_condition!(
    #[cfg_attr(test, schemars(transform = super::schema::exactly_one(&FIELDS)))]
    pub(super) WrittenCondition, "a condition such as { header = \"x-beta\" }", {}
);
with_condition!(
    #[cfg_attr(test, schemars(transform = super::schema::exactly_one(&FIELDS)))]
    WrittenOverride, "an override such as { header = \"x-beta\", to = \"v2\" }", {
        /// The backend, or an experiment's arm, that gets these requests whatever its weight.
        to: Name,
    }
);

/// A condition has one of these keys.
#[cfg(test)]
const FIELDS: [&str; 4] = ["header", "cookie", "query", "cidr"];

impl TryFrom<WrittenOverride> for Override {
    type Error = String;

    fn try_from(written: WrittenOverride) -> Result<Self, String> {
        let WrittenOverride { header, cookie, query, cidr, equals, matches, to } = written;
        let when = WrittenCondition { header, cookie, query, cidr, equals, matches };
        Ok(Self { when: when.check("an override")?, to })
    }
}

impl WrittenCondition {
    pub(super) fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                header: None,
                cookie: None,
                query: None,
                cidr: None,
                equals: None,
                matches: None
            }
        )
    }

    /// `what` is what errors call it.
    pub(super) fn check(self, what: &str) -> Result<Condition, String> {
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

/// The users who take part in a rollout or an experiment: those who meet any condition, or all if
/// there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Audience(pub(crate) Vec<Condition>);

impl Audience {
    const MOST: usize = 8;
}

written_as!(Audience, either([of::<WrittenCondition>(), list::<WrittenCondition>(Self::MOST)]));

impl<'de> Deserialize<'de> for Audience {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const MOST: usize = Audience::MOST;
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
                write!(f, "{field} matches {:?}", pattern.regex().as_str())
            }
            Self::Cidr(ranges) => {
                let ranges: Vec<_> = ranges.iter().map(ToString::to_string).collect();
                write!(f, "the client is in {}", ranges.join(" or "))
            }
        }
    }
}
