//! An Ingress's paths, with `path_type`, `aliases` and `www_redirect` applied.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::networking::v1 as networking;

use super::expressions::{self, Expressions};
use crate::k8s::objects::{
    Annotations, DerivedPaths, Fault, Ingress, JoinKey, Outcome, Path, Reason, ServiceBackend,
};
use crate::k8s::translate::ingress::is_guard;
use crate::k8s::translate::ingress::path_options::{PathOptions, RegexPaths};
use crate::model::{Host, Match, PathMatch, PathType, Port};

/// Every replica translates every Ingress, so one tenant's must not be able to hold them all up.
pub(super) const MOST_PATHS: usize = 1000;

pub(super) struct Paths {
    pub(super) paths: Vec<Path>,
    pub(super) faults: Vec<Fault>,
    pub(super) derived: DerivedPaths,
    /// Some paths were left out, for being past [`MOST_PATHS`].
    pub(super) are_too_many: bool,
    pub(super) options: PathOptions,
    is_canary: bool,
    is_guarded: bool,
    /// If paths match as in ingress-nginx, the hosts on which each is a regular expression.
    regex_hosts: Option<Vec<Host>>,
    expressions: Expressions,
}

impl Paths {
    pub(super) fn new(annotations: &Annotations, is_canary: bool) -> Self {
        // A canary follows the options of its main Ingress, and has none of its own.
        let options = if is_canary { PathOptions::default() } else { PathOptions::of(annotations) };
        let (paths, faults, derived, are_too_many) = Default::default();
        let is_guarded = !is_canary && annotations.iter().any(|(name, text)| is_guard(name, text));
        let expressions = Expressions::new(options.regex != Some(RegexPaths::Splitway));
        Self {
            paths,
            faults,
            derived,
            are_too_many,
            options,
            is_canary,
            is_guarded,
            regex_hosts: None,
            expressions,
        }
    }

    /// Has the paths match as in ingress-nginx. On the hosts `of_others` they are all expressions.
    pub(super) fn follow_nginx(&mut self, of_others: &[Host], rules: &[networking::IngressRule]) {
        if self.options.is_stated {
            return;
        }
        let asks = |rule: &&networking::IngressRule| {
            let mut paths = rule.http.iter().flat_map(|http| &http.paths);
            paths.any(|path| self.asks_for_regex(text_of(path)))
        };
        let own = rules.iter().filter(asks).filter_map(|rule| Ingress::host_of(rule).ok());
        self.derived.regex_hosts = BTreeSet::from_iter(own).into_iter().collect();
        self.regex_hosts = Some([of_others, &self.derived.regex_hosts].concat());
    }

    fn asks_for_regex(&self, path: &str) -> bool {
        self.options.regex.is_some() && self.options.plain_target.as_deref() != Some(path)
    }

    pub(super) fn add(&mut self, host: &Host, written: &networking::HTTPIngressPath) {
        if self.is_full() {
            return;
        }
        let is_exact = written.path_type == "Exact";
        let text = text_of(written);
        let kind = if is_exact { PathType::Exact } else { PathType::Prefix };
        let literal = text.parse().map(|path| PathMatch::new(kind, path));
        let join_key =
            || Some(JoinKey::Written { host: host.clone(), is_exact, text: text.into() });
        let is_challenge = (written.backend.service.as_ref())
            .is_some_and(|service| service.name.starts_with("cm-acme-http-solver"));
        let is_regex = match &self.regex_hosts {
            Some(hosts) => hosts.contains(host),
            None => self.options.regex.is_some_and(|it| it == RegexPaths::Nginx || !is_exact),
        };
        let follows_nginx = self.regex_hosts.is_some() && !is_challenge;
        let is_loose = written.path_type == "ImplementationSpecific" && text != "/";

        if self.is_canary {
            // The main Ingress decides whether a canary's path is an expression.
            let path = literal
                .or_else(|_| self.expressions.compile(text))
                .or_else(|_| expressions::stand_in(text));
            self.push(host, path, &written.backend, join_key());
        } else if is_regex && !is_challenge {
            self.add_expression(host, text, &written.backend, join_key());
            // ingress-nginx makes two locations of a plain prefix, and the longer may win a request.
            let is_plain_prefix = written.path_type == "Prefix" && !self.asks_for_regex(text);
            if follows_nginx && is_plain_prefix && !text.ends_with('/') {
                self.add_expression(host, &format!("{text}/"), &written.backend, join_key());
            }
        } else {
            // A guard covers all that its path could be meant to: an ImplementationSpecific `/admin`
            // covers `/admin.php`, and what looks like an expression is one too.
            let may_be_regex = self.is_guarded
                && !is_challenge
                && (literal.is_err()
                    || is_loose && !follows_nginx
                    || !is_exact && expressions::looks_like_one(text));
            let is_directory = !is_exact && text != "/" && text.ends_with('/');
            if follows_nginx && (is_loose || is_directory) && !may_be_regex {
                let path = text.parse().map(PathMatch::by_characters);
                self.push(host, path, &written.backend, join_key());
            } else if literal.is_ok() || !may_be_regex {
                self.push(host, literal, &written.backend, None);
            }
            if may_be_regex {
                self.add_expression(host, text, &written.backend, join_key());
            }
        }
    }

