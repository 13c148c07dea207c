//! The schema against the parser. The validator is Taplo, which editors use for TOML.

mod keys;

use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Value, json};

use self::keys::{Key, files_with, keys};
use super::{File, derive};
use crate::config::{Document, SCHEMA};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/splitway.schema.json");

/// `values` to try at every key, and `mistakes`.
fn fixture(name: &str) -> Vec<Value> {
    let all: Value = toml::from_str(include_str!("tests/forms.toml")).unwrap();
    all[name].as_array().unwrap().clone()
}

fn parse(file: &str) -> Option<Document> {
    Document::parse("a.toml", file.to_owned()).ok()
}

/// Those of the files that do not fit the schema.
fn refused_of(files: &[String]) -> BTreeSet<&str> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("schema.json"), derive().to_string()).unwrap();
    for (index, file) in files.iter().enumerate() {
        let path = dir.path().join(format!("{index}.toml"));
        fs::write(path, format!("#:schema ./schema.json\n{file}")).unwrap();
    }
    // Its log and its diagnostics are written by two threads, which now and then lose a line of the log.
    let mut taplo = Command::new("taplo");
    taplo.env("RUST_LOG", "off");
    let output = taplo.args(["check", "--colors=never"]).current_dir(&dir).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let name = regex::Regex::new(r"/([0-9]+)\.toml:").unwrap();
    let refused = name.captures_iter(&log).map(|it| &*files[it[1].parse::<usize>().unwrap()]);
    let refused = BTreeSet::from_iter(refused);
    assert_eq!(refused.is_empty(), output.status.success(), "{log}");
    refused
}

#[test]
fn the_committed_schema_is_current() {
    let derived = format!("{:#}\n", derive());
    if env::var_os("UPDATE_SCHEMA").is_some() {
        return fs::write(PATH, derived).unwrap();
    }
    assert!(derived == SCHEMA, "run: UPDATE_SCHEMA=1 cargo test --lib committed_schema");
}

#[test]
fn every_key_is_described() {
    let schema = derive();
    let bare = keys(&schema).into_iter().filter(|key| !key.schema["description"].is_string());
    assert_eq!(Vec::from_iter(bare.map(|key| key.path.join("."))), [""; 0]);
}

#[test]
fn every_table_has_the_keys_that_the_parser_knows() {
    let schema = derive();
    let keys = keys(&schema);
    for table in BTreeSet::from_iter(keys.iter().map(Key::table)) {
        let stranger = keys::nest(table, json!({ "?": 0 }));
        let error = File::deserialize(stranger).err().unwrap().to_string();
        let (_, expected) = error.split_once("`?`, expected ").expect(&error);
        let mut known = BTreeSet::from_iter(expected.split('`').skip(1).step_by(2));
        // Only an annotation may have these.
        known.retain(|key| !["max_unavailable", "secret"].contains(key));
        known.retain(|key| table != ["rollout_defaults"] || !super::OF_ONE_RELEASE.contains(key));
        let described = keys.iter().filter(|key| key.table() == table).map(Key::name);
        assert_eq!(BTreeSet::from_iter(described), known, "{table:?}");
    }
}

#[test]
fn a_list_in_place_of_any_table_is_refused_where_it_stands() {
    let schema = derive();
    let keys = keys(&schema);
    let tables = BTreeSet::from_iter(keys.iter().map(Key::table));
    let may_be_several = |table: &[&str]| tables.contains(&[table, &[keys::ITEM]].concat()[..]);
    for table in tables.iter().filter(|table| !table.is_empty() && !may_be_several(table)) {
        let file = keys::text(&keys::nest(table, json!(["?"])));
        let before = &file[..file.find(r#"["?"]"#).unwrap()];
        let (line, start) = before.split('\n').enumerate().last().unwrap();
        let place = format!("a.toml:{}:{}: ", line + 1, start.len() + 1);
        let error = Document::parse("a.toml", file).unwrap_err().to_string();
        let cause = error.strip_prefix(&place).expect(&error);
        // The second is for a table that is a choice of one key.
        let causes = ["a list does not fit here: write ", "wanted string or table"];
        assert!(causes.iter().any(|it| cause.starts_with(it)), "{table:?}: {error}");
        assert!(!cause.contains("struct "), "{table:?} needs an `expecting`: {error}");
    }
}

#[test]
fn writing_a_default_changes_nothing() {
    let meaning = |file: &String| {
        let it = parse(file)?;
        Some(format!(
            "{:?}",
            (
                it.routes,
                it.experiments,
                it.backend_options,
                it.settings,
                it.dns_refresh,
                it.startup
            )
        ))
    };
    let schema = derive();
    let keys = keys(&schema);
    let defaults =
        Vec::from_iter(keys.iter().filter_map(|it| Some((it, it.schema.get("default")?))));
    assert!(defaults.len() > 60);
    for (key, default) in defaults {
        let [with, without] =
            [default, &Value::Null].map(|value| files_with(key, value).iter().find_map(meaning));
        assert!(with.is_some(), "{:?} refuses its default", key.path);
        assert_eq!(with, without, "{:?}", key.path);
    }
}

#[test]
#[ignore = "needs taplo; tests/run installs it"]
fn whatever_the_parser_takes_fits_the_schema() {
    let (schema, values) = (derive(), fixture("values"));
    let mut files = Vec::new();
    for key in keys(&schema) {
        let taken = |value| files_with(&key, value).into_iter().find(|it| parse(it).is_some());
        let before = files.len();
        files.extend(values.iter().filter_map(taken));
        assert!(files.len() > before, "forms.toml has no value for {:?}", key.path);
    }
    let refused = Vec::from_iter(refused_of(&files));
    assert!(refused.is_empty(), "of {}:\n{}", files.len(), refused.join("\n\n"));
}

#[test]
#[ignore = "needs taplo; tests/run installs it"]
fn typical_mistakes_do_not_fit_it() {
    let file = |mistake: &str| {
        let backend =
            if mistake.starts_with("routes.a.split") { "" } else { "routes.a.backend = 'a'" };
        format!("backends.a.endpoints = 'a:1'\n{backend}\n{mistake}")
    };
    let mistakes = Vec::from_iter(fixture("mistakes").iter().map(|it| file(it.as_str().unwrap())));
    let files = [&mistakes[..], &[file("")]].concat();
    let refused = refused_of(&files);
    for file in &files {
        let is_right = !mistakes.contains(file);
        assert_eq!([parse(file).is_some(), !refused.contains(&**file)], [is_right; 2], "{file}");
    }
}
