//! Every relative link in the README and the docs leads to a file, and to a heading in it.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// The lines outside blocks of code.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(prose: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in prose.lines().filter(|line| line.starts_with('#')) {
        let heading = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        let plain = heading.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "");
        let mut free = [plain.clone()].into_iter().chain((1..).map(|n| format!("{plain}-{n}")));
        anchors.push(free.find(|anchor| !anchors.contains(anchor)).unwrap());
    }
    anchors
}

#[test]
fn anchors_lose_their_punctuation_and_are_numbered_where_they_repeat() {
    let page = "# `[routes.NAME]`\n## A route's own_key\ntext\n### A route's own_key";
    assert_eq!(anchors(page), ["routesname", "a-routes-own_key", "a-routes-own_key-1"]);
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let is_page = |path: &PathBuf| path.extension().is_some_and(|it| it == "md");
    let link = Regex::new(r#"(?:\]\(|src="|srcset=")([^)"\s]+)"#).unwrap();
    let (mut checked, mut faults) = (0, Vec::new());
    for page in docs.filter(is_page).chain([root.join("README.md")]) {
        let text = prose(&page);
        let targets = link.captures_iter(&text).map(|found| found.extract::<1>().1[0]);
        for target in targets.filter(|target| !target.contains(':')) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&prose(&file)).iter().any(|it| it == anchor);
            if !(file.exists() && (anchor.is_empty() || has_anchor())) {
                faults.push(format!("{}: {target}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 0 && faults.is_empty(), "{faults:#?}");
}
