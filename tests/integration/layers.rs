//! A module imports only from lower layers: the groups of `mod` lines in `src/lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn layers(lib: &str) -> Vec<Vec<&str>> {
    let groups = lib.split("\n\n").map(|group| {
        group
            .lines()
            .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))
            .collect::<Vec<_>>()
    });
    groups.filter(|modules| !modules.is_empty()).collect()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
    }
}

/// The first name of each path that starts at `crate`, with `crate::{a, b::{c, d}}` as `a` and `b`.
fn imports(source: &str) -> Vec<String> {
    let code = Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(source, "");
    let name = |path: &str| {
        path.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect::<String>()
    };
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        names.push(name(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => names.push(name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_are_found_in_every_form() {
    let source =
        "use crate::a::{x, y};\nuse crate::{b::{x, y}, c};\n// crate::no\ncrate::d::call();";
    assert_eq!(imports(source), ["a", "b", "c", "d"]);
}

#[test]
fn every_module_imports_only_lower_layers() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let layers = layers(&lib);
    assert!(layers.len() > 2, "src/lib.rs no longer groups its modules");

    let mut faults = Vec::new();
    // The last layer is wiring, and may import anything.
    for (height, modules) in layers[..layers.len() - 1].iter().enumerate() {
        let lower = layers[..height].concat();
        for module in modules {
            let root = src.join(module);
            for file in [files_under(&root.with_extension("rs")), files_under(&root)].concat() {
                for import in imports(&fs::read_to_string(&file).unwrap_or_default()) {
                    // `testing` exists only in unit tests, for every layer.
                    if import != *module && import != "testing" && !lower.contains(&&*import) {
                        faults.push(format!("{} imports {import}", file.display()));
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
