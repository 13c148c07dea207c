use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use super::ObjectRef;
use super::parse::deserialize_from_str;

/// The name of a route, variant or backend: ASCII that is safe in a header, a label and a log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Arc<str>);

impl Name {
    const MAX_LEN: usize = 253;
    /// A backend that never has an endpoint. A route whose guard is broken leads there.
    pub(crate) const CLOSED: &str = "splitway/closed";

    /// A name made of the names of Kubernetes objects, which the API server has checked. It may
    /// have a `/`, so it is never a name from the file.
    pub(crate) fn of_object(name: impl fmt::Display) -> Self {
        Self(name.to_string().into())
    }

    /// The namespace of the object that this names. `None` for a name from the file.
    pub(crate) fn tenant(&self) -> Option<Arc<str>> {
        self.parse::<ObjectRef>().ok().map(|object| object.key.namespace)
    }

    /// The variant of the requests that a route answers itself.
    pub(crate) fn none() -> Self {
        Self("".into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > Self::MAX_LEN {
            return Err(format!("a name must have 1 to {} characters", Self::MAX_LEN));
        }
        if !text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:".contains(&b)) {
            return Err(format!(
                "{text:?} cannot be a name: use letters, digits, `-`, `_`, `.` and `:`"
            ));
        }
        Ok(Self(text.into()))
    }
}

deserialize_from_str!(Name, "a name", NAME);

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
