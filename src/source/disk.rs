//! Reads and writes the files of the state directory, so that a crash loses none. Everything here blocks.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::experiment::Counts;

const TEMPORARY: &str = ".tmp";
/// No state is as large as an experiment's counts can be. What is cut off here fails to parse.
const LARGEST: u64 = Counts::LARGEST as u64;

pub(super) fn read_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let contents = fs::metadata(path).and_then(|metadata| {
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST).read_to_end(&mut bytes)?;
        Ok(bytes)
    });
    if_there(contents)
}

/// Removes what a crash left behind. One that cannot be removed does no harm.
pub(super) fn remove_temporaries(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)?.flatten() {
        if entry.file_name().as_encoded_bytes().ends_with(TEMPORARY.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// Replaces the file in one step, in a directory that exists.
pub(super) fn write_durably(path: &Path, contents: &[u8]) -> io::Result<()> {
    write_with_mode(path, contents, 0o666)
}

/// The same for a file that only its owner may read, at any moment.
pub(super) fn write_secret(path: &Path, contents: &[u8]) -> io::Result<()> {
    write_with_mode(path, contents, 0o600)
}

fn write_with_mode(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    // The umask narrows this, as for any other file.
    let mut file = tempfile::Builder::new()
        .suffix(TEMPORARY)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(directory)
        // Its message has the random name, and would differ at each attempt.
        .map_err(|error| error.kind())?;
    file.as_file_mut().write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(directory)?.sync_all()
}

/// A file lasts through a power cut only if the directories above it do.
pub(super) fn create_durably(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    let parent = directory.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.map(create_durably).transpose()?;
    fs::create_dir_all(directory).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
        _ => error,
    })?;
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

pub(super) fn if_there<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
