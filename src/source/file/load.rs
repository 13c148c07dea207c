//! Reads one version of the file and of the certificates and passwords that it names.

use std::collections::{BTreeMap, HashSet};
use std::os::unix;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::Inputs;
use crate::config::{Document, Error, Flags, TlsFiles};
use crate::guard::Passwords;
use crate::model::{
    Access, Address, Credentials, ErrorPages, ExposureLog, Guards, Host, Name, Notify, Protocol,
    Rollout, Route,
};
use crate::source::acme;
use crate::tls::{self, Authority, Certificate, Identity, IdentityError, Validity};
use crate::upstream::Transport;

/// A version that has passed every check.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(super) path: PathBuf,
    /// What it passed, and so what its later versions must.
    pub(super) check: Check,
    pub(crate) document: Document,
    pub(crate) certificates: Vec<Certificate>,
    /// Of those, and of the ones that are shown to backends, by their files as they are written.
    pub(super) validities: BTreeMap<String, Validity>,
    pub(super) acme: Option<acme::Wanted>,
    pub(super) transports: Vec<(Name, Transport)>,
    pub(super) notify: Vec<Notify>,
    pub(super) inputs: Inputs,
}

impl Loaded {
    /// As the file has it; a flag may say otherwise.
    pub(crate) fn state_dir(&self) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(&self.document.startup.state_dir)
    }

    pub(crate) fn state_dir_under(&self, flags: &Flags) -> PathBuf {
        flags.state_dir.clone().unwrap_or_else(|| self.state_dir())
    }

    /// Of the file's certificates, and of those that `[acme]` has stored in the file's state directory.
    pub(crate) fn all_validities(&self) -> Vec<(String, Validity)> {
        let stored = self.acme.iter().flat_map(|it| acme::stored_validities(&self.state_dir(), it));
        self.validities.clone().into_iter().chain(stored).collect()
    }

    /// The hosts for which `[acme]` can get no certificate, each in a sentence that says why.
    pub(crate) fn uncertified_hosts(&self) -> &[String] {
        self.acme.as_ref().map_or(&[], |wanted| &wanted.left_out)
    }
}

/// What is asked of a file beyond being valid, which depends on what else is served.
pub(super) type Check = fn(&Document) -> Result<(), Error>;

/// Reads and checks everything, without using the network. Backends may follow Services.
pub(crate) fn load(path: &Path) -> Result<Loaded, Error> {
    attempt(path, Document::check_complete).1
}

/// The same for a process with no other source, which cannot follow Services.
pub(crate) fn load_alone(path: &Path) -> Result<Loaded, Error> {
    attempt(path, Document::check_standalone).1
}

/// The same where a cluster may supply all the routes and certificates.
pub(crate) fn load_beside_cluster(path: &Path) -> Result<Loaded, Error> {
    attempt(path, |_| Ok(())).1
}

/// The file's own text, within the limits on its size but otherwise unchecked.
pub(crate) fn text_to_edit(path: &Path) -> Result<String, Error> {
    let name = path.display().to_string();
    let bytes = Inputs::default().read(path).map_err(|message| Error::in_file(&name, &message))?;
    Document::text_to_edit(&name, bytes)
}

/// Also says what was read, since a change to any of it may mend an error.
pub(super) fn attempt(path: &Path, check: Check) -> (Inputs, Result<Loaded, Error>) {
    let once = || {
        let mut inputs = Inputs::default();
        let version = read(path, check, &mut inputs);
        (inputs, version)
    };
    match once() {
        // A directory swapped in between two reads pairs the old certificate with the new key.
        (inputs, Err(_)) if !inputs.are_current() => once(),
        first => first,
    }
}

fn read(path: &Path, check: Check, inputs: &mut Inputs) -> Result<Loaded, Error> {
    let name = path.display().to_string();
    let bytes = inputs.read(path).map_err(|message| Error::in_file(&name, &message))?;
    let mut document = Document::from_bytes(&name, bytes)?;
    check(&document)?;
    let directory = path.parent().unwrap_or(path);
    let (checked, validities) = Default::default();
    let mut files = Files { document: &document, directory, inputs, checked, validities };
    let (certificates, transports) = (files.certificates()?, files.transports()?);
    let (acme, notify) = (files.acme(&certificates)?, files.notify()?);
    let rollout_defaults = files.rollout(&["rollout_defaults"], &document.rollout_defaults)?;
    let rollouts = document.routes.iter().filter_map(|route| {
        Some(files.rollout(&["routes", &route.name, "rollout"], &route.release.as_ref()?.settings))
    });
    let rollouts: Vec<_> = rollouts.collect::<Result<_, _>>()?;
    let policies = document.routes.iter().map(|it| Ok((files.guards(it)?, files.error_pages(it)?)));
    let policies: Vec<_> = policies.collect::<Result<_, Error>>()?;
    let validities = files.validities;
    for (route, loaded) in document.routes.iter_mut().zip(policies) {
        let policy = Arc::make_mut(&mut route.rules[0].policy);
        (policy.guards, policy.error_pages) = loaded;
    }
    for (release, rollout) in
        document.routes.iter_mut().flat_map(|it| &mut it.release).zip(rollouts)
    {
        release.settings = Arc::new(rollout);
    }
    document.rollout_defaults = rollout_defaults;
    locate_sockets(&mut document, directory)?;
    if let Some(ExposureLog::File(log)) = &mut document.settings.exposure_log {
        *log = directory.join(&log);
    }
    Ok(Loaded {
        path: path.to_owned(),
        check,
        document,
        certificates,
        validities,
        acme,
        transports,
        notify,
        inputs: inputs.clone(),
    })
}

