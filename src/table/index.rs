//! Finds the rule for a host and a path.

use std::borrow::Cow;
use std::net::Ipv6Addr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::guarded::GuardedPaths;
use super::{Route, Rule};
use crate::model::{Host, Match, PathType, split_port};

/// Requests only look keys up and never add one, so a fast hash is safe.
#[derive(Debug, Default)]
pub(super) struct Index {
    exact: FxHashMap<Arc<str>, Paths>,
    wildcard: FxHashMap<Arc<str>, Paths>,
    any: Paths,
}

/// The matches of one host.
#[derive(Clone, Debug, Default)]
pub(super) struct Paths {
    /// Sorted by `Entry::key`.
    entries: Vec<Entry>,
    /// Bounds the work that a path of many segments can cause.
    longest: u32,
    has_regex: bool,
    guarded: Option<Box<GuardedPaths>>,
    /// The tenant that the host belongs to.
    owner: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) matched: Match,
    pub(super) rule: Arc<Rule>,
    pub(super) tenant: Option<Arc<str>>,
}

/// The guarded rules that would have taken a path if case did not count. Nearly always empty.
pub(super) type Rivals<'a> = Vec<&'a Rule>;

impl Index {
    /// Of two rules with the same match, the earlier one wins.
    pub(super) fn new(routes: &[Arc<Route>]) -> Self {
        let mut index = Self::default();
        index.exact.reserve(routes.len());
        for (tenant, rule) in
            routes.iter().flat_map(|route| route.rules.iter().map(|rule| (&route.tenant, rule)))
        {
            for matched in rule.matches.iter().filter(|matched| matched.narrowing.is_none()) {
                let paths = match &matched.host {
                    Host::Exact(name) => index.exact.entry(name.clone()).or_default(),
                    Host::Wildcard(parent) => index.wildcard.entry(parent.clone()).or_default(),
                    Host::Any => &mut index.any,
                };
                paths.owner = paths.owner.take().or_else(|| tenant.clone());
                paths.push(Entry {
                    matched: matched.clone(),
                    rule: rule.clone(),
                    tenant: tenant.clone(),
                });
            }
        }
        routes.iter().for_each(|route| index.extend_aliases(route));
        let all =
            index.exact.values_mut().chain(index.wildcard.values_mut()).chain([&mut index.any]);
        all.for_each(Paths::finish);
        index.exact.shrink_to_fit();
        index
    }

    /// An alias that the route has won gets the paths of the host itself, in place of the route's copies.
    fn extend_aliases(&mut self, route: &Route) {
        let Some(aliases) = &route.aliases else { return };
        let is_own = |entry: &Entry| route.rules.iter().any(|rule| Arc::ptr_eq(rule, &entry.rule));
        let Some(all) = self.paths_mut(&aliases.of).filter(|it| it.owner == route.tenant) else {
            return;
        };
        let all = all.clone();
        for name in &aliases.names {
            if let Some(paths) = self.paths_mut(name).filter(|it| it.entries.iter().all(is_own)) {
                paths.clone_from(&all);
            }
        }
    }

    fn paths_mut(&mut self, host: &Host) -> Option<&mut Paths> {
        match host {
            Host::Exact(name) => self.exact.get_mut(name),
            Host::Wildcard(parent) => self.wildcard.get_mut(parent),
            Host::Any => None,
        }
    }

    pub(super) fn find<'a>(
        &'a self,
        authority: &str,
        path: &str,
        rivals: &mut Rivals<'a>,
    ) -> Option<&'a Entry> {
        let host = host_of(authority);
        let exact = self.exact.get(&*host);
        exact
            .and_then(|paths| paths.find(path, |_| true, rivals))
            .or_else(|| self.find_wider(&host, exact, path, rivals))
    }

    /// For a host that a route names, its tenant; the file is none.
    pub(super) fn owner(&self, host: &str) -> Option<Option<&str>> {
        self.exact.get(host).map(|paths| paths.owner.as_deref())
    }

    /// The host or the wildcard by which routes name this host, if any does.
    pub(super) fn server(&self, host: &str) -> Option<&Host> {
        let wildcard = || self.wildcard.get(host.split_once('.')?.1);
        Some(&self.exact.get(host).or_else(wildcard)?.entries.first()?.matched.host)
    }

    /// What a host's own paths leave goes to its wildcard, to routes of any host, and then to default
    /// backends. On a host that a route names, only its owner's and the file's routes count.
    fn find_wider<'a>(
        &'a self,
        host: &str,
        exact: Option<&'a Paths>,
        path: &str,
        rivals: &mut Rivals<'a>,
    ) -> Option<&'a Entry> {
        let parent = host.split_once('.').filter(|(label, _)| !label.is_empty());
        let wildcard = parent.and_then(|(_, parent)| self.wildcard.get(parent));
        let named = exact.or(wildcard);
        let allowed = |entry: &&Entry| {
            let is_wider = match entry.matched.host {
                Host::Exact(_) => false,
                Host::Wildcard(_) => exact.is_some(),
                Host::Any => named.is_some(),
            };
            // In nginx a request stays within the one `server` that its host picks.
            let is_of_other_server = is_wider
                && entry.is_of_nginx()
                && named.is_some_and(|paths| paths.entries.iter().any(Entry::is_of_nginx));
            !is_of_other_server
                && (entry.tenant.is_none() || named.is_none_or(|it| it.owner == entry.tenant))
        };
        let by_path = [wildcard, Some(&self.any)]
            .into_iter()
            .flatten()
            .filter_map(|paths| paths.find(path, allowed, rivals));
        let fallbacks =
            [exact, wildcard, Some(&self.any)].into_iter().flatten().filter_map(Paths::fallback);
        by_path.chain(fallbacks).find(allowed)
    }
}

