//! Finds the rule for a host and a path.

use std::borrow::Cow;
use std::net::Ipv6Addr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Found, Rule};
use crate::model::{Host, Match, PathType};

/// Requests only look keys up and never add one, so a fast hash is safe.
#[derive(Debug, Default)]
pub(super) struct Index {
    exact: FxHashMap<Arc<str>, Paths>,
    wildcard: FxHashMap<Arc<str>, Paths>,
    any: Paths,
}

/// The matches of one host.
#[derive(Debug, Default)]
struct Paths {
    /// Sorted by `Entry::key`.
    entries: Vec<Entry>,
    /// Bounds the work that a path of many segments can cause.
    longest: usize,
}

#[derive(Debug)]
struct Entry {
    matched: Match,
    rule: Arc<Rule>,
}

impl Index {
    /// Of two rules with the same match, the earlier one wins.
    pub(super) fn new<'a>(rules: impl Iterator<Item = &'a Arc<Rule>>) -> Self {
        let mut index = Self::default();
        for rule in rules {
            for matched in &rule.matches {
                let paths = match &matched.host {
                    Host::Exact(name) => index.exact.entry(name.clone()).or_default(),
                    Host::Wildcard(parent) => index.wildcard.entry(parent.clone()).or_default(),
                    Host::Any => &mut index.any,
                };
                paths.longest = paths.longest.max(matched.path.text().len());
                paths.entries.push(Entry { matched: matched.clone(), rule: rule.clone() });
            }
        }
        for paths in
            index.exact.values_mut().chain(index.wildcard.values_mut()).chain([&mut index.any])
        {
            paths.entries.sort_by(|a, b| a.key().cmp(&b.key()));
            paths.entries.dedup_by(|a, b| a.key() == b.key());
            paths.entries.shrink_to_fit();
        }
        index
    }

    pub(super) fn find(&self, authority: &str, path: &str) -> Option<Found<'_>> {
        let host = host_of(authority);
        let by_wildcard = || {
            let (_, parent) = host.split_once('.').filter(|(label, _)| !label.is_empty())?;
            self.wildcard.get(parent)?.find(path)
        };
        let by_name = self.exact.get(&*host).and_then(|paths| paths.find(path));
        let entry = by_name.or_else(by_wildcard).or_else(|| self.any.find(path))?;
        Some(Found { rule: &entry.rule, matched: &entry.matched, respelled: None })
    }
}

impl Paths {
    fn find(&self, path: &str) -> Option<&Entry> {
        let get = |kind, text| {
            let at = self.entries.binary_search_by(|entry| entry.key().cmp(&(kind, text)));
            Some(&self.entries[at.ok()?])
        };
        let segment_ends = (0..=path.len().min(self.longest))
            .rev()
            .filter(|&end| path.as_bytes().get(end).is_none_or(|&next| next == b'/'));
        let mut prefixes = segment_ends.map(|end| &path[..end]);
        get(PathType::Exact, path)
            .or_else(|| prefixes.find_map(|prefix| get(PathType::Prefix, prefix)))
    }
}

impl Entry {
    fn key(&self) -> (PathType, &str) {
        (self.matched.path.kind, self.matched.path.text())
    }
}

/// The host of `host:port`, in the form that routes are kept in.
fn host_of(authority: &str) -> Cow<'_, str> {
    let host = match authority.bytes().rposition(|b| !b.is_ascii_digit()) {
        Some(colon) if authority.as_bytes()[colon] == b':' => &authority[..colon],
        _ => authority,
    };
    let host = host.strip_suffix('.').unwrap_or(host);
    let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    if let Some(address) = in_brackets.and_then(|address| address.parse::<Ipv6Addr>().ok()) {
        Cow::Owned(format!("[{address}]"))
    } else if host.bytes().any(|b| b.is_ascii_uppercase()) {
        Cow::Owned(host.to_ascii_lowercase())
    } else {
        Cow::Borrowed(host)
    }
}
