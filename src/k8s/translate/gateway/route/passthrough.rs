//! The annotations of a TLSRoute. No request is seen there, so most settings cannot apply.

use crate::config::{RouteSettings, Setting};
use crate::k8s::objects::{
    Annotations, Fault, Outcome, PREFIX, Reason, annotation_of, setting_key,
};
use crate::k8s::translate::annotations::reader::Reader;
use crate::model::KeySource;

const SERVED: [Setting; 7] = [
    Setting::Split,
    Setting::Sticky,
    Setting::Salt,
    Setting::Failover,
    Setting::Timeouts,
    Setting::Allow,
    Setting::Deny,
];

fn unserved(annotation: &str) -> Option<Setting> {
    Setting::named(&setting_key(annotation)?).filter(|setting| !SERVED.contains(setting))
}

/// The annotations that are read as on any route, which include those that are no setting.
pub(super) fn served(all: &Annotations) -> Annotations {
    Annotations::under(&[PREFIX], all.iter().filter(|(name, _)| unserved(name).is_none()))
}

/// Reports the others. One that is a guard closes the route.
pub(super) fn report_unserved(reader: &mut Reader, all: &Annotations) {
    const WHY: &str = "a TLSRoute's connections are passed on unread, so it cannot apply";
    for (name, _) in all.iter() {
        match unserved(name) {
            Some(setting) if setting.is_guard() => _ = reader.close(name, WHY),
            Some(_) => {
                reader.report(Fault::of(name, Reason::InvalidSetting, WHY).with(Outcome::Ignored))
            }
            None => {}
        }
    }
}

/// Leaves `sticky` only the client's address: no header can be read, and no cookie issued.
pub(super) fn limit_sticky(reader: &mut Reader, settings: &mut RouteSettings) {
    let sources = &mut settings.sticky.get_or_insert_default().0;
    if let Some(other) = sources.iter().find(|source| **source != KeySource::Ip) {
        let why =
            format!("`{other}` has no effect on a TLSRoute, which knows a client only by `ip`");
        reader.report(Fault::of(&annotation_of(Setting::Sticky), Reason::IgnoredAnnotation, why));
    }
    sources.retain(|source| *source == KeySource::Ip);
}
