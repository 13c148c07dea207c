//! The guarded paths of one host, as a backend that ignores case reads them.

use std::borrow::Cow;

use super::index::Entry;
use crate::model::{PathType, spelling};

/// It holds indexes into the host's entries.
#[derive(Clone, Debug, Default)]
pub(super) struct GuardedPaths {
    /// Exact paths and prefixes, by their text without case, sorted.
    literals: Vec<(Box<str>, usize)>,
    longest: usize,
    /// Some literal is not in lower case, so a path that is may be another spelling of it.
    has_capitals: bool,
    /// Those that mind case.
    expressions: Vec<usize>,
}

impl GuardedPaths {
    /// `None` if no guard depends on the case of a path.
    pub(super) fn new(entries: &[Entry]) -> Option<Box<Self>> {
        let mut all = Self::default();
        for (index, Entry { matched, rule, .. }) in entries.iter().enumerate() {
            let path = &matched.path;
            if matches!(path.text(), "" | "/") || !rule.plan.load().is_guarded() {
                continue;
            }
            if path.kind == PathType::Regex {
                all.expressions.extend(path.minds_case().then_some(index));
            } else {
                let text = spelling::without_case(path.text());
                all.has_capitals |= text != path.text();
                all.longest = all.longest.max(text.len());
                all.literals.push((text.into(), index));
            }
        }
        all.literals.sort_unstable();
        (!all.literals.is_empty() || !all.expressions.is_empty()).then(|| Box::new(all))
    }

    /// Gives `each` the guarded entries that would take `path` from the one `found`, if case did
    /// not count.
    pub(super) fn rivals<'a>(
        &self,
        entries: &'a [Entry],
        path: &str,
        found: Option<&Entry>,
        mut each: impl FnMut(&'a Entry),
    ) {
        let wins = |entry: &Entry| found.is_none_or(|found| beats(entry, found));
        let lower = spelling::without_case(path);
        if self.has_capitals || matches!(lower, Cow::Owned(_)) {
            let segment_ends = lower.match_indices('/').map(|(at, _)| at).chain([lower.len()]);
            for end in segment_ends.take_while(|&end| end <= self.longest) {
                let start = &lower[..end];
                let first = self.literals.partition_point(|(text, _)| **text < *start);
                let equal = self.literals[first..].iter().take_while(|(text, _)| **text == *start);
                let fits =
                    |it: &Entry| it.matched.path.kind != PathType::Exact || end == lower.len();
                equal
                    .map(|&(_, index)| &entries[index])
                    .filter(|it| fits(it) && wins(it))
                    .for_each(&mut each);
            }
        }
        for entry in self.expressions.iter().map(|&index| &entries[index]).filter(|it| wins(it)) {
            let takes = |path: &str| entry.matched.path.matches_ignoring_case(path);
            if takes(path) || lower != path && takes(&lower) {
                each(entry);
            }
        }
    }
}

/// The precedence between two entries that both match. Of two literals that differ only in case,
/// the one that was found stays: whoever declared both tells them apart.
fn beats(entry: &Entry, found: &Entry) -> bool {
    let (path, found) = (&entry.matched.path, &found.matched.path);
    match (path.kind, found.kind) {
        (_, PathType::Exact) => false,
        (PathType::Exact, _) => true,
        _ => path.outranks(found),
    }
}
