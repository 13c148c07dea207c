use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use crate::model::parse::deserialize_from_str;

/// The name of an experiment, an arm or a goal. It fits in a cookie, and in the name of an annotation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label(Arc<str>);

impl Label {
    pub(crate) const MAX_LEN: usize = 48;
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
        if is_plain && text.len() <= Self::MAX_LEN && text.ends_with(char::is_alphanumeric) {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "{text:?} cannot name an experiment, an arm or a goal: use up to {} letters, digits, \
             `-`, `_` and `.`, and end with a letter or a digit",
            Self::MAX_LEN
        ))
    }
}

deserialize_from_str!(Label, "a name", "[A-Za-z0-9_.-]{1,48}");

impl serde::Serialize for Label {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self)
    }
}

impl Deref for Label {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
