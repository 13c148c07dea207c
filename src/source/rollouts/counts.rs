//! The counts of experiments, in the file's part of the state directory.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::store::DiskStore;
use crate::control::experiments::Store;
use crate::model::Name;
use crate::source::disk::{create_durably, read_file, remove_temporaries, write_durably};

pub(crate) struct CountsOnDisk(pub(super) Rc<DiskStore>);

const DIRECTORY: &str = "experiments";

pub(super) fn file(part: &Path, experiment: &Name) -> PathBuf {
    part.join(DIRECTORY).join(format!("{experiment}.counts"))
}

impl Store for CountsOnDisk {
    /// The digest of the file.
    type Version = u64;

    async fn read(&self, experiment: &Name) -> Result<Option<(Vec<u8>, u64)>, String> {
        let name = experiment.clone();
        let found = self.0.on_disk(move |part| read_file(&file(part, &name))).await;
        let found = found.map_err(|error| format!("cannot read it: {error}"))?;
        let digest = found.as_deref().map(xxh3_64);
        Ok(found.zip(digest))
    }

    /// It does not need the part's lock, so a process that is handing over can still add its counts.
    async fn write(&self, name: &Name, counts: Vec<u8>, over: Option<u64>) -> Result<bool, String> {
        if !self.0.has_part() {
            return Ok(false);
        }
        let name = name.clone();
        let replace = move |part: &Path| {
            let (directory, path) = (part.join(DIRECTORY), file(part, &name));
            create_durably(&directory)?;
            let turn = File::open(&directory)?;
            turn.lock()?;
            remove_temporaries(&directory)?;
            let is_unchanged = read_file(&path)?.map(|counts| xxh3_64(&counts)) == over;
            if is_unchanged {
                write_durably(&path, &counts)?;
            }
            Ok(is_unchanged)
        };
        self.0.on_disk(replace).await.map_err(|error| format!("cannot write it: {error}"))
    }

    fn place(&self, experiment: &Name) -> String {
        file(&self.0.directory(), experiment).display().to_string()
    }
}