impl Paths {
    pub(super) fn push(&mut self, entry: Entry) {
        let path = &entry.matched.path;
        self.longest = self.longest.max(path.text().len().try_into().unwrap_or(u32::MAX));
        self.has_regex |= path.kind == PathType::Regex;
        // Most hosts have one path, and a first push would make room for four.
        self.entries.reserve_exact(usize::from(self.entries.is_empty()));
        self.entries.push(entry);
    }

    /// The sort is stable, so that of two equal matches the earlier wins.
    pub(super) fn finish(&mut self) {
        let precedence = |entry: &Entry| entry.matched.narrowing.as_ref().map(|it| it.precedence());
        self.entries
            .sort_by(|a, b| a.key().cmp(&b.key()).then_with(|| precedence(a).cmp(&precedence(b))));
        self.entries.dedup_by(|a, b| a.key() == b.key() && b.matched.narrowing.is_none());
        self.entries.shrink_to_fit();
        self.guarded = GuardedPaths::new(&self.entries);
    }

    fn fallback(&self) -> Option<&Entry> {
        self.entries.last().filter(|entry| entry.matched.path.kind == PathType::Fallback)
    }

    pub(super) fn find<'a>(
        &'a self,
        path: &str,
        allowed: impl Fn(&&Entry) -> bool,
        rivals: &mut Rivals<'a>,
    ) -> Option<&'a Entry> {
        let found = self.best(path, &allowed);
        if let Some(guarded) = &self.guarded {
            guarded.rivals(&self.entries, path, found, |entry| {
                if allowed(&entry) {
                    rivals.push(&entry.rule);
                }
            });
        }
        found
    }

    fn best(&self, path: &str, allowed: impl Fn(&&Entry) -> bool) -> Option<&Entry> {
        let get = |kind, text| {
            let first = self.entries.partition_point(|entry| entry.key() < (kind, text));
            self.entries[first..]
                .iter()
                .take_while(|entry| entry.key() == (kind, text))
                .find(&allowed)
        };
        let segment_ends = (0..=path.len().min(self.longest as usize))
            .rev()
            .filter(|&end| path.as_bytes().get(end).is_none_or(|&next| next == b'/'));
        let mut prefixes = segment_ends.map(|end| &path[..end]);
        get(PathType::Exact, path).or_else(|| {
            let prefix = prefixes.find_map(|prefix| get(PathType::Prefix, prefix));
            if self.has_regex { self.find_regex(path, prefix, &allowed) } else { prefix }
        })
    }

    /// The longest expression that matches, unless the `prefix` that does is as long.
    fn find_regex<'a>(
        &'a self,
        path: &str,
        prefix: Option<&'a Entry>,
        allowed: impl Fn(&&Entry) -> bool,
    ) -> Option<&'a Entry> {
        let mut entries = self.entries.iter().filter(&allowed);
        let best = entries.clone().fold(prefix, |best, entry| {
            let is_longer = best.is_none_or(|best| entry.matched.path.outranks(&best.matched.path));
            if is_longer && entry.matched.path.matches_by_regex(path) { Some(entry) } else { best }
        });
        // nginx gives `/app` to `/app/`, to be redirected there, unless `/app` has a rule of its own.
        let is_spelled_out = best.is_some_and(|best| best.matched.path.text() == path);
        let lacks_slash = |entry: &&Entry| {
            let own = &entry.matched.path;
            !is_spelled_out && own.is_directory() && own.text().strip_suffix('/') == Some(path)
        };
        entries.find(lacks_slash).or(best)
    }
}

impl Entry {
    fn is_of_nginx(&self) -> bool {
        self.rule.plan.load().policy.nginx.is_some()
    }

    fn key(&self) -> (PathType, &str) {
        (self.matched.path.kind, self.matched.path.text())
    }
}

/// The host of `host:port`, in the form that routes are kept in.
pub(crate) fn host_of(authority: &str) -> Cow<'_, str> {
    let host = &authority[..split_port(authority.as_bytes()).0.len()];
    let host = host.strip_suffix('.').unwrap_or(host);
    let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    if let Some(address) = in_brackets.and_then(|address| address.parse::<Ipv6Addr>().ok()) {
        Cow::Owned(format!("[{address}]"))
    } else if host.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase()) {
        Cow::Owned(host.to_ascii_lowercase())
    } else {
        Cow::Borrowed(host)
    }
}
