//! What the cluster must know of an Ingress's settings before it is translated: its hosts, the kind
//! of its paths and its Secrets. What is broken is skipped here, and reported by the translation.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::settings;
use super::written::{Written, yaml};
use super::{foreign, guards, nginx};
use crate::k8s::objects::Ingress;
use crate::model::{Host, OneOrMany, PathType};

/// These are read before there is a memory, so they have no last good value.
pub(super) const KEYS: [&str; 3] = ["path_type", "aliases", "www_redirect"];
const MOST_ALIASES: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Shape {
    pub(crate) regex: Option<RegexPaths>,
    pub(crate) aliases: Vec<Host>,
    pub(crate) www_redirect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RegexPaths {
    pub(crate) ignores_case: bool,
    pub(crate) also_exact: bool,
}

pub(crate) fn shape(annotations: &BTreeMap<String, String>) -> Shape {
    let ours = |key: &str| {
        let mut all = annotations.iter();
        let (_, text) = all.find(|(name, _)| settings::key_of(name).is_some_and(|it| it == key))?;
        Some(Written::Yaml(text))
    };
    let theirs = |name: &str| {
        let mut all = annotations.iter();
        let (_, text) = all.find(|(own, _)| own.strip_prefix(nginx::PREFIX) == Some(name))?;
        Some(text.trim()).filter(|text| !text.is_empty())
    };
    let is_on = |name| theirs(name).is_some_and(|text| nginx::boolean(text) == Ok(true));
    let regex = match ours("path_type").and_then(|it| is_regex(it).ok()) {
        Some(is_regex) => is_regex.then_some(RegexPaths { ignores_case: false, also_exact: false }),
        None => (is_on("use-regex") || theirs("rewrite-target").is_some())
            .then_some(RegexPaths { ignores_case: true, also_exact: true }),
    };
    let aliases = ours("aliases").and_then(|it| aliases(it).ok());
    let www_redirect = ours("www_redirect").and_then(|it| it.parse().ok());
    Shape {
        regex,
        aliases: aliases.or_else(|| alias_list(theirs("server-alias")?).ok()).unwrap_or_default(),
        www_redirect: www_redirect.unwrap_or_else(|| is_on("from-to-www-redirect")),
    }
}

pub(super) fn check(key: &str, written: Written) -> Result<(), String> {
    match key {
        "path_type" => is_regex(written).map(drop),
        "aliases" => aliases(written).map(drop),
        _ => written.parse::<bool>().map(drop),
    }
}

fn is_regex(written: Written) -> Result<bool, String> {
    match written.parse() {
        Ok(PathType::Regex) => Ok(true),
        Ok(PathType::Prefix) => Ok(false),
        _ => Err("write `regex` or `prefix`: each path's `pathType` says the rest".to_owned()),
    }
}

fn aliases(written: Written) -> Result<Vec<Host>, String> {
    match written.list()? {
        OneOrMany(hosts) if hosts.len() > MOST_ALIASES => {
            Err(format!("these are too many: the most is {MOST_ALIASES}"))
        }
        OneOrMany(hosts) if hosts.contains(&Host::Any) => {
            Err("`*` is no alias: add a rule without a host".to_owned())
        }
        OneOrMany(hosts) => Ok(hosts),
    }
}

/// Hosts between commas or spaces.
pub(super) fn alias_list(text: &str) -> Result<Vec<Host>, String> {
    aliases(Written::Value(&text.replace(' ', ",").into()))
}

/// Whether an annotation keeps some clients out, or may be meant to.
pub(crate) fn is_guard(annotation: &str, text: &str) -> bool {
    match settings::key_of(annotation) {
        Some(key) if settings::KEYS.contains(&&*key) => guards::keeps_clients_out(&key),
        Some(key) => guards::may_be_meant(&key),
        None => nginx::may_guard(annotation, text) || foreign::may_guard(annotation, text),
    }
}

/// The names of the Secrets of its own namespace that its settings may read.
pub(crate) fn secrets_of(ingress: &Ingress) -> Vec<Box<str>> {
    if nginx::is_canary(ingress) {
        return Vec::new();
    }
    let theirs = ["auth-secret", "auth-tls-secret", "proxy-ssl-secret"]
        .into_iter()
        .filter_map(|name| nginx::text(ingress, name).map(str::to_owned));
    bare_names(written_secrets(&ingress.annotations).chain(theirs))
}

/// The same for a route of the Gateway API.
pub(crate) fn secrets_named(annotations: &[(Box<str>, Box<str>)]) -> Vec<Box<str>> {
    bare_names(written_secrets(annotations))
}

fn written_secrets(annotations: &[(Box<str>, Box<str>)]) -> impl Iterator<Item = String> {
    #[derive(Deserialize)]
    struct Naming {
        #[serde(alias = "users", alias = "ca")]
        secret: String,
    }
    annotations
        .iter()
        .filter_map(|(name, text)| Some((settings::key_of(name)?, text)))
        .filter(|(key, _)| matches!(&**key, "basic_auth" | "client_certificate" | "tls"))
        .filter_map(|(_, text)| Some(yaml::<Naming>(text).ok()?.secret))
}

fn bare_names(written: impl Iterator<Item = String>) -> Vec<Box<str>> {
    let name = |written: String| written.trim().rsplit('/').next().map(str::to_ascii_lowercase);
    let mut names: Vec<_> = written.filter_map(name).map(Box::from).collect();
    names.sort();
    names.dedup();
    names
}
