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
    Undo,
}

/// An order is obeyed once, however often it is seen, and only by the run that it names.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Order {
    pub(crate) verb: Verb,
    pub(crate) run: u32,
    /// One more than the serial of the last order that was answered.
    pub(crate) serial: u32,
    /// Who gave it, as far as that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
}

/// An order that was obeyed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Given {
    /// In Unix seconds.
    pub(crate) at: i64,
    pub(crate) verb: Verb,
    pub(crate) by: Option<String>,
}

impl Verb {
    /// As it is typed.
    pub(crate) fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Order {
    /// Whether the two are one order, whoever each says that it is from.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.verb, self.run, self.serial) == (other.verb, other.run, other.serial)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Answer {
    pub(crate) order: Order,
    /// Why the order was not obeyed.
    pub(crate) refusal: Option<String>,
}
