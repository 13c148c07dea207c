//! What a review finds. It is also the output of `splitway check --json`.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::k8s::objects::{Fault, Reason, one_line};
use crate::model::{Key, Kind};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) objects: Vec<Object>,
    pub(crate) summary: Summary,
    /// What could not be checked, for lack of an object in the input.
    pub(crate) notes: Vec<String>,
    /// What Kubernetes would refuse, each with its file and line. These objects are not among the others.
    pub(crate) refused: Vec<String>,
}

/// How many objects have each verdict.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Summary {
    pub(crate) ready: usize,
    pub(crate) differs: usize,
    pub(crate) blocked: usize,
}

#[derive(Serialize)]
pub(crate) struct Object {
    pub(crate) kind: &'static str,
    /// `namespace/name`.
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) place: Place,
    pub(crate) verdict: Verdict,
    pub(crate) blocks: Vec<Finding>,
    pub(crate) differs: Vec<Finding>,
    pub(crate) works: Vec<Finding>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Place {
    pub(super) file: Arc<str>,
    pub(super) line: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ready,
    Differs,
    Blocked,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Finding {
    /// An annotation's full name, or a ConfigMap's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<String>,
    /// What another controller's annotation becomes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) setting: Option<&'static str>,
    /// The reason of the Event that the object would get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
}

/// The findings of one object.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) blocks: Vec<Finding>,
    pub(super) differs: Vec<Finding>,
    pub(super) works: Vec<Finding>,
}

impl Finding {
    pub(super) fn about(subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..Self::default() }
    }

    pub(super) fn of(fault: &Fault) -> Self {
        Self { reason: Some(fault.reason), ..Self::default() }.saying(fault.to_string())
    }

    pub(super) fn saying(self, message: impl Into<String>) -> Self {
        Self { message: Some(one_line(message.into())).filter(|it| !it.is_empty()), ..self }
    }
}

impl Object {
    /// The last of `places` is the version that was reviewed.
    pub(super) fn new(kind: Kind, key: &Key, places: &[Place], findings: Findings) -> Self {
        let Findings { mut blocks, mut differs, works } = findings;
        if let [.., earlier, _] = places {
            let message = format!("it replaces the one at {earlier}, which is not checked");
            differs.push(Finding::default().saying(message));
        }
        blocks.sort();
        blocks.dedup();
        blocks.sort_by_key(|finding| finding.reason.map(Reason::severity).unwrap_or_default());
        let verdict = match (blocks.is_empty(), differs.is_empty()) {
            (false, _) => Verdict::Blocked,
            (true, false) => Verdict::Differs,
            (true, true) => Verdict::Ready,
        };
        let place = places.last().cloned().unwrap_or_default();
        Self { kind: kind.name(), name: key.to_string(), place, verdict, blocks, differs, works }
    }
}

impl Report {
    pub(super) fn new(objects: Vec<Object>, notes: Vec<String>) -> Self {
        let [ready, differs, blocked] = [Verdict::Ready, Verdict::Differs, Verdict::Blocked]
            .map(|verdict| objects.iter().filter(|it| it.verdict == verdict).count());
        Self { objects, summary: Summary { ready, differs, blocked }, notes, refused: Vec::new() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
