//! The annotations of ingress-nginx and Traefik 1 that Splitway does not serve.

use super::nginx::boolean;
use super::reader::Reader;

const PREFIXES: [&str; 3] =
    ["nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/", "ingress.kubernetes.io/"];
const SERVED: [&str; 4] = ["canary", "affinity", "session-cookie-", "service-weights"];
/// Serving a route without these would open what they close.
const GUARDS: [&str; 10] = [
    "auth-",
    "whitelist-",
    "allowlist-",
    "denylist-",
    "configuration-snippet",
    "server-snippet",
    "stream-snippet",
    "modsecurity-",
    "enable-modsecurity",
    "enable-owasp-",
];

pub(crate) fn is_guard(annotation: &str, text: &str) -> bool {
    short(annotation)
        .is_some_and(|name| starts_with_any(name, &GUARDS) && !is_switched_off(name, text.trim()))
}

fn short(annotation: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| annotation.strip_prefix(prefix))
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

/// Reports them. False if one may guard the route.
pub(super) fn may_open(reader: &mut Reader) -> bool {
    let written = reader
        .ingress
        .annotations
        .iter()
        .filter_map(|(name, text)| Some((short(name)?, text.trim())));
    let unserved = written
        .filter(|(name, text)| !starts_with_any(name, &SERVED) && !is_switched_off(name, text));
    let (guards, ignored): (Vec<_>, Vec<_>) =
        unserved.map(|(name, _)| name).partition(|name| starts_with_any(name, &GUARDS));
    if !ignored.is_empty() {
        let names = ignored.join(", ");
        reader.fault(
            "IgnoredAnnotation",
            format!("these annotations of another controller have no effect: {names}"),
        );
    }
    if !guards.is_empty() {
        let names = guards.join(", ");
        reader.fault(
            "RouteClosed",
            format!("it answers 503, since these guards are not supported: {names}"),
        );
    }
    guards.is_empty()
}

/// cert-manager puts an allow list of every address on its solvers.
fn is_switched_off(name: &str, text: &str) -> bool {
    let is_allow_list = name.ends_with("-source-range") && !name.starts_with("deny");
    text.is_empty()
        || is_allow_list && text.split(',').any(|range| range.trim() == "0.0.0.0/0")
        || name.starts_with("enable-") && boolean(text) == Ok(false)
}
