//! Every key of a schema, and files in which to try a value at one.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::written::File;

/// In a path, these stand for a list's first item and for a name of the user's.
pub(super) const ITEM: &str = "0";
const NAME: &str = "a";

pub(super) struct Key<'a> {
    pub(super) path: Vec<&'a str>,
    pub(super) schema: &'a Value,
}

impl<'a> Key<'a> {
    pub(super) fn table(&self) -> &[&'a str] {
        &self.path[..self.path.len() - 1]
    }

    pub(super) fn name(&self) -> &'a str {
        self.path[self.path.len() - 1]
    }
}

pub(super) fn keys(schema: &Value) -> Vec<Key<'_>> {
    let (mut keys, mut ahead) = (Vec::new(), vec![(Vec::new(), schema)]);
    while let Some((path, schema)) = ahead.pop() {
        let below = |step| [&path[..], &[step]].concat();
        for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
            assert_eq!(schema["additionalProperties"], false, "{path:?} takes any key");
            keys.push(Key { path: below(name.as_str()), schema: inner });
            ahead.push((below(name.as_str()), inner));
        }
        for (keyword, step) in [("items", ITEM), ("additionalProperties", NAME)] {
            ahead.extend(schema.get(keyword).map(|inner| (below(step), inner)));
        }
        let forms = ["anyOf", "oneOf"].into_iter().filter_map(|it| schema[it].as_array());
        ahead.extend(forms.flatten().map(|form| (path.clone(), form)));
    }
    keys
}

/// What the table at this path needs in order to be valid.
fn seed(path: &[&str]) -> Value {
    let backends = json!({ "a": { "endpoints": "a:1" }, "b": { "endpoints": "b:1" } });
    match path.iter().rfind(|step| ![ITEM, NAME].contains(step)).copied() {
        None => {
            json!({ "backends": backends, "experiments": { "a": seed(&["experiments", NAME]) } })
        }
        Some("backends") if path.len() == 2 => json!({ "endpoints": "a:1" }),
        Some("routes") if path.len() == 2 => json!({ "host": "a.test", "backend": "a" }),
        Some("certificates" | "tls") => json!({ "cert": "a", "key": "a" }),
        Some("acme") => json!({ "email": "a@a.test" }),
        Some("trust") => json!({ "proxies": "::1" }),
        Some("experiments") if path.len() == 2 => {
            json!({ "split": { "a": 1, "b": 1 }, "goals": { "a": {} } })
        }
        Some("goals") if path.len() == 4 => json!({ "header": "a" }),
        Some("experiment") => json!({ "name": "a" }),
        Some("overrides") => json!({ "header": "a", "to": "b" }),
        Some("audience" | "ignore") => json!({ "header": "a" }),
        Some("mirror" | "rollout") => json!({ "to": "b" }),
        Some("redirect") => json!({ "scheme": "https" }),
        Some("steps") => json!({ "weight": 5 }),
        Some("webhooks" | "forward_auth" | "notify") => json!({ "url": "http://a" }),
        Some("checks") => json!({ "url": "http://a", "query": "up", "min": 0 }),
        Some("client_certificate") => json!({ "ca": "a" }),
        Some("client_limits") => json!({ "per_second": 1 }),
        Some("error_page") => json!({ "file": "a" }),
        Some("cors") => json!({ "origins": "*" }),
        Some("basic_auth") => json!({ "users": "a" }),
        Some(_) => json!({}),
    }
}

/// A file with this table at this path.
pub(super) fn nest(path: &[&str], table: Value) -> Value {
    match path.split_last() {
        None => table,
        Some((&ITEM, outer)) => nest(outer, json!([table])),
        Some((step, outer)) => {
            let mut parent = seed(outer);
            parent[step] = table;
            nest(outer, parent)
        }
    }
}

/// Files with this value at this key, or without the key if it is null. Since some keys exclude
/// others, each but the first lacks one of the key's neighbours.
pub(super) fn files_with(key: &Key, value: &Value) -> Vec<String> {
    let mut table = seed(key.table());
    table[key.name()] = value.clone();
    let table = table.as_object().unwrap();
    let neighbours = table.keys().map(String::as_str).filter(|name| *name != key.name());
    let file = |left_out: &str| {
        let kept = table.iter().filter(|(name, value)| *name != left_out && !value.is_null());
        nest(key.table(), Value::from_iter(kept.map(|(name, value)| (name, value.clone()))))
    };
    // Most values fit few keys, and this finds that out soonest.
    let files = [""].into_iter().chain(neighbours).map(file);
    files.filter(|file| File::deserialize(file).is_ok()).map(|it| text(&it)).collect()
}

pub(super) fn text(file: &Value) -> String {
    pairs(file).join("\n")
}

fn pairs(table: &Value) -> Vec<String> {
    let pair = |(key, value)| format!("{key:?} = {}", inline(value));
    table.as_object().unwrap().iter().map(pair).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{ {} }}", pairs(value).join(", ")),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        scalar => scalar.to_string(),
    }
}
