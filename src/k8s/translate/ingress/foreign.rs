//! The annotations of Traefik 1 and of ingress-nginx's older prefix, which Splitway does not serve.

use crate::k8s::objects::{Fault, Reason};
use crate::k8s::translate::annotations::reader::Reader;
use crate::k8s::translate::nginx::{is_switched_off, starts_like_a_guard};

const PREFIXES: [&str; 2] = ["traefik.ingress.kubernetes.io/", "ingress.kubernetes.io/"];
const SERVED: &str = "service-weights";

pub(super) fn may_guard(annotation: &str, text: &str) -> bool {
    short(annotation)
        .is_some_and(|name| starts_like_a_guard(name) && !is_switched_off(name, text.trim()))
}

fn short(annotation: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| annotation.strip_prefix(prefix))
}

/// Reports these annotations, and closes the route if one may be a guard.
pub(super) fn report(reader: &mut Reader) {
    let mut ignored = Vec::new();
    for (annotation, text) in reader.annotations.iter() {
        match short(annotation).filter(|name| !is_switched_off(name, text.trim())) {
            None | Some(SERVED) => {}
            // ingress-nginx can be set to read the older prefix, but never reads Traefik's.
            Some(name)
                if starts_like_a_guard(name)
                    && !(reader.nginx.is_some() && annotation.starts_with(PREFIXES[0])) =>
            {
                reader.close(annotation, "this guard of another controller is not supported");
            }
            Some(name) => ignored.push((name, annotation)),
        }
    }
    if !ignored.is_empty() {
        let (names, annotations): (Vec<_>, Vec<_>) = ignored.into_iter().unzip();
        let why =
            format!("these annotations of another controller have no effect: {}", names.join(", "));
        reader.report(Fault::new(Reason::IgnoredAnnotation, why).about(annotations));
    }
}