/// Makes the path of each Unix socket absolute. The socket need not exist yet.
fn locate_sockets(document: &mut Document, directory: &Path) -> Result<(), Error> {
    let locate = |endpoint: &mut Address| {
        let Address::Unix(path) = endpoint else { return Ok(()) };
        let whole = path::absolute(directory.join(&path))
            .and_then(|whole| unix::net::SocketAddr::from_pathname(&whole).map(|_| whole));
        *path = whole
            .map_err(|error| format!("{} cannot be a socket: {error}", path.display()))?
            .into();
        Ok::<_, String>(())
    };
    let fault = document.backends.iter_mut().find_map(|(name, endpoints)| {
        Some((name.clone(), endpoints.iter_mut().try_for_each(locate).err()?))
    });
    fault.map_or(Ok(()), |(name, why)| {
        Err(document.error_at(&["backends", &name, "endpoints"], &why))
    })
}

/// Reads the files that a document names, and reports a fault at the line that names the file.
struct Files<'a> {
    document: &'a Document,
    directory: &'a Path,
    inputs: &'a mut Inputs,
    /// The htpasswd files that have been found good, of which many routes may name one.
    checked: HashSet<PathBuf>,
    validities: BTreeMap<String, Validity>,
}

impl Files<'_> {
    fn certificates(&mut self) -> Result<Vec<Certificate>, Error> {
        let certificates = self.document.certificates.iter().enumerate().map(|(index, files)| {
            let table = ["certificates", &index.to_string()];
            let identity = self.identity(&table, &files.cert, &files.key)?;
            let mut hosts = files.hosts.clone().unwrap_or_else(|| identity.hosts());
            if index == 0 {
                hosts.push(Host::Any);
            }
            if hosts.is_empty() {
                let message = "the certificate has no DNS name, so no client would get it: add `hosts`, or put it first";
                return Err(self.error(&table, "cert", &files.cert, message));
            }
            Ok(Certificate { hosts, identity, tenant: None })
        });
        certificates.collect()
    }

    fn acme(&mut self, from_files: &[Certificate]) -> Result<Option<acme::Wanted>, Error> {
        let Some(settings) = &self.document.acme else { return Ok(None) };
        let mut ca = None;
        if let Some(path) = settings.ca.as_deref().map(|ca| Path::new(ca.trim())) {
            let pem = ca.insert(self.read(&["acme"], "ca", path)?);
            tls::Client::new(Some(pem), None, None)
                .map_err(|why| self.error(&["acme"], "ca", path, &why))?;
        }
        Ok(Some(acme::Wanted::new(settings, ca, &self.document.routes, from_files)))
    }

    fn transports(&mut self) -> Result<Vec<(Name, Transport)>, Error> {
        let transports = self.document.backend_options.iter().map(|(name, options)| {
            let tls = options.tls.as_ref().map(|tls| self.client(tls)).transpose()?;
            Ok((name.clone(), Transport { http2: options.protocol == Protocol::Http2, tls }))
        });
        transports.collect()
    }

    fn notify(&mut self) -> Result<Vec<Notify>, Error> {
        let targets = self.document.notify.iter().enumerate().map(|(index, written)| {
            if let Some(url) = &written.url {
                return Ok(Notify::new(url.clone(), written.format));
            }
            let table = ["notify", &index.to_string()];
            let path = Path::new(written.url_file.as_deref().unwrap_or_default().trim());
            Notify::of_secret(&self.read(&table, "url_file", path)?, written.format)
                .map_err(|message| self.error(&table, "url_file", path, &message))
        });
        targets.collect()
    }

    /// The route's guards, with what their files hold.
    fn guards(&mut self, route: &Route) -> Result<Option<Arc<Guards>>, Error> {
        let Some(mut guards) = route.rules[0].policy.guards.as_deref().cloned() else {
            return Ok(None);
        };
        if let Some(auth) = &mut guards.basic_auth {
            let (table, path) =
                (["routes", &route.name, "basic_auth"], Path::new(auth.users.trim()));
            let text = String::from_utf8(self.read(&table, "users", path)?);
            let text =
                text.map_err(|_| "the file is not UTF-8: save it in that encoding".to_owned());
            let checked = text.and_then(|text| match self.checked.insert(path.to_owned()) {
                true => Passwords::parse(&text).map(|_| text),
                false => Ok(text),
            });
            auth.htpasswd =
                checked.map_err(|message| self.error(&table, "users", path, &message))?.into();
        }
        if let Some(clients) = &mut guards.client_certificate {
            let (table, path) =
                (["routes", &route.name, "client_certificate"], Path::new(clients.ca.trim()));
            let pem = self.read(&table, "ca", path)?;
            Authority::new(&pem).map_err(|message| self.error(&table, "ca", path, &message))?;
            clients.pem = pem.into();
        }
        Ok(Some(Arc::new(guards)))
    }

    /// The route's error pages, with what their files hold.
    fn error_pages(&mut self, route: &Route) -> Result<Option<Arc<ErrorPages>>, Error> {
        let Some(written) = &route.rules[0].policy.error_pages else { return Ok(None) };
        let (table, key) = (["routes", &route.name], "error_page");
        let pages = written.0.iter().map(|page| {
            let Some(path) = &page.file else { return Ok(page.clone()) };
            let body = self.read(&table, key, path)?;
            page.clone().with(body).map_err(|message| self.error(&table, key, path, &message))
        });
        Ok(Some(Arc::new(ErrorPages(pages.collect::<Result<_, _>>()?))))
    }

    /// The rollout at `table`, with the credentials that its webhooks' and checks' files hold.
    fn rollout(&mut self, table: &[&str], written: &Rollout) -> Result<Rollout, Error> {
        let mut rollout = written.clone();
        for (list, index, credentials) in rollout.credentials() {
            let index = index.to_string();
            let table = [table, &[list, &index, "credentials"]].concat();
            credentials.loaded = Some(self.access(&table, credentials)?);
        }
        Ok(rollout)
    }

    fn access(&mut self, table: &[&str], credentials: &Credentials) -> Result<Access, Error> {
        if credentials.secret.is_some() {
            let message = "only an annotation can name a Secret: mount it, and name its files";
            return Err(self.document.error_at(&[table, &["secret"]].concat(), message));
        }
        let username = credentials.username().map(|name| ("username".to_owned(), name.into()));
        let mut fields = BTreeMap::from_iter(username);
        for (key, field, path) in credentials.files() {
            fields.insert(field, self.read(table, key, Path::new(path))?);
        }
        let access =
            Access::new(&fields).map_err(|message| self.document.error_at(table, &message))?;
        if let Some(Err(message)) =
            access.ca.as_deref().map(|ca| tls::Client::new(Some(ca), None, None))
        {
            return Err(self.document.error_at(&[table, &["ca_file"]].concat(), &message));
        }
        Ok(access)
    }

    fn client(&mut self, tls: &TlsFiles) -> Result<tls::Client, Error> {
        let table = &tls.table.iter().map(String::as_str).collect::<Vec<_>>();
        let ca = tls.ca.as_ref().map(|ca| self.read(table, "ca", ca)).transpose()?;
        let identity = tls
            .cert_and_key
            .as_ref()
            .map(|[cert, key]| self.identity(table, cert, key))
            .transpose()?;
        let client = match tls.verify {
            true => tls::Client::new(ca.as_deref(), tls.server_name.clone(), identity),
            false => tls::Client::unverified(tls.server_name.clone(), identity),
        };
        client.map_err(|message| match &tls.ca {
            Some(ca) => self.error(table, "ca", ca, &message),
            None => self.document.error_at(table, &message),
        })
    }

    fn identity(&mut self, table: &[&str], cert: &Path, key: &Path) -> Result<Identity, Error> {
        let (cert_pem, key_pem) = (self.read(table, "cert", cert)?, self.read(table, "key", key)?);
        let identity = Identity::from_pem(&cert_pem, &key_pem).map_err(|fault| match fault {
            IdentityError::Certificate(message) => self.error(table, "cert", cert, &message),
            IdentityError::Key(message) => self.error(table, "key", key, &message),
        })?;
        self.validities.extend(identity.validity().map(|it| (cert.display().to_string(), it)));
        Ok(identity)
    }

    fn read(&mut self, table: &[&str], key: &str, path: &Path) -> Result<Vec<u8>, Error> {
        self.inputs
            .read(&self.directory.join(path))
            .map_err(|message| self.error(table, key, path, &message))
    }

    fn error(&self, table: &[&str], key: &str, path: &Path, message: &str) -> Error {
        let message = format!("{}: {message}", self.directory.join(path).display());
        self.document.error_at(&[table, &[key]].concat(), &message)
    }
}
