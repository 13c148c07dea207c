//! `rewrite-target`, whose captures nginx takes from the decoded path.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::variables::normalize;
use crate::model::{PathEdit, PathMatch};

/// What nginx escapes again in a path that it has rewritten.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The target's path gets its captures decoded and with single slashes, and its query gets them escaped.
#[cold]
pub(in crate::proxy) fn rewrite(edit: &PathEdit, path: &str, matched: &PathMatch) -> String {
    let decoded = percent_encode(&normalize(path), ESCAPED).to_string();
    // Decoding must not lead out of the route, or make a `;` that no guard has seen.
    let semicolons = |path: &str| path.matches(';').count();
    if !matched.matches(&decoded) || semicolons(&decoded) != semicolons(path) {
        return edit.apply(path, matched);
    }
    let (target, escaped) =
        (edit.apply(&decoded, matched), edit.apply(&path.replace('+', "%2B"), matched));
    match target.split_once('?').zip(escaped.split_once('?')) {
        Some(((path, _), (_, query))) => format!("{path}?{query}"),
        None => target,
    }
}
