//! Reads one version of the file and of the certificates that it names.

use std::path::Path;

use super::Inputs;
use crate::config::{Document, Error};
use crate::model::Host;
use crate::tls::{Certificate, Identity, IdentityError};

/// A version that has passed every check.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) document: Document,
    pub(crate) certificates: Vec<Certificate>,
    pub(super) inputs: Inputs,
}

/// Reads and checks everything, without using the network.
pub(crate) fn load(path: &Path) -> Result<Loaded, Error> {
    attempt(path).1
}

/// Also says what was read, since a change to any of it may mend an error.
pub(super) fn attempt(path: &Path) -> (Inputs, Result<Loaded, Error>) {
    let once = || {
        let mut inputs = Inputs::default();
        let version = read(path, &mut inputs);
        (inputs, version)
    };
    match once() {
        // A directory swapped in between two reads pairs the old certificate with the new key.
        (inputs, Err(_)) if !inputs.are_current() => once(),
        first => first,
    }
}

fn read(path: &Path, inputs: &mut Inputs) -> Result<Loaded, Error> {
    let name = path.display().to_string();
    let bytes = inputs.read(path).map_err(|message| Error::in_file(&name, &message))?;
    let document = Document::from_bytes(&name, bytes)?;
    let certificates = certificates(&document, path.parent().unwrap_or(path), inputs)?;
    Ok(Loaded { document, certificates, inputs: inputs.clone() })
}

fn certificates(
    document: &Document,
    directory: &Path,
    inputs: &mut Inputs,
) -> Result<Vec<Certificate>, Error> {
    let certificates = document.certificates.iter().enumerate().map(|(index, files)| {
        let error = |key: &str, path: &Path, message: &str| {
            let message = format!("{}: {message}", path.display());
            document.error_at(&["certificates", &index.to_string(), key], &message)
        };
        let (cert, key) = (directory.join(&files.cert), directory.join(&files.key));
        let cert_pem = inputs.read(&cert).map_err(|message| error("cert", &cert, &message))?;
        let key_pem = inputs.read(&key).map_err(|message| error("key", &key, &message))?;
        let identity = Identity::from_pem(&cert_pem, &key_pem).map_err(|fault| match fault {
            IdentityError::Certificate(message) => error("cert", &cert, &message),
            IdentityError::Key(message) => error("key", &key, &message),
        })?;

        let mut hosts = files.hosts.clone().unwrap_or_else(|| identity.hosts());
        if index == 0 {
            hosts.push(Host::Any);
        }
        if hosts.is_empty() {
            let message = "the certificate has no DNS name, so no client would get it: add `hosts`, or put it first";
            return Err(error("cert", &cert, message));
        }
        Ok(Certificate { hosts, identity })
    });
    certificates.collect()
}
