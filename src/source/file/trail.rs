//! Finds the directory entries that decide what a path reads as.

use std::fs;
use std::path::{self, Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Every symlink on the way to `path`, and then the file itself or the first entry that is missing.
/// No entry has a symlink among its parents, so each is spelt as its directory's events spell it.
pub(super) fn entries(path: &Path) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    let mut next = path::absolute(path).ok();
    while let Some(path) = next.filter(|_| entries.len() <= MAX_LINKS) {
        let (entry, onward) = first_stop(&path);
        entries.push(entry);
        next = onward;
    }
    entries
}

/// Walks to the first symlink, missing entry or end. After a symlink, gives the path that remains.
fn first_stop(path: &Path) -> (PathBuf, Option<PathBuf>) {
    let mut entry = PathBuf::new();
    let mut components = path.components();
    while let Some(component) = components.next() {
        if component == Component::ParentDir {
            entry.pop();
            continue;
        }
        entry.push(component);
        if let Ok(target) = fs::read_link(&entry) {
            let onward = entry.parent().map(|parent| parent.join(target).join(components));
            return (entry, onward);
        }
        if !entry.is_dir() {
            break;
        }
    }
    (entry, None)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_mounted_config_map_depends_on_both_links_and_the_file() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        fs::create_dir(root.join("..1")).unwrap();
        fs::write(root.join("..1/a.toml"), "").unwrap();
        symlink("..1", root.join("..data")).unwrap();
        symlink("..data/a.toml", root.join("a.toml")).unwrap();
        let expected = ["a.toml", "..data", "..1/a.toml"].map(|entry| root.join(entry));
        assert_eq!(entries(&root.join("a.toml")), expected);
    }

    #[test]
    fn a_missing_directory_or_a_loop_ends_the_trail() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        assert_eq!(entries(&root.join("certs/a.crt")), [root.join("certs")]);
        symlink("loop", root.join("loop")).unwrap();
        assert_eq!(entries(&root.join("loop")).len(), MAX_LINKS + 1);
    }
}
