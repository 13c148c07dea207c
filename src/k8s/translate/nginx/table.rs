//! Every annotation of ingress-nginx, and what becomes of it. The translator, `splitway check` and
//! `docs/ingress-nginx-annotations.md` all follow this table.

#[cfg(test)]
mod page;
mod rows;

use serde_json::Value;

pub(crate) use self::rows::ROWS;
use super::PREFIX;
use super::values::boolean;
use crate::config::Setting;

/// From an annotation's text to what `splitway.io/KEY` would hold in its place.
pub(super) type Parse = fn(&str) -> Result<Value, String>;

pub(crate) struct Row {
    /// The annotation's name, without the prefix.
    pub(crate) name: &'static str,
    /// The setting that it compiles to.
    pub(crate) setting: Option<Setting>,
    pub(crate) support: Support,
    pub(crate) note: &'static str,
    /// The key within the setting. Empty if the annotation gives the whole setting, or `compile` decides.
    pub(super) part: &'static str,
    /// `None` for a canary's annotations, and for those that are not served.
    pub(super) parse: Option<Parse>,
    /// The value that asks for nothing but what Splitway does anyway.
    harmless: &'static str,
    /// If it is served all the same on an Ingress of ingress-nginx's class, the note for that.
    pub(crate) for_class: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Support {
    Same,
    Differs,
    /// It tunes something that Splitway does not have.
    Meaningless,
    /// It would change behaviour. The route is served without it, with a Warning.
    Unsupported,
    /// It closes the route.
    UnsupportedGuard,
}

/// Finds a row by the annotation's full name.
pub(crate) fn lookup(annotation: &str) -> Option<&'static Row> {
    named(annotation.strip_prefix(PREFIX)?)
}

pub(super) fn named(name: &str) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.name == name)
}

impl Row {
    /// Whether nothing is lost though the annotation is not served.
    pub(crate) fn is_harmless(&self, text: &str) -> bool {
        let text = text.trim();
        text.is_empty()
            || text.eq_ignore_ascii_case(self.harmless)
            || boolean(self.harmless).is_ok_and(|harmless| boolean(text) == Ok(harmless))
    }

    /// Whether serving the route without this annotation could expose something.
    pub(super) fn guards(&self) -> bool {
        self.support == Support::UnsupportedGuard
            || self.setting.is_some_and(Setting::is_guard)
            || matches!(self.name, "proxy-ssl-secret" | "proxy-ssl-verify")
    }
}
