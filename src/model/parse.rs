//! Helpers shared by the model's parsers.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer};

/// Gives the JSON Schema of a type that has a parser of its own. `model::schema` is in scope.
macro_rules! written_as {
    ($type:ty $(where $item:ident)?, $schema:expr) => {
        #[cfg(test)]
        impl$(<$item: schemars::JsonSchema>)? schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                use $crate::model::schema::*;
                $schema
            }
        }
    };
}
pub(crate) use written_as;

/// Implements `Deserialize` through `FromStr`, for a type that is written as one string.
///
/// The pattern is for editors. It must match whatever the parser takes, and may match more.
macro_rules! deserialize_from_str {
    ($type:ty, $expecting:literal) => {
        deserialize_from_str!($type, $expecting, ANYTHING);
    };
    ($type:ty, $expecting:literal, $pattern:expr) => {
        $crate::model::parse::written_as!($type, text(&$pattern));

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_str($crate::model::parse::Text::expecting($expecting))
            }
        }
    };
}
pub(super) use deserialize_from_str;

/// Visits a string and parses it without its surrounding spaces.
pub(super) struct Text<T>(&'static str, PhantomData<T>);

impl<T> Text<T> {
    pub(super) fn expecting(what: &'static str) -> Self {
        Self(what, PhantomData)
    }
}

impl<T: FromStr<Err = String>> de::Visitor<'_> for Text<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.trim().parse().map_err(E::custom)
    }
}

/// A string, a number or a boolean, as text.
pub(super) struct Scalar(pub(super) String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = String;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number or a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
                Ok(text.trim().to_owned())
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<String, E> {
                Ok(value.to_string())
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<String, E> {
                Ok(value.to_string())
            }

            fn visit_u64<E: de::Error>(self, value: u64) -> Result<String, E> {
                Ok(value.to_string())
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<String, E> {
                Ok(value.to_string())
            }
        }

        input.deserialize_any(Visitor).map(Self)
    }
}

/// A list that may be written as one string, with commas between its items.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OneOrMany<T>(pub(crate) Vec<T>);

written_as!(OneOrMany<T> where T, either([line_of(&of::<T>()), of::<Vec<T>>()]));

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: FromStr<Err = String>> FromStr for OneOrMany<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        items(text).map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl<'de, T: Deserialize<'de> + FromStr<Err = String>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + FromStr<Err = String>> de::Visitor<'de> for Visitor<T> {
            type Value = OneOrMany<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(OneOrMany)
            }
        }

        input.deserialize_any(Visitor(PhantomData))
    }
}

/// The items of a one-line list. Line breaks separate too, as in a YAML block scalar.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n'])
        .map(|item| item.trim_start_matches('\u{feff}').trim())
        .filter(|item| !item.is_empty())
}

pub(super) fn method(text: &str) -> Result<http::Method, String> {
    let method = text.trim().to_ascii_uppercase().parse();
    method.map_err(|_| format!("{text:?} is not a method: write it like \"POST\""))
}

/// Advice for a name that is not among `known`: the nearest one, or else the whole list.
pub(crate) fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 24;
    let wrong: String = wrong.chars().take(256).flat_map(char::to_lowercase).collect();
    let known: Vec<&str> = known.into_iter().collect();
    let nearest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        None => "none is defined".to_owned(),
        Some((likeness, name)) if likeness > 0.8 || known.len() > LISTED => {
            format!("did you mean `{name}`?")
        }
        Some((_, name)) => format!("the nearest is `{name}`, of `{}`", known.join("`, `")),
    }
}
