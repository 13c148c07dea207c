//! Reads an Ingress's settings one by one, so that a broken one keeps its last good value and harms no other.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{INVALID, Surroundings, Translation, backend_name};
use crate::k8s::objects::{Ingress, Key, LastGood, Path, Service};
use crate::model::{Name, Port};

pub(super) const LONGEST_SETTING: usize = 16 << 10;
/// The name under which the ConfigMap's entry is remembered.
pub(super) const CONFIGMAP: &str = "configmap";

pub(super) struct Reader<'a> {
    pub(super) key: &'a Key,
    pub(super) ingress: &'a Ingress,
    pub(super) cluster: &'a dyn Surroundings,
    pub(super) out: Translation,
    memory: [Option<&'a LastGood>; 2],
    reads: RefCell<BTreeSet<Key>>,
}

/// A Service of the Ingress's own namespace, and the variant that it is.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Destination {
    pub(super) variant: Name,
    pub(super) service: Arc<str>,
    pub(super) port: Port,
}

impl From<&Path> for Destination {
    fn from(path: &Path) -> Self {
        Self {
            variant: Name::of_object(&path.service),
            service: path.service.clone(),
            port: path.port.clone(),
        }
    }
}

/// How strictly a setting's text is held to the cluster as it is now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// A Service that does not exist is taken for a typo.
    New,
    /// It has been served, so a Service that does not exist was deleted, and has no endpoints.
    Served,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        key: &'a Key,
        ingress: &'a Ingress,
        memory: [Option<&'a LastGood>; 2],
        cluster: &'a dyn Surroundings,
    ) -> Self {
        Self {
            key,
            ingress,
            cluster,
            out: Translation::default(),
            memory,
            reads: RefCell::default(),
        }
    }

    pub(super) fn fault(&mut self, reason: &'static str, message: String) {
        self.out.faults.push((reason, message));
    }

    pub(super) fn annotation<T>(
        &mut self,
        name: &str,
        parse: impl FnMut(&Self, &str, Proof) -> Result<T, String>,
    ) -> Option<T> {
        self.setting(name, self.ingress.annotation(name)?, parse)
    }

    pub(super) fn setting<T>(
        &mut self,
        name: &str,
        text: &str,
        mut parse: impl FnMut(&Self, &str, Proof) -> Result<T, String>,
    ) -> Option<T> {
        let text = trimmed(text);
        let proof =
            if self.remembered(name).any(|good| good == text) { Proof::Served } else { Proof::New };
        let parsed = match text.len() {
            0..=LONGEST_SETTING => parse(self, text, proof),
            _ => Err(format!("it is longer than {} KiB", LONGEST_SETTING >> 10)),
        };
        let error = match parsed {
            Ok(value) => {
                self.out.last_good.push((name.into(), text.into()));
                return Some(value);
            }
            Err(error) => error,
        };
        let kept = self.keep(name, text, parse);
        let outcome = if kept.is_some() { "its last good value stays" } else { "it is ignored" };
        if name == CONFIGMAP {
            self.out.fault_of_weights = Some(format!("{}: {error} ({outcome})", self.key.name));
        } else {
            self.fault(INVALID, format!("{name}: {error} ({outcome})"));
        }
        kept
    }

    /// The setting's last good value, in place of the `broken` text.
    pub(super) fn keep<T>(
        &mut self,
        name: &str,
        broken: &str,
        mut parse: impl FnMut(&Self, &str, Proof) -> Result<T, String>,
    ) -> Option<T> {
        self.out.has_fallen_back = true;
        let (mark, digest) = (LastGood::mark(name), digest(broken));
        let text = LastGood::in_place_of(self.memory, name, &digest)?;
        self.out.last_good.extend([(name.into(), text.into()), (mark.into(), digest.into())]);
        parse(self, text, Proof::Served).ok()
    }

    pub(super) fn remembers(&self, name: &str) -> bool {
        self.remembered(name).next().is_some()
    }

    fn remembered(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.memory.into_iter().flatten().filter_map(|memory| memory.get(name))
    }

    pub(super) fn service(&self, name: &str) -> Option<&'a Service> {
        let key = self.key.sibling(name);
        let service = self.cluster.service(&key);
        self.reads.borrow_mut().insert(key);
        service
    }

    /// Reads `service` or `service:port`. Without a port it is the path's, or else the Service's only one.
    pub(super) fn destination(
        &self,
        written: &str,
        path: &Path,
        proof: Proof,
    ) -> Result<Destination, String> {
        let written = written.to_ascii_lowercase();
        let (name, port) = match written.split_once(':') {
            Some((name, port)) => (name, Some(port.parse::<Port>()?)),
            None => (&*written, None),
        };
        let port =
            port.unwrap_or_else(|| match self.service(name).filter(|_| *name != *path.service) {
                Some(service @ Service { ports, .. })
                    if service.port(&path.port).is_none() && ports.len() == 1 =>
                {
                    Port::Number(ports[0].number)
                }
                _ => path.port.clone(),
            });
        let destination = Destination { variant: written.parse()?, service: name.into(), port };
        match self.check(&destination) {
            Err(error) if proof == Proof::New && *name != *path.service => Err(error),
            _ => Ok(destination),
        }
    }

    pub(super) fn check(&self, destination: &Destination) -> Result<(), String> {
        self.service(&destination.service);
        self.cluster.check_backend(&self.key.sibling(&destination.service), &destination.port)
    }

    /// Whether two ports of one Service are the same, though one is a name and one a number.
    pub(super) fn is_same(&self, a: &Destination, b: &Destination) -> bool {
        let number = |it: &Destination| Some(self.service(&it.service)?.port(&it.port)?.number);
        a.service == b.service
            && (a.port == b.port || number(a).is_some() && number(a) == number(b))
    }

    /// The backend for a destination of the route.
    pub(super) fn backend(&mut self, destination: &Destination) -> Name {
        let service = self.key.sibling(&destination.service);
        let name = backend_name(&service, &destination.port);
        self.out.uses.push((service, destination.port.clone()));
        name
    }

    pub(super) fn finish(mut self) -> Translation {
        self.out.last_good.sort();
        self.out.last_good.shrink_to_fit();
        self.out.reads = Vec::from_iter(self.reads.into_inner());
        self.out.reads.shrink_to_fit();
        self.out
    }
}

pub(super) fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']).trim_end()
}

pub(super) fn digest(broken: &str) -> String {
    format!("{:x}", xxh3_64(broken.as_bytes()))
}
