//! Derives `config/splitway.schema.json` from the types that read the file.
//!
//! A field's comment is its key's description. Where the field's type cannot be serialised, the
//! comment gives the default, as JSON in its last sentence: ``Default: `"5s"`.``

mod tests;

use clap::ValueEnum;
use schemars::transform::transform_subschemas;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::written::File;
use crate::model::Rollout;
use crate::model::schema::{as_one_enum, generator};

const OF_ONE_RELEASE: [&str; 8] = [
    "to",
    "from",
    "revision",
    "approved",
    "rolled_back",
    "group",
    "keep_oldest_pods",
    "shrink_stable",
];

fn derive() -> Value {
    let mut schema = generator().into_root_schema_for::<File>();
    tidy(&mut schema);
    schema.to_value()
}

/// For a setting that is also a flag, and has the same values.
pub(super) fn flag_values<T: ValueEnum>(_: &mut SchemaGenerator) -> Schema {
    let values = T::value_variants().iter().filter_map(T::to_possible_value);
    let names = Vec::from_iter(values.map(|value| value.get_name().to_owned()));
    json_schema!({ "type": "string", "enum": names })
}

/// A rollout's keys, but for those that describe one release.
pub(super) fn rollout_defaults(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<Rollout>();
    schema.remove("required");
    let keys = schema.get_mut("properties").and_then(Value::as_object_mut).unwrap();
    keys.retain(|key, _| !OF_ONE_RELEASE.contains(&&**key));
    schema
}

fn tidy(schema: &mut Schema) {
    without_null(schema);
    as_one_enum(schema);
    // Such as `uint16`, which the standard does not know. The bounds say the same.
    schema.remove("format");
    if let Some(comment) = schema.get("description").and_then(Value::as_str) {
        let description = comment.replace('\n', " ");
        if let Some((_, default)) = description.rsplit_once("Default: `") {
            let default = serde_json::from_str(default.trim_end_matches("`.")).expect(&description);
            schema.insert("default".to_owned(), default);
        }
        // The comment on an enum's variant is about the one key that it is written as.
        let keys = schema.get_mut("properties").and_then(Value::as_object_mut);
        for key in keys.filter(|keys| keys.len() == 1).into_iter().flat_map(Map::values_mut) {
            key.as_object_mut().unwrap().entry("description").or_insert(json!(description));
        }
        schema.insert("description".to_owned(), description.into());
    }
    transform_subschemas(&mut tidy, schema);
}

/// TOML has none: an `Option` is a key that may be left out.
fn without_null(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|_, value| !value.is_null());
    for (keyword, null) in
        [("type", json!("null")), ("enum", json!(null)), ("anyOf", json!({ "type": "null" }))]
    {
        if let Some(Value::Array(forms)) = schema.get_mut(keyword) {
            forms.retain(|form| *form != null);
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema["type"] = only.clone();
    }
    if let Some([Value::Object(only)]) =
        schema.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
    {
        let mut only = only.clone();
        schema.remove("anyOf");
        only.append(schema);
        *schema = only;
    }
}
