//! What is wrong with an object, as data. Its text is made last, by `Display`.

use std::fmt;

use super::setting_key;
use crate::model::Severity;

/// An Event's message may be 1 KiB.
const LONGEST_MESSAGE: usize = 900;

/// Faults sort by severity, the worst first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fault {
    pub(crate) severity: Severity,
    pub(crate) reason: Reason,
    about: About,
    /// What is wrong, in one line.
    cause: String,
    outcome: Option<Outcome>,
}

/// The annotations at fault by their full names, or the keys of a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum About {
    /// The message starts with this name.
    Setting(Box<str>),
    /// The cause names them itself, if there are any.
    Named(Box<[Box<str>]>),
}

macro_rules! reasons {
    ($($severity:ident: $($(#[$doc:meta])* $reason:ident),+;)+) => {
        /// The reason of a fault's Event or condition, and a label of `splitway_kubernetes_problems`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub(crate) enum Reason {
            $($($(#[$doc])* $reason,)+)+
        }

        impl Reason {
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $($(Self::$reason => stringify!($reason),)+)+
                }
            }

            pub(crate) fn severity(self) -> Severity {
                match self {
                    $($(Self::$reason)|+ => Severity::$severity,)+
                }
            }
        }
    };
}

reasons! {
    Closed: RouteClosed;
    Unserved: Conflict, InvalidBackend, InvalidPath,
        // The Gateway API prescribes these.
        AddressNotAssigned, BackendNotFound, Conflicted, HostnameConflict, Invalid,
        InvalidCACertificateKind, InvalidCACertificateRef, InvalidCertificateRef,
        InvalidClientCertificateRef, InvalidKind, InvalidParameters, InvalidRouteKinds,
        ListenersNotResolved, ListenersNotValid, NoMatchingListenerHostname, NoMatchingParent,
        NoValidCACertificate, NotAllowed, NotAllowedByListeners, ParentNotAccepted, Pending,
        ProtocolConflict, RefNotPermitted, TargetNotFound, UnsupportedAddress, UnsupportedProtocol,
        UnsupportedValue;
    Degraded: CannotJudge, CannotWrite, InvalidSecret, InvalidSetting, NoMainIngress,
        UnknownIngress, UnreadableState, UnsupportedAnnotation, WorkloadsOff;
    Notice: IgnoredAnnotation;
}

/// What is served in spite of a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Outcome {
    Ignored,
    KeyIgnored,
    ListedAsSafe,
    LastGoodStays,
    DefaultsApply,
    RemovedSettingsStay,
    RemovedRolloutStays,
    PathsClosed,
    RouteClosed,
}

impl Fault {
    pub(crate) fn new(reason: Reason, cause: impl Into<String>) -> Self {
        let (about, cause) = (About::Named(Box::default()), one_line(cause.into()));
        Self { severity: reason.severity(), reason, about, cause, outcome: None }
    }

    /// A fault of one annotation or ConfigMap key, whose name the message starts with.
    pub(crate) fn of(setting: &str, reason: Reason, cause: impl Into<String>) -> Self {
        Self { about: About::Setting(setting.into()), ..Self::new(reason, cause) }
    }

    /// An annotation that nothing reads, by its full name.
    pub(crate) fn unknown(name: &str, advice: &str) -> Self {
        Self::new(Reason::InvalidSetting, format!("unknown annotation `{name}`: {advice}"))
            .about([name])
    }

    /// Records which annotations or keys the cause speaks of.
    pub(crate) fn about(self, names: impl IntoIterator<Item: Into<Box<str>>>) -> Self {
        Self { about: About::Named(names.into_iter().map(Into::into).collect()), ..self }
    }

    pub(crate) fn with(self, outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..self }
    }

    /// Says in front of the cause where the setting at fault is written.
    pub(crate) fn inherited_from(self, place: &str) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// For a command that has refused an edit, so that no replica will ever act on the fault.
    pub(crate) fn without_outcome(&self) -> Self {
        Self { outcome: None, ..self.clone() }
    }

    /// The annotations or keys at fault.
    pub(crate) fn names(&self) -> &[Box<str>] {
        match &self.about {
            About::Setting(name) => std::slice::from_ref(name),
            About::Named(names) => names,
        }
    }

    /// True if this annotation or key is at fault, in any spelling of a setting's key.
    pub(crate) fn is_about(&self, name: &str) -> bool {
        let key = setting_key(name);
        self.names().iter().any(|own| **own == *name || key.is_some() && setting_key(own) == key)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = match &self.about {
            About::Setting(name) => format!("{name}: "),
            About::Named(_) => String::new(),
        };
        let outcome = self.outcome.map_or("", |outcome| match outcome {
            Outcome::Ignored => " (it is ignored)",
            Outcome::KeyIgnored => " (the key is ignored)",
            Outcome::ListedAsSafe => " (it is listed as safe to ignore)",
            Outcome::LastGoodStays => " (its last good value stays)",
            Outcome::DefaultsApply => " (the defaults apply)",
            Outcome::RemovedSettingsStay => " (until it is mended, removed settings stay in force)",
            Outcome::RemovedRolloutStays => {
                " (until it is mended, a removed rollout stays in force)"
            }
            Outcome::PathsClosed => " (all that it could match is closed)",
            Outcome::RouteClosed => " (the route answers 503)",
        });
        f.write_str(&one_line(format!("{place}{}{outcome}", self.cause)))
    }
}

/// Makes a message fit for an Event or a log line, whatever of a user's text it quotes.
pub(crate) fn one_line(mut message: String) -> String {
    if message.len() > LONGEST_MESSAGE {
        // The middle is cut, since the advice comes after the quoted text.
        let cut = message.floor_char_boundary(LONGEST_MESSAGE / 2)
            ..message.ceil_char_boundary(message.len() - LONGEST_MESSAGE / 2);
        message.replace_range(cut, "…");
    }
    message.replace(char::is_control, " ")
}

/// Why a setting cannot be served.
#[derive(Clone, Debug)]
pub(crate) enum Cause {
    /// A Secret or a ConfigMap that it needs is still being read. That is nobody's fault, so it is not reported.
    Unread,
    Invalid(String),
}

impl Cause {
    /// What to tell the user, if anything.
    pub(crate) fn message(&self) -> Option<&str> {
        match self {
            Self::Unread => None,
            Self::Invalid(message) => Some(message),
        }
    }
}

impl From<String> for Cause {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}
