//! The record of which configuration file a directory of states belongs to. Everything here blocks.
//!
//! Format version 1 is a JSON object with the fields of [`Owner`]. A directory that an earlier
//! Splitway wrote has no record.

use std::fs;
use std::io;
use std::iter::{repeat_n, zip};
use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::source::disk::{if_there, read_file, write_durably};
use crate::source::file::Outline;

const FILE: &str = "owner.json";
const VERSION: u64 = 1;

/// The paths are relative to the record's directory, so that file and state can move together.
#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct Owner {
    version: u64,
    path: String,
    target: String,
    inode: u64,
    digest: String,
    listen: Option<SocketAddr>,
    addresses: Option<[SocketAddr; 2]>,
}

/// What a file is to the recorded one. The closest comes last.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Relation {
    /// The recorded file is still there, and is another.
    Stranger,
    /// The recorded file is gone, or is the same proxy's file in the directory of another release.
    MaySucceed,
    /// The recorded file is gone, and this one has its text.
    Renamed {
        has_same_inode: bool,
    },
    /// The recorded name now leads to this file, as after the update of a mounted ConfigMap.
    SameName,
    SameFile,
}

impl Owner {
    /// `None` also if the record makes no sense. The states then go to the file that they fit.
    pub(super) fn read(directory: &Path) -> io::Result<Option<Self>> {
        let text = read_file(&directory.join(FILE))?;
        let owner = text.and_then(|text| serde_json::from_slice::<Self>(&text).ok());
        Ok(owner.filter(|owner| owner.version == VERSION))
    }

    /// Only for the holder of the directory's lock. It writes nothing if the record is up to date.
    pub(super) fn record(directory: &Path, file: &Outline) -> io::Result<()> {
        let base = fs::canonicalize(directory)?;
        let owner = Self {
            version: VERSION,
            path: relative(&base, &file.path),
            target: relative(&base, &file.target),
            inode: file.inode,
            digest: file.digest.clone(),
            listen: file.listen,
            addresses: file.addresses,
        };
        if Self::read(directory)?.as_ref() == Some(&owner) {
            return Ok(());
        }
        let text = serde_json::to_string_pretty(&owner)? + "\n";
        write_durably(&directory.join(FILE), text.as_bytes())
    }

    pub(super) fn has_the_addresses_of(&self, file: &Outline) -> bool {
        self.addresses.is_some() && self.addresses == file.addresses
    }

    pub(super) fn relation(&self, directory: &Path, file: &Outline) -> Relation {
        // `Ok(None)`: it is gone. A file that may not be looked at is not known to be.
        let resolve = |path: &str| if_there(fs::canonicalize(directory.join(path)));
        let (named, target) = (resolve(&self.path), resolve(&self.target));
        let is_this = |found: &io::Result<Option<PathBuf>>| matches!(found, Ok(Some(found)) if *found == file.target);
        let is_gone = matches!((&named, &target), (Ok(None), Ok(None)));
        let is_next_release = self.listen.is_some()
            && self.listen == file.listen
            && Path::new(&self.path).file_name() == file.path.file_name();
        if is_this(&target) {
            Relation::SameFile
        } else if is_this(&named) {
            Relation::SameName
        } else if is_gone && self.digest == file.digest {
            Relation::Renamed { has_same_inode: self.inode == file.inode }
        } else if is_gone || is_next_release {
            Relation::MaySucceed
        } else {
            Relation::Stranger
        }
    }
}

/// Both are absolute, and `base` has no symbolic links.
fn relative(base: &Path, path: &Path) -> String {
    let shared = zip(base.components(), path.components()).take_while(|(a, b)| a == b).count();
    let up = repeat_n(Component::ParentDir, base.components().count() - shared);
    up.chain(path.components().skip(shared)).collect::<PathBuf>().to_string_lossy().into_owned()
}
