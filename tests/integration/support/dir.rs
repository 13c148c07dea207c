use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary directory, and the ways that programs save files in one.
pub struct Dir(TempDir);

impl Dir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes in place.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Writes another file, and renames it over this one.
    pub fn replace(&self, name: &str, text: &str) {
        fs::rename(self.write(&format!("{name}.new"), text), self.path(name)).unwrap();
    }

    /// Swaps files in as the kubelet does: each is a link through `..data`, which alone changes.
    pub fn mount(&self, files: &[(&str, &str)]) {
        let version = format!("..{:016x}", rand::random::<u64>());
        for (name, text) in files {
            self.write(&format!("{version}/{name}"), text);
        }
        let old = fs::read_link(self.path("..data"));
        symlink(version, self.path("..data_tmp")).unwrap();
        fs::rename(self.path("..data_tmp"), self.path("..data")).unwrap();
        for (name, _) in files.iter().filter(|(name, _)| !self.path(name).is_symlink()) {
            symlink(format!("..data/{name}"), self.path(name)).unwrap();
        }
        if let Ok(old) = old {
            fs::remove_dir_all(self.root().join(old)).unwrap();
        }
    }
}
