//! The accounts and certificates under `acme/` in the state directory, which only its owner can read.
//!
//! Each file is a JSON object with a `version`. Version 1 of `accounts/DIGEST.json` has the other
//! fields of [`Account`], and version 1 of `certificates/HOST.json` those of [`Stored`]. The files are
//! small and seldom written, so the control thread does that itself.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use instant_acme::AccountCredentials;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::source::disk::{create_durably, read_file, write_secret};
use crate::tls::{Identity, Validity};

const VERSION: u64 = 1;
const ACCOUNTS: &str = "accounts";
const CERTIFICATES: &str = "certificates";

#[derive(Clone)]
pub(super) struct Store(PathBuf);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write {0}: {1}; make the state directory writable, or set `state_dir`")]
    Write(PathBuf, io::Error),
    #[error("{0} has version {1}, which a later Splitway wrote: run that one, or delete the file")]
    Later(PathBuf, u64),
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    contents: T,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Account {
    /// The address that the authority was last told.
    pub(super) email: String,
    pub(super) credentials: AccountCredentials,
}

/// The chain and its key are in one file, so that no crash leaves one without the other.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Stored {
    /// The URL of the authority that issued it.
    pub(super) directory: String,
    /// In PEM, as is the key.
    pub(super) chain: String,
    pub(super) key: String,
}

/// A certificate that can be served.
#[derive(Clone)]
pub(super) struct Issued {
    pub(super) stored: Stored,
    pub(super) identity: Identity,
    pub(super) validity: Validity,
}

impl Issued {
    pub(super) fn new(stored: Stored) -> Result<Self, String> {
        let identity = Identity::from_pem(stored.chain.as_bytes(), stored.key.as_bytes());
        let identity = identity.map_err(|error| error.to_string())?;
        let validity = identity.validity().ok_or("its dates cannot be read")?;
        Ok(Self { stored, identity, validity })
    }
}

impl Store {
    pub(super) fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("acme"))
    }

    /// Makes the directories, and fails unless a file can be written there.
    pub(super) fn prepare(&self) -> Result<(), Error> {
        for directory in [self.0.clone(), self.0.join(ACCOUNTS), self.0.join(CERTIFICATES)] {
            create_durably(&directory)
                .and_then(|()| fs::set_permissions(&directory, Permissions::from_mode(0o700)))
                .and_then(|()| tempfile::tempfile_in(&directory).map_err(|it| it.kind().into()))
                .map_err(|error| Error::Write(directory, error))?;
        }
        Ok(())
    }

    pub(super) fn read_account(&self, directory: &str) -> Result<Option<Account>, Error> {
        read(self.account_file(directory), Ok)
    }

    pub(super) fn write_account(&self, directory: &str, account: &Account) -> Result<(), Error> {
        self.write(self.account_file(directory), account)
    }

    pub(super) fn read_certificate(&self, host: &str) -> Result<Option<Issued>, Error> {
        read(self.certificate_file(host), Issued::new)
    }

    pub(super) fn write_certificate(&self, host: &str, issued: &Issued) -> Result<(), Error> {
        self.write(self.certificate_file(host), &issued.stored)
    }

    fn account_file(&self, directory: &str) -> PathBuf {
        self.0.join(ACCOUNTS).join(format!("{:016x}.json", xxh3_64(directory.as_bytes())))
    }

    fn certificate_file(&self, host: &str) -> PathBuf {
        self.0.join(CERTIFICATES).join(format!("{host}.json"))
    }

    fn write(&self, path: PathBuf, contents: impl Serialize) -> Result<(), Error> {
        self.prepare()?;
        let text = serde_json::to_string_pretty(&Versioned { version: VERSION, contents });
        let written =
            text.map_err(io::Error::from).and_then(|it| write_secret(&path, it.as_bytes()));
        written.map_err(|error| Error::Write(path, error))
    }
}

/// A damaged file counts as missing, since the authority can replace whatever it held.
fn read<T: DeserializeOwned, U>(
    path: PathBuf,
    check: impl FnOnce(T) -> Result<U, String>,
) -> Result<Option<U>, Error> {
    let Some(text) = read_file(&path).map_err(|error| Error::Read(path.clone(), error))? else {
        return Ok(None);
    };
    if let Ok(Versioned { version, contents: () }) = serde_json::from_slice(&text)
        && version > VERSION
    {
        return Err(Error::Later(path, version));
    }
    let parsed = serde_json::from_slice::<Versioned<T>>(&text).map_err(|error| error.to_string());
    let checked = parsed.and_then(|it| check(it.contents));
    Ok(checked.inspect_err(|error| tracing::warn!(path = %path.display(), error, "a damaged file will be replaced")).ok())
}
