//! The parts from which the file's JSON Schema is made. Only tests have them.
//!
//! Patterns keep to the syntax that JavaScript and Rust share, but for `(?i:…)`, which is spelled out.

use regex::{Captures, Regex};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::Name;

pub(super) const ANYTHING: &str = r"[\s\S]*";
pub(crate) const NAME: &str = "[A-Za-z0-9_.:-]{1,253}";
pub(super) const TOKEN: &str = "[A-Za-z0-9!#$%&'*+.^_`|~-]+";
/// A number, perhaps with `%`.
pub(super) const PERCENT: &str = r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?\s*%?";
/// A number and the start of a unit, or the form of ISO 8601.
pub(crate) const TIME: &str = r"[+-]?([0-9][0-9.,]*\s*[ywdhmsuµn:]|[pP][tT]?[0-9])[\s\S]*";

/// Parsers ignore the spaces around a string.
const AROUND: [&str; 2] = [r"^\s*(", r")\s*$"];

/// With no `$ref`, beside which editors drop a key's description.
pub(crate) fn generator() -> SchemaGenerator {
    SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator()
}

pub(crate) fn of<T: JsonSchema>() -> Schema {
    generator().subschema_for::<T>()
}

pub(crate) fn text(pattern: &str) -> Schema {
    if pattern == ANYTHING {
        return of::<String>();
    }
    let both_cases = |c: char| match c.is_ascii_lowercase() {
        true => format!("[{c}{}]", c.to_ascii_uppercase()),
        false => c.to_string(),
    };
    let spelled = |it: &Captures| format!("({})", String::from_iter(it[1].chars().map(both_cases)));
    let pattern = Regex::new(r"\(\?i:(.*?)\)").unwrap().replace_all(pattern, spelled);
    json_schema!({ "type": "string", "pattern": AROUND.join(&pattern) })
}

/// Any number of one kind of `text` in one string, with commas between them.
pub(super) fn line_of(item: &Schema) -> Schema {
    let whole = item.get("pattern").and_then(Value::as_str).expect("an item has a pattern");
    let item = &whole[AROUND[0].len()..whole.len() - AROUND[1].len()];
    json_schema!({ "type": "string", "pattern": format!(r"^[\s,]*(({item})([\s,]+|$))*$") })
}

pub(crate) fn number(least: f64, most: f64) -> Schema {
    json_schema!({ "type": "number", "minimum": least, "maximum": most })
}

pub(crate) fn whole(least: u16, most: u16) -> Schema {
    json_schema!({ "type": "integer", "minimum": least, "maximum": most })
}

pub(crate) fn list<T: JsonSchema>(most: usize) -> Schema {
    json_schema!({ "type": "array", "items": of::<T>(), "minItems": 1, "maxItems": most })
}

pub(crate) fn by_name<T: JsonSchema>() -> Schema {
    json_schema!({
        "type": "object",
        "propertyNames": of::<Name>(),
        "additionalProperties": of::<T>(),
    })
}

pub(super) fn names_by_name(_: &mut SchemaGenerator) -> Schema {
    by_name::<Name>()
}

pub(crate) fn either<const N: usize>(forms: [Schema; N]) -> Schema {
    json_schema!({ "anyOf": forms.as_slice() })
}

pub(super) fn time_or_seconds(_: &mut SchemaGenerator) -> Schema {
    either([of::<u64>(), text(&format!(r"{TIME}|\+?[0-9]+"))])
}

pub(crate) fn exactly_one(keys: &[&str]) -> impl FnMut(&mut Schema) {
    move |table| {
        let each = keys.iter().map(|key| json!({ "required": [key] }));
        table.insert("oneOf".to_owned(), each.collect());
    }
}

pub(crate) fn not_both(one: &str, other: &str) -> impl FnMut(&mut Schema) {
    move |table| drop(table.insert("not".to_owned(), json!({ "required": [one, other] })))
}

/// schemars does not read `serde(alias)`.
pub(super) fn aliases(words: &[&str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        as_one_enum(schema);
        let known = schema.get_mut("enum").and_then(Value::as_array_mut).expect("an enum");
        known.extend(words.iter().map(|word| json!(word)));
    }
}

/// Variants with comments come out as alternatives, for which validators list no choices.
pub(crate) fn as_one_enum(schema: &mut Schema) {
    let words = |form: &Value| match form.get("const") {
        Some(word) => Some(vec![word.clone()]),
        None => form.get("enum")?.as_array().cloned(),
    };
    let forms = schema.get("oneOf").and_then(Value::as_array);
    if let Some(words) = forms.and_then(|it| it.iter().map(words).collect::<Option<Vec<_>>>()) {
        schema.remove("oneOf");
        schema.insert("type".to_owned(), "string".into());
        schema.insert("enum".to_owned(), words.concat().into());
    }
}
