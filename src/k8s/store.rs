//! The stored state: each Ingress's last good settings, so that a replica which starts while a
//! setting is broken serves what the others do, and the [`owners`] of hosts.
//!
//! The settings are spread over the ConfigMaps `NAME-state-0` to `NAME-state-15`, labelled
//! `splitway.io/state: NAME`. An Ingress's shard is the 64-bit XXH3 of `namespace/name`, modulo
//! 16. A shard is created when it first has an entry. These are as in format version 1: the key `state.json`
//! holds:
//!
//! ```json
//! {"version": 1, "ingresses": {"NAMESPACE/NAME": {"uid": "UID", "settings": {"SETTING": "TEXT"}}}}
//! ```
//!
//! A workload is among them as `NAMESPACE/deployment/NAME` or `NAMESPACE/statefulset/NAME`,
//! and a route by its kind too, as in `NAMESPACE/httproute/NAME`.
//!
//! A setting is an annotation's name, or `configmap` for the entry in a weights ConfigMap. While
//! one is broken, `SETTING!` holds the XXH3 of the broken text, in hexadecimal. Unknown
//! fields are ignored, and lost at the next write: an addition that must last needs a new version.
//! A shard that is unreadable, or of another version, is never overwritten.

pub(crate) mod experiments;
pub(crate) mod history;
pub(crate) mod nginx_config;
pub(crate) mod owners;
pub(crate) mod rollouts;

use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::k8s::objects::LastGood;
use crate::model::{Key, Kind, ObjectRef};

pub(super) const SHARDS: usize = 16;
pub(super) const LABEL: &str = "splitway.io/state";
pub(super) const DATA_KEY: &str = "state.json";
const VERSION: u64 = 1;
/// A ConfigMap holds 1 MiB. The rest is a margin.
const MOST_BYTES: usize = 1_000_000;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize, Serialize)]
struct Shard<S: Ord> {
    version: u64,
    ingresses: BTreeMap<String, Entry<S>>,
}

/// A type apart from [`LastGood`], so that no change to that alters the stored format.
#[derive(Deserialize, Serialize)]
struct Entry<S: Ord> {
    uid: S,
    settings: BTreeMap<S, S>,
}

pub(crate) struct Encoded {
    pub(super) text: String,
    /// The names of the entries that did not fit.
    pub(super) left_out: Vec<String>,
}

/// Selects the state ConfigMaps of the installation with this name.
pub(crate) fn selector(name: &str) -> String {
    format!("{LABEL}={name}")
}

pub(super) fn shard_name(name: &str, shard: usize) -> String {
    format!("{name}-state-{shard}")
}

pub(crate) fn shard_of(object: &ObjectRef) -> usize {
    (xxh3_64(entry_name(object).as_bytes()) % SHARDS as u64) as usize
}

fn entry_name(ObjectRef { key, kind }: &ObjectRef) -> String {
    match kind {
        Kind::Ingress => key.to_string(),
        _ => format!("{}/{}/{}", key.namespace, kind.lowercase(), key.name),
    }
}

pub(super) fn text_of(map: &ConfigMap) -> Option<&str> {
    map.data.as_ref()?.get(DATA_KEY).map(String::as_str)
}

fn unreadable(cause: &dyn std::fmt::Display) -> String {
    format!("the state is unreadable: {cause}")
}

/// Reads a ConfigMap that should be of the `known` version.
fn parse<T: DeserializeOwned>(map: &ConfigMap, known: u64) -> Result<T, String> {
    let text = text_of(map).ok_or_else(|| unreadable(&format_args!("it has no {DATA_KEY}")))?;
    let Header { version } = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
    if version != known {
        let age = if version > known { "a newer" } else { "an unknown" };
        return Err(format!(
            "the state has {age} format, version {version}; this Splitway reads version {known} there"
        ));
    }
    serde_json::from_str(text).map_err(|error| unreadable(&error))
}

pub(crate) fn decode(map: &ConfigMap) -> Result<Vec<(ObjectRef, LastGood)>, String> {
    let shard: Shard<Box<str>> = parse(map, VERSION)?;
    // Entries are sorted, so most keys can share the namespace of the one before.
    let mut key_before = Key::default();
    let entries = shard.ingresses.into_iter().map(|(key, Entry { uid, settings })| {
        let (namespace, name) = key
            .split_once('/')
            .ok_or_else(|| unreadable(&format_args!("{key:?} is not `namespace/name`")))?;
        if *key_before.namespace != *namespace {
            key_before.namespace = namespace.into();
        }
        let (kind, name) = match name.split_once('/') {
            Some((kind, name)) => (Kind::named(kind), name),
            None => (Some(Kind::Ingress), name),
        };
        let last_good = LastGood { uid: uid.into(), settings: settings.into_iter().collect() };
        Ok(kind.map(|kind| (ObjectRef { key: key_before.sibling(name), kind }, last_good)))
    });
    entries.filter_map(Result::transpose).collect()
}

