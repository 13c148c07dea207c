//! A setting's value as an annotation holds it: YAML, parsed with the file's types and errors.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Error;

use crate::config::{Switch, wording};

/// A setting's value, before it is parsed.
#[derive(Clone, Copy)]
pub(crate) enum Written<'a> {
    Yaml(&'a str),
    Text(&'a str),
    /// Compiled from annotations of ingress-nginx.
    Value(&'a Value),
}

impl Written<'_> {
    pub(crate) fn parse<T: DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Yaml(text) => yaml(text),
            Self::Text(text) => Written::Value(&text.into()).parse(),
            Self::Value(value) => {
                T::deserialize(value).map_err(|error| wording::reword(&error.to_string()))
            }
        }
    }

    /// Takes a boolean in any of YAML's spellings, quoted too, or else the table.
    pub(super) fn switch<T: DeserializeOwned>(self) -> Result<Switch<T>, String> {
        match self.parse::<bool>() {
            Ok(on) => on.then(|| Self::Yaml("{}").parse()).transpose().map(Switch),
            Err(_) => self.parse().map(|table| Switch(Some(table))),
        }
    }

    /// Takes one plain line for a string, though it is not YAML or means something else there:
    /// `*.a.test, b.test`, `::1`, or `header: x-user-id` with its stray space.
    pub(crate) fn line<T: DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Yaml(text) if !text.trim_start().starts_with(['[', '-', '"', '\'']) => {
                Self::Text(text).parse()
            }
            _ => self.parse(),
        }
    }
}

pub(crate) fn yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str(text).map_err(|error| describe(error.without_snippet(), text))
}

/// Says what the file would say of the same mistake, and where in `text` it is.
fn describe(error: &Error, text: &str) -> String {
    let Some(place) = error.location() else { return error.to_string() };
    let found = || {
        let (start, length) = (place.span().offset() as usize, place.span().len() as usize);
        format!("`{}`", String::from_iter(text.chars().skip(start).take(length)))
    };
    let cause = match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            wording::unknown("key", field, expected.iter().copied())
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            wording::unknown("value", variant, expected.iter().copied())
        }
        Error::SerdeMissingField { field, .. } => wording::missing(field),
        Error::SerdeInvalidType { unexpected, expected, .. }
        | Error::SerdeInvalidValue { unexpected, expected, .. } => {
            wording::mistyped(unexpected, expected)
        }
        Error::InvalidScalar { ty: "boolean", .. } => wording::mistyped(&found(), "a boolean"),
        Error::InvalidScalar { ty: "floating point", .. } => wording::mistyped(&found(), "f64"),
        Error::InvalidScalar { ty, .. } => wording::mistyped(&found(), ty),
        Error::Unexpected { expected: "mapping start", .. } => {
            wording::mistyped("this", "a table, as in `{key: value}`")
        }
        Error::Unexpected { expected: "sequence start", .. } => {
            wording::mistyped("this", "a list, as in `[a, b]`")
        }
        Error::Unexpected { expected: "scalar" | "string scalar", .. } => {
            wording::mistyped("a table or a list", "a single value")
        }
        _ => return error.to_string(),
    };
    format!("{cause} (line {}, column {})", place.line(), place.column())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CookieSettings, HeaderEdits, Override, Rollout};

    /// serde would fill a struct from a list by position, if the YAML library let it.
    #[test]
    fn a_list_in_place_of_a_table_is_refused_where_it_stands() {
        for (error, column) in [
            (yaml::<CookieSettings>("[visitor]").err(), 1),
            (yaml::<HeaderEdits>("- x").err(), 1),
            (yaml::<Vec<Override>>("[[x, b]]").err(), 2),
            (yaml::<Rollout>("{too_bad: [2]}").err(), 11),
        ] {
            let error = error.unwrap();
            let place = format!("line 1, column {column}");
            assert!(error.contains("write a table") && error.contains(&place), "{error}");
        }
    }
}
