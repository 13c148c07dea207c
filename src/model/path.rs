pub(crate) mod spelling;

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parse::deserialize_from_str;

/// How a route's path is compared. The order is the precedence.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PathType {
    #[serde(alias = "Exact")]
    Exact,
    /// Whole segments: `/api` takes `/api` and `/api/users`, and not `/apiary`.
    #[default]
    #[serde(alias = "Prefix")]
    Prefix,
    /// Whatever no other route takes: an Ingress's default backend.
    Fallback,
}

/// A path that a route matches, in its canonical spelling.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RoutePath(Arc<str>);

impl Default for RoutePath {
    fn default() -> Self {
        Self("/".into())
    }
}

impl FromStr for RoutePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with('/') {
            return Err(format!("{text:?} is not a path: start it with `/`"));
        }
        if text.contains(['?', '#']) {
            return Err(format!("{text:?} is not a path: leave out the query"));
        }
        if text.ends_with('*') {
            return Err(format!("{text:?} has a `*`: leave it out, since a path is a prefix"));
        }
        let unambiguous = |path: &String| {
            spelling::without_dot_segments(path) == **path
                && spelling::other_readings(path).is_empty()
        };
        spelling::canonical(text).filter(unambiguous).map(|path| Self(path.into())).ok_or_else(|| {
            format!("{text:?} can be read in several ways: use no `.` or `..` segment, `;`, `\\`, `%2F` or lone `%`")
        })
    }
}

deserialize_from_str!(RoutePath, "a path such as \"/api\"");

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

deserialize_from_str!(Target, "a path such as \"/v2\"");

/// The paths that a route takes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PathMatch {
    pub(crate) kind: PathType,
    /// A prefix has no final slash, so the prefix `/` is empty.
    text: Arc<str>,
}

impl PathMatch {
    pub(crate) fn new(kind: PathType, RoutePath(path): RoutePath) -> Self {
        let text = match kind {
            PathType::Exact => path,
            PathType::Fallback => "".into(),
            PathType::Prefix => path.trim_end_matches('/').into(),
        };
        Self { kind, text }
    }

    pub(crate) fn fallback() -> Self {
        Self::new(PathType::Fallback, RoutePath::default())
    }

    /// What a request's path must equal, or start with.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The path as a user would write it.
    pub(crate) fn written(&self) -> &str {
        if self.text.is_empty() { "/" } else { &self.text }
    }
}
