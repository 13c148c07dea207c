//! The conditions in the status of Gateways, listeners and routes.

use crate::k8s::objects::Fault;

/// A condition, without its generation and time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    pub(crate) kind: ConditionType,
    /// The condition's `status`. For `Conflicted`, `InsecureFrontendValidationMode` and
    /// `PartiallyInvalid`, true is the bad value.
    pub(crate) holds: bool,
    pub(crate) fault: Option<Fault>,
}

/// `Debug` gives the API's spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ConditionType {
    Accepted,
    Conflicted,
    InsecureFrontendValidationMode,
    PartiallyInvalid,
    Programmed,
    ResolvedRefs,
}

impl Condition {
    /// A condition that holds unless there is a fault.
    pub(crate) fn unless(kind: ConditionType, fault: Option<Fault>) -> Self {
        Self { kind, holds: fault.is_none(), fault }
    }

    pub(crate) fn reason(&self) -> String {
        match (&self.fault, self.kind) {
            (Some(fault), _) => fault.reason.name().to_owned(),
            (None, ConditionType::Conflicted) => "NoConflicts".to_owned(),
            (None, ConditionType::InsecureFrontendValidationMode) => {
                "ConfigurationChanged".to_owned()
            }
            (None, kind) => format!("{kind:?}"),
        }
    }
}
