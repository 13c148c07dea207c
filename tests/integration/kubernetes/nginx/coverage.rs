//! Keeps these tests in step with the documented annotations.

use std::fs;
use std::path::Path;

#[test]
fn every_served_annotation_is_named_in_a_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let tests = root.join("tests/integration/kubernetes");
    let files = fs::read_dir(tests.join("nginx")).unwrap().map(|entry| entry.unwrap().path());
    let files = files.chain([tests.join("canaries.rs")]);
    let sources: String = files.map(|file| fs::read_to_string(file).unwrap()).collect();

    let page = fs::read_to_string(root.join("docs/ingress-nginx-annotations.md")).unwrap();
    let rows =
        page.lines().filter(|line| line.contains("| Same |") || line.contains("| Differs |"));
    let mut names: Vec<_> = rows.map(|row| row.split('`').nth(1).unwrap()).collect();
    assert!(names.len() > 50, "the page's table has changed its form");
    names.retain(|name| !sources.contains(&format!("\"{name}\",")));
    assert!(names.is_empty(), "no test sets {names:?}");
}
