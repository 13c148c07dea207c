use std::fmt;
use std::sync::Arc;

use super::{
    CookieSettings, HeaderEdits, Host, Mirror, Name, Override, PathMatch, PathType, Redirect,
    Rewrite, RouteTimeouts, Size, Sticky,
};

/// What users name, watch and steer. Its counters are per variant, across its rules.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    pub(crate) name: Name,
    /// The namespace that owns it and its hosts: no other tenant's route serves what it leaves unmatched there.
    pub(crate) tenant: Option<Arc<str>>,
    pub(crate) rules: Vec<Rule>,
}

/// The requests that share one split. A route in the file has one rule.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub(crate) matches: Vec<Match>,
    /// Sorted by name. With none, what is not redirected gets 404.
    pub(crate) variants: Vec<Variant>,
    /// Each one names a variant of this rule.
    pub(crate) overrides: Vec<Override>,
    pub(crate) mirror: Option<Mirror>,
    pub(crate) policy: Arc<Policy>,
    /// The variant that the path itself names, where others are added to it.
    pub(crate) main: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Match {
    pub(crate) host: Host,
    pub(crate) path: PathMatch,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Variant {
    pub(crate) name: Name,
    pub(crate) backend: Name,
    pub(crate) weight: f64,
}

/// How a rule treats its requests, wherever they go.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Policy {
    /// Left out: an issued cookie, while more than one variant has weight.
    pub(crate) sticky: Option<Sticky>,
    pub(crate) salt: Box<str>,
    pub(crate) cookie: CookieSettings,
    pub(crate) timeouts: RouteTimeouts,
    /// A variant with no usable endpoint answers 503, instead of giving its share to the others.
    pub(crate) no_failover: bool,
    pub(crate) max_body_size: Option<Size>,
    pub(crate) request_headers: Option<Box<HeaderEdits>>,
    pub(crate) response_headers: Option<Box<HeaderEdits>>,
    pub(crate) rewrite: Option<Box<Rewrite>>,
    pub(crate) redirect: Option<Box<Redirect>>,
    pub(crate) private_while_split: bool,
}

impl Match {
    /// It takes the requests for any host that nothing else takes.
    pub(crate) fn is_last_resort(&self) -> bool {
        self.host == Host::Any && self.path.kind == PathType::Fallback
    }
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.host, self.path.written())?;
        match self.path.kind {
            PathType::Exact => f.write_str(" (exact)"),
            PathType::Prefix => Ok(()),
            PathType::Fallback => f.write_str(" (default backend)"),
        }
    }
}