    pub(super) fn add_default(&mut self, host: &Host, backend: &networking::IngressBackend) {
        self.push(host, Ok(PathMatch::fallback()), backend, None);
    }

    /// Claims `/` on each host for `app-root`, which redirects it whichever paths the Ingress has.
    pub(super) fn add_roots(&mut self) {
        let (mut firsts, mut served) = (BTreeMap::new(), BTreeSet::new());
        for path in self.paths.iter().filter(|_| self.options.has_app_root) {
            firsts.entry(path.matched.host.clone()).or_insert_with(|| path.backend.clone());
            served.extend(path.matched.path.matches("/").then(|| path.matched.host.clone()));
        }
        for (host, backend) in firsts.into_iter().filter(|(host, _)| !served.contains(host)) {
            let matched = Match::new(host, PathMatch::new(PathType::Exact, Default::default()));
            self.derived.roots.push(matched.clone());
            self.paths.push(Path { matched, backend });
        }
    }

    /// Gives the paths of `host` to `alias` too.
    pub(super) fn copy(&mut self, host: &Host, alias: &Host) {
        for index in 0..self.paths.len() {
            if self.paths[index].matched.host != *host {
                continue;
            } else if self.is_full() {
                return;
            }
            let mut copy = self.paths[index].clone();
            let join_key = self.derived.join_key(index).cloned();
            let join_key = join_key.unwrap_or_else(|| JoinKey::Same(copy.matched.clone()));
            let is_closed = self.derived.closed.contains(&copy.matched);
            copy.matched.host = alias.clone();
            self.derived.closed.extend(is_closed.then(|| copy.matched.clone()));
            self.derived.join_keys.push((self.paths.len(), join_key));
            self.paths.push(copy);
        }
    }

    fn add_expression(
        &mut self,
        host: &Host,
        text: &str,
        backend: &networking::IngressBackend,
        join_key: Option<JoinKey>,
    ) {
        let order = |path: PathMatch| match self.regex_hosts {
            Some(_) => path.ordered_as_in_nginx(),
            None => path,
        };
        let path = match self.expressions.compile(text).map(order) {
            Err(fault) if self.is_guarded => expressions::stand_in(text).inspect(|path| {
                self.faults.push(Fault::new(Reason::InvalidPath, fault).with(Outcome::PathsClosed));
                self.derived.closed.insert(Match::new(host.clone(), path.clone()));
            }),
            compiled => compiled,
        };
        self.push(host, path, backend, join_key);
    }

    fn push(
        &mut self,
        host: &Host,
        path: Result<PathMatch, String>,
        backend: &networking::IngressBackend,
        join_key: Option<JoinKey>,
    ) {
        match path.and_then(|path| leading_to(Match::new(host.clone(), path), backend)) {
            Ok(_) if self.is_full() => {}
            Ok(path) => {
                self.derived.join_keys.extend(join_key.map(|key| (self.paths.len(), key)));
                self.paths.push(path);
            }
            Err(why) => self.faults.push(Fault::new(Reason::InvalidPath, why)),
        }
    }

    /// Call this only with a path to add, since it records that one was left out.
    fn is_full(&mut self) -> bool {
        self.are_too_many = self.paths.len().max(self.derived.closed.len()) >= MOST_PATHS;
        self.are_too_many
    }
}

fn text_of(path: &networking::HTTPIngressPath) -> &str {
    path.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("/")
}

fn leading_to(matched: Match, backend: &networking::IngressBackend) -> Result<Path, String> {
    let why = || format!("{matched} leads to a resource: only a Service can be a backend");
    let service = backend.service.as_ref().ok_or_else(why)?;
    let port = service.port.as_ref().and_then(|port| match (&port.name, port.number) {
        (_, Some(number @ 1..)) => u16::try_from(number).ok().map(Port::Number),
        (name, _) => name.as_deref().map(|name| Port::Name(name.into())),
    });
    let port = port.ok_or_else(|| format!("{matched} names no port"))?;
    Ok(Path { matched, backend: ServiceBackend { service: service.name.as_str().into(), port } })
}
