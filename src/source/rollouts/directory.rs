//! The files in one configuration file's part of the state directory. Everything here blocks.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::model::Name;
use crate::rollout::{History, PastRelease};
use crate::source::disk::{create_durably, if_there, read_file, remove_temporaries, write_durably};

const STATES: &str = "rollouts";
const HISTORY: &str = "history";
const LOCK: &str = "lock";

/// The right to write to a directory. The system takes it back however the process ends.
pub(super) struct Lock {
    file: File,
    directory: PathBuf,
}

pub(super) fn state_file(directory: &Path, rollout: &Name) -> PathBuf {
    directory.join(STATES).join(format!("{rollout}.json"))
}

pub(super) fn history_file(directory: &Path, rollout: &Name) -> PathBuf {
    directory.join(HISTORY).join(format!("{rollout}.json"))
}

/// `None` if there is no such file.
pub(super) fn read(directory: &Path, rollout: &Name) -> io::Result<Option<Vec<u8>>> {
    read_file(&state_file(directory, rollout))
}

pub(super) fn read_all(directory: &Path) -> io::Result<BTreeMap<Name, io::Result<Vec<u8>>>> {
    let mut all = BTreeMap::new();
    for entry in if_there(fs::read_dir(directory.join(STATES)))?.into_iter().flatten() {
        let file = entry?.file_name();
        let name = file.to_str().and_then(|file| file.strip_suffix(".json")?.parse().ok());
        if let Some(name) = name
            && let Some(contents) = read(directory, &name).transpose()
        {
            all.insert(name, contents);
        }
    }
    Ok(all)
}

impl Lock {
    /// Makes the directory if need be. `None` if another process holds its lock.
    pub(super) fn take(directory: &Path) -> io::Result<Option<Self>> {
        let states = directory.join(STATES);
        create_durably(&states)?;
        let file = File::options().create(true).append(true).open(directory.join(LOCK))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        remove_temporaries(&states)?;
        Ok(Some(Self { file, directory: directory.to_owned() }))
    }

    pub(super) fn is_held(directory: &Path) -> io::Result<bool> {
        let file = if_there(File::open(directory.join(LOCK)))?;
        Ok(file.is_some_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))))
    }

    /// A lock on a file that has been deleted keeps nobody out.
    pub(super) fn is_lost(&self) -> bool {
        match (self.file.metadata(), if_there(fs::metadata(self.directory.join(LOCK)))) {
            (_, Ok(None)) => true,
            (Ok(held), Ok(Some(named))) => (held.dev(), held.ino()) != (named.dev(), named.ino()),
            _ => false,
        }
    }

    /// After a crash the file is as it was, or as it should be. `None` deletes it.
    pub(super) fn write(&self, rollout: &Name, contents: Option<&[u8]>) -> io::Result<()> {
        let (states, path) = (self.directory.join(STATES), state_file(&self.directory, rollout));
        create_durably(&states)?;
        if let Some(contents) = contents {
            return write_durably(&path, contents);
        }
        if_there(fs::remove_file(path))?;
        File::open(states)?.sync_all()
    }

    pub(super) fn record(&self, rollout: &Name, runs: &[PastRelease]) -> io::Result<()> {
        let path = history_file(&self.directory, rollout);
        let text = History::update(rollout, read_file(&path)?.as_deref(), runs)
            .map_err(io::Error::other)?;
        create_durably(&self.directory.join(HISTORY))?;
        text.map_or(Ok(()), |text| write_durably(&path, (text + "\n").as_bytes()))
    }

    pub(super) fn move_states(&self, rollouts: &[Name], to: &Path) -> io::Result<()> {
        create_durably(&to.join(STATES))?;
        for rollout in rollouts {
            fs::rename(state_file(&self.directory, rollout), state_file(to, rollout))?;
            create_durably(&to.join(HISTORY))?;
            if_there(fs::rename(
                history_file(&self.directory, rollout),
                history_file(to, rollout),
            ))?;
        }
        File::open(to.join(STATES))?.sync_all()?;
        File::open(self.directory.join(STATES))?.sync_all()
    }
}
