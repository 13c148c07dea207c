use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

use super::parse::{OneOrMany, deserialize_from_str, did_you_mean, written_as};
use super::{Field, cookie};

/// Where a user's key comes from; the first source that is present wins. Empty: per request.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sticky(pub(crate) Vec<KeySource>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KeySource {
    Field(Field),
    Ip,
    /// A cookie that the proxy issues when no source is present.
    SetCookie(Box<str>),
}

impl Sticky {
    pub(crate) const COOKIE: &str = "splitway";

    /// What a split of users does when `sticky` is left out.
    pub(crate) fn by_issued_cookie() -> Self {
        Self(vec![KeySource::SetCookie(Self::COOKIE.into())])
    }

    /// The name of the cookie that the proxy issues, if it does.
    pub(crate) fn issued_cookie(&self) -> Option<&str> {
        self.0.iter().find_map(|source| match source {
            KeySource::SetCookie(name) => Some(&**name),
            _ => None,
        })
    }
}

written_as!(Sticky, of::<OneOrMany<Word>>());

impl<'de> Deserialize<'de> for Sticky {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let OneOrMany(words) = OneOrMany::<Word>::deserialize(input)?;
        if let [Word(None)] = words[..] {
            return Ok(Self::default());
        }
        let sources: Option<Vec<_>> = words.into_iter().map(|word| word.0).collect();
        let problem = match sources {
            Some(sources) if !sources.is_empty() => return Ok(Self(sources)),
            Some(_) => "`sticky` is empty: write \"none\" to draw per request, or leave it out",
            None => "`none` turns stickiness off, so it cannot be listed with other sources",
        };
        Err(de::Error::custom(problem))
    }
}

/// One item of `sticky`: a source, or `none`.
struct Word(Option<KeySource>);

impl FromStr for Word {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = match text.split_once(':') {
            Some((kind, name)) => (kind.trim(), Some(name.trim())),
            None => (text, None),
        };
        let source = match (kind.to_ascii_lowercase().as_str(), name) {
            ("none", None) => return Ok(Self(None)),
            ("ip", None) => KeySource::Ip,
            ("set-cookie", name) => {
                KeySource::SetCookie(cookie::name(name.unwrap_or(Sticky::COOKIE))?)
            }
            ("header", Some(name)) => KeySource::Field(Field::header(name)?),
            ("cookie", Some(name)) => KeySource::Field(Field::cookie(name)?),
            ("query", Some(name)) => KeySource::Field(Field::query(name)?),
            _ => {
                let known =
                    ["header:NAME", "cookie:NAME", "query:NAME", "ip", "set-cookie", "none"];
                return Err(format!(
                    "{text:?} is not a sticky source: {}",
                    did_you_mean(text, known)
                ));
            }
        };
        Ok(Self(Some(source)))
    }
}

deserialize_from_str!(
    Word,
    "a sticky source such as \"header:x-user-id\"",
    r"(?i:none|ip|set-cookie)|(?i:set-cookie|header|cookie|query)\s*:.+"
);

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(field) => field.fmt(f),
            Self::Ip => f.write_str("ip"),
            Self::SetCookie(name) => write!(f, "set-cookie:{name}"),
        }
    }
}
