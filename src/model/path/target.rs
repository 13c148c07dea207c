//! The paths that the proxy puts in place of a request's.

use std::str::FromStr;

use crate::model::parse::deserialize_from_str;

/// A path that the proxy sends, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target(Box<str>);

impl Target {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with('/')
            && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte))
        {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "{text:?} is not a path: start it with `/`, escape spaces and non-ASCII, and leave out the query"
        ))
    }
}

deserialize_from_str!(Target, "a path such as \"/v2\"", r"/[^\s?#]*");

/// The same, perhaps with a query and with `$1` for a capture.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WholeTarget(pub(crate) Box<str>);

impl WholeTarget {
    pub(crate) fn has_captures(&self) -> bool {
        self.0.split('$').skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit()))
    }
}

impl FromStr for WholeTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rooted = if text.starts_with('$') { format!("/{text}") } else { text.to_owned() };
        match rooted.replace('?', "").parse::<Target>() {
            Ok(_) => Ok(Self(text.into())),
            Err(_) => Err(format!(
                "{text:?} is not a path: start it with `/`, and escape spaces and non-ASCII"
            )),
        }
    }
}

deserialize_from_str!(WholeTarget, "a path such as \"/v2\"", r"\?*[/$]\S*");