/// Equal entries give equal text, in whatever order they come.
pub(super) fn encode<'a>(
    entries: impl Iterator<Item = (ObjectRef, &'a LastGood)>,
) -> serde_json::Result<Encoded> {
    let (ingresses, left_out) = fit(entries.map(|(object, last_good)| {
        let settings = last_good.settings.iter().map(|(name, text)| (&**name, &**text)).collect();
        (
            object.key.namespace.clone(),
            entry_name(&object),
            Entry { uid: &*last_good.uid, settings },
        )
    }))?;
    Ok(Encoded { text: serde_json::to_string(&Shard { version: VERSION, ingresses })?, left_out })
}

/// Takes a namespace, a name and a value for each entry. Returns those that fit in a ConfigMap, and
/// the names of the others.
///
/// The namespace that takes the most room gives up its largest entry, again and again. So one
/// tenant's entries, however large or many, do not cost the others theirs.
fn fit<K: Ord + Serialize + ToString, V: Serialize>(
    entries: impl Iterator<Item = (Arc<str>, K, V)>,
) -> serde_json::Result<(BTreeMap<K, V>, Vec<String>)> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for (namespace, name, value) in entries {
        let size = serde_json::to_vec(&(&name, &value))?.len();
        by_namespace.entry(namespace).or_default().push((size, name, value));
    }
    let mut room_taken = BinaryHeap::new();
    for (namespace, own) in &mut by_namespace {
        own.sort_unstable_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        room_taken.push((own.iter().map(|(size, ..)| size).sum::<usize>(), namespace.clone()));
    }
    let mut total: usize = room_taken.iter().map(|(size, _)| size).sum();
    let mut left_out = Vec::new();
    while total > MOST_BYTES
        && let Some((taken, namespace)) = room_taken.pop()
        && let Some((size, name, _)) = by_namespace.get_mut(&namespace).and_then(Vec::pop)
    {
        total -= size;
        room_taken.push((taken - size, namespace));
        left_out.push(name.to_string());
    }
    let kept = by_namespace.into_values().flatten().map(|(_, name, value)| (name, value));
    Ok((kept.collect(), left_out))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Users' clusters hold this text. Never edit it: add a version.
    const VERSION_1: &str = concat!(
        r#"{"version":1,"ingresses":{"blog/web":{"uid":"u2","settings":{"configmap":"a: 1\nb: 0"}},"#,
        r#""shop/web":{"uid":"u1","settings":{"splitway.io/split":"a=90,b=10"}}}}"#,
    );

    pub(super) fn map(text: &str) -> ConfigMap {
        ConfigMap { data: Some([("state.json".into(), text.into())].into()), ..Default::default() }
    }

    fn entry(key: &str, uid: &str, setting: &str, text: &str) -> (ObjectRef, LastGood) {
        let settings = vec![(setting.into(), text.into())];
        (key.parse().unwrap(), LastGood { uid: uid.into(), settings })
    }

    #[test]
    fn version_1_is_frozen() {
        let entries = [
            entry("blog/web", "u2", "configmap", "a: 1\nb: 0"),
            entry("shop/web", "u1", "splitway.io/split", "a=90,b=10"),
        ];
        assert_eq!(decode(&map(VERSION_1)).unwrap(), entries);
        let backwards = entries.iter().rev().map(|(key, last_good)| (key.clone(), last_good));
        assert_eq!(encode(backwards).unwrap().text, VERSION_1);
        assert_eq!(entries.map(|(key, _)| shard_of(&key)), [8, 3]);
    }

    #[test]
    fn newer_and_unreadable_shards_are_refused() {
        assert!(decode(&map(r#"{"version":2,"ingresses":7}"#)).unwrap_err().contains("newer"));
        for map in [map("{"), map(r#"{"version":1}"#), ConfigMap::default()] {
            assert!(decode(&map).unwrap_err().contains("unreadable"));
        }
    }

    #[test]
    fn the_largest_entries_of_the_largest_namespace_are_left_out() {
        let entries = [
            // Each of these takes six bytes in JSON.
            entry("a/escaped", "u", "configmap", &"\u{1}".repeat(150_000)),
            entry("a/large", "u", "configmap", &"x".repeat(600_000)),
            entry("b/small", "u", "configmap", "a=1"),
        ];
        let encoded =
            encode(entries.iter().map(|(key, last_good)| (key.clone(), last_good))).unwrap();
        assert_eq!(encoded.left_out, ["a/escaped"]);
        assert!(decode(&map(&encoded.text)).unwrap() == entries[1..]);

        let many = (0..2000).map(|n| entry(&format!("a/{n}"), "u", "configmap", &"x".repeat(999)));
        let entries = Vec::from_iter(many.chain([entry("b/one", "u", "x", &"x".repeat(9999))]));
        let encoded =
            encode(entries.iter().map(|(key, last_good)| (key.clone(), last_good))).unwrap();
        assert!(encoded.text.len() <= MOST_BYTES + 100);
        assert!(encoded.left_out.iter().all(|key| key.starts_with("a/")));
    }
}
