use std::str::FromStr;

use regex::bytes::{Regex, RegexBuilder};

use super::parse::deserialize_from_str;

/// A regular expression that matches in linear time, anywhere in a value.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn is_match(&self, value: &[u8]) -> bool {
        self.0.is_match(value)
    }

    pub(crate) fn regex(&self) -> &Regex {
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
