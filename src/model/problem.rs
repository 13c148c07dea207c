//! What `splitway status` reports as wrong.

use std::fmt;

use super::{Name, ObjectRef};

/// What a problem is about. Each subject has at most one problem at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Object(ObjectRef),
    Backend(Name),
    /// A rollout whose stored state cannot be read, or is all that keeps its canary from serving.
    Rollout(Name),
    /// A rollout whose state cannot be written.
    RolloutWrite(Name),
    Experiment(Name),
    /// A host whose certificate cannot be got.
    Acme(String),
    /// A certificate that does not hold now, by its file or its host.
    Certificate(String),
    /// What belongs to no route, as it is shown: a file, a host name, a watch.
    Other(String),
}

impl From<&str> for Subject {
    fn from(label: &str) -> Self {
        Self::Other(label.to_owned())
    }
}

impl From<&String> for Subject {
    fn from(label: &String) -> Self {
        Self::Other(label.clone())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Object(object) => object.fmt(f),
            Self::Backend(name) => name.fmt(f),
            Self::Rollout(name) => write!(f, "rollout {name}"),
            Self::RolloutWrite(name) => write!(f, "rollout {name} (storing)"),
            Self::Experiment(name) => write!(f, "experiment {name}"),
            Self::Acme(host) => write!(f, "ACME for {host}"),
            Self::Certificate(name) => write!(f, "certificate {name}"),
            Self::Other(label) => label.fmt(f),
        }
    }
}

/// How much a problem harms users. The worst sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Severity {
    /// A whole route answers 503.
    Closed,
    /// Some hosts, paths or backends are not served.
    Unserved,
    /// Everything is served, but not as it was declared.
    #[default]
    Degraded,
    /// Something that was declared has no effect, and needs none.
    Notice,
}
