//! Gives each configuration file its own part of a state directory. Everything here blocks.
//!
//! The first file to need it has the directory itself, and each further one a directory under
//! `files/`. Every part has its own states, lock, socket and record of its [`Owner`].

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::counts;
use super::directory::{self, Lock};
use super::owner::{Owner, Relation};
use crate::model::Name;
use crate::rollout::{Stage, State};
use crate::source::disk::{create_durably, if_there};
use crate::source::file::Outline;

const PARTS: &str = "files";
/// Held while a process picks its part, so that two never pick the same.
const LOCK: &str = "files.lock";
/// The name of a part for states that no file has claimed yet.
const UNCLAIMED: &str = "unclaimed";

/// A file's part, which need not exist yet.
pub(super) struct Part {
    pub(super) directory: PathBuf,
    /// The states in it that are some other file's.
    foreign: Vec<Name>,
}

/// Every part that there is, and first the state directory itself.
pub(super) fn parts(state_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = if_there(fs::read_dir(state_dir.join(PARTS)))?.into_iter().flatten();
    let mut parts = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    parts.retain(|part| part.is_dir());
    parts.sort();
    parts.insert(0, state_dir.to_owned());
    Ok(parts)
}

/// Finds the part that is this file's, or that it would get. It writes nothing.
pub(super) fn locate(state_dir: &Path, file: &Outline) -> io::Result<Part> {
    let mut candidates = Vec::new();
    for directory in parts(state_dir)? {
        let relation = Owner::read(&directory)?.map(|owner| owner.relation(&directory, file));
        candidates.push((relation, directory));
    }
    // Of equals, `max_by_key` takes the last.
    candidates.reverse();
    if let Some((relation, directory)) = candidates.iter().max_by_key(|(relation, _)| *relation)
        && *relation > Some(Relation::MaySucceed)
    {
        return Ok(Part { directory: directory.clone(), foreign: Vec::new() });
    }

    let mut vacant = Vec::new();
    for (relation, directory) in candidates {
        // A process in another container may be serving a file that cannot be seen from here.
        let is_in_use = relation.is_some() && Lock::is_held(&directory)?;
        if relation == Some(Relation::Stranger) || is_in_use {
            continue;
        }
        let states = directory::read_all(&directory)?;
        let foreign = states.iter().filter(|(name, state)| !fits(file, name, state));
        let foreign: Vec<_> = foreign.map(|(name, _)| name.clone()).collect();
        let counted = file.experiments.iter().filter(|it| counts::file(&directory, it).exists());
        let fitting = states.len() - foreign.len() + counted.count();
        if states.is_empty() || fitting > 0 {
            vacant.push((fitting, Part { directory, foreign }));
        }
    }
    let best = vacant.into_iter().max_by_key(|(fitting, _)| *fitting).map(|(_, part)| part);
    Ok(best.unwrap_or_else(|| {
        let name = file.path.file_stem().unwrap_or_default().to_string_lossy();
        Part { directory: unused(state_dir, &name), foreign: Vec::new() }
    }))
}

/// The part whose proxy a command that names this file means. A file with no part of its own may
/// be a copy of a running proxy's, such as the one that a pipeline is about to install.
pub(super) fn locate_for_command(state_dir: &Path, file: &Outline) -> io::Result<PathBuf> {
    let own = locate(state_dir, file)?.directory;
    if Owner::read(&own)?.is_none() {
        for part in parts(state_dir)? {
            let owner = Owner::read(&part)?;
            if owner.is_some_and(|it| it.has_the_addresses_of(file)) && Lock::is_held(&part)? {
                return Ok(part);
            }
        }
    }
    Ok(own)
}

/// Finds the file's part, and tries for its lock, which is `None` if another process holds it.
pub(super) fn claim(
    state_dir: &Path,
    file: &Outline,
) -> io::Result<(PathBuf, io::Result<Option<Lock>>)> {
    let turn = wait_for_turn(state_dir);
    let Part { directory, foreign } = locate(state_dir, file)?;
    let lock = turn.and_then(|_turn| {
        let Some(lock) = Lock::take(&directory)? else { return Ok(None) };
        // Before the record, so that a crash never leaves them to be deleted as this file's.
        if !foreign.is_empty() {
            lock.move_states(&foreign, &unused(state_dir, UNCLAIMED))?;
        }
        Owner::record(&directory, file)?;
        Ok(Some(lock))
    });
    Ok((directory, lock))
}

fn wait_for_turn(state_dir: &Path) -> io::Result<File> {
    create_durably(state_dir)?;
    let file = File::options().create(true).append(true).open(state_dir.join(LOCK))?;
    file.lock()?;
    Ok(file)
}

/// Whether a state with no known owner can be this file's.
fn fits(file: &Outline, route: &Name, stored: &io::Result<Vec<u8>>) -> bool {
    let Some(&has_rollout) = file.routes.get(route) else { return false };
    match stored.as_ref().ok().and_then(|text| State::decode(route, text).ok()) {
        Some(state) if state.stage == Stage::Removing => file.backends.contains(&state.from),
        Some(state) => {
            let has = |backend| file.backends.contains(backend);
            has_rollout && (has(state.serving()) || has(&state.canary))
        }
        None => has_rollout,
    }
}

fn unused(state_dir: &Path, name: &str) -> PathBuf {
    // The suffix keeps a name such as `..` from leading anywhere else.
    let name: String = name.chars().take(50).collect();
    let mut paths = (1_u64..).map(|number| state_dir.join(PARTS).join(format!("{name}-{number}")));
    paths.find(|path| !path.exists()).unwrap_or_default()
}
