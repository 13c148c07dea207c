//! What a person tells a rollout.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verb {
    Pause,
    /// Ends a pause, or else approves the step that waits.
    Resume,
    Promote,
    Abort,
    Retry,
}

/// It is obeyed once, and only by the run that it names, however often it is seen.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Order {
    pub(crate) verb: Verb,
    pub(crate) run: u32,
    /// One more than that of the last answer.
    pub(crate) serial: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Answer {
    pub(crate) order: Order,
    /// Why it was not obeyed.
    pub(crate) refusal: Option<String>,
}
