//! The TLS Secrets that served Ingresses name. No other Secret is kept.

use std::collections::{BTreeSet, HashMap};

use super::claims::{Claims, Rank};
use super::multi::Multi;
use crate::k8s::objects::{Ingress, Key};
use crate::k8s::translate::is_canary;
use crate::model::Host;
use crate::tls::{Certificate, Identity};

pub(super) struct Certificates {
    default: Option<Key>,
    /// For each Secret, the Ingresses that name it.
    users: Multi<Key, Key>,
    read: HashMap<Key, Secret>,
    unread: BTreeSet<Key>,
    /// For each Ingress, the hosts of each Secret that it may serve.
    granted: HashMap<Key, Grant>,
    changed: bool,
}

#[derive(PartialEq)]
struct Grant(Rank, Vec<(Key, Vec<Host>)>);

#[derive(Default)]
struct Secret {
    /// It outlasts a broken renewal, and a deletion that is meant to force one.
    last_good: Option<Identity>,
    fault: Option<String>,
}

fn secrets(key: &Key, ingress: Option<&Ingress>) -> Vec<Key> {
    // A canary's copy of the TLS section has no effect.
    let tls =
        ingress.filter(|ingress| !is_canary(ingress)).into_iter().flat_map(|ingress| &ingress.tls);
    tls.map(|tls| key.sibling(&tls.secret)).collect()
}

impl Certificates {
    pub(super) fn new(default: Option<Key>) -> Self {
        let (users, read, granted) = Default::default();
        Self {
            unread: default.iter().cloned().collect(),
            default,
            users,
            read,
            granted,
            changed: false,
        }
    }

    pub(super) fn wants(&self, secret: &Key) -> bool {
        !self.users.get(secret).is_empty() || self.default.as_ref() == Some(secret)
    }

    pub(super) fn unread(&self) -> impl Iterator<Item = &Key> {
        self.unread.iter()
    }

    pub(super) fn replace(&mut self, key: &Key, old: Option<&Ingress>, new: Option<&Ingress>) {
        let old = secrets(key, old);
        old.iter().for_each(|secret| self.users.remove(secret, key));
        for secret in secrets(key, new) {
            self.users.insert(&secret, key);
            if !self.read.contains_key(&secret) {
                self.unread.insert(secret);
            }
        }
        for secret in &old {
            if !self.wants(secret) {
                self.read.remove(secret);
                self.unread.remove(secret);
            }
        }
    }

    pub(super) fn set_secret(
        &mut self,
        key: &Key,
        contents: Option<Result<Identity, String>>,
        stale: &mut BTreeSet<Key>,
    ) {
        if !self.wants(key) {
            return;
        }
        self.unread.remove(key);
        let secret = self.read.entry(key.clone()).or_default();
        match contents.unwrap_or_else(|| Err("it does not exist".to_owned())) {
            Ok(identity) => {
                self.changed |= secret.last_good.as_ref() != Some(&identity);
                (secret.last_good, secret.fault) = (Some(identity), None);
            }
            Err(fault) => secret.fault = Some(fault),
        }
        stale.extend(self.users.get(key).iter().cloned());
    }

    /// Notes which of its certificates an Ingress may serve, and says what is wrong with the others.
    pub(super) fn grant(
        &mut self,
        key: &Key,
        ingress: Option<&Ingress>,
        claims: &Claims,
    ) -> Vec<(&'static str, String)> {
        let mut faults = Vec::new();
        let grant = ingress.filter(|ingress| !ingress.tls.is_empty() && !is_canary(ingress)).map(
            |ingress| {
                let sections = ingress.tls.iter().map(|tls| {
                    let secret = key.sibling(&tls.secret);
                    faults.extend(self.fault(&secret).map(|fault| ("InvalidSecret", fault)));
                    let mut hosts = tls.hosts.clone();
                    hosts.retain(|host| {
                        *host != Host::Any
                            && claims
                                .check_host(&key.namespace, host)
                                .map_err(|fault| faults.push(("Conflict", fault)))
                                .is_ok()
                    });
                    (secret, hosts)
                });
                Grant(Rank::of(key, ingress), sections.collect())
            },
        );
        if self.granted.get(key) != grant.as_ref() {
            self.changed = true;
            match grant {
                Some(grant) => self.granted.insert(key.clone(), grant),
                None => self.granted.remove(key),
            };
        }
        faults
    }

    fn fault(&self, key: &Key) -> Option<String> {
        let Secret { last_good, fault } = self.read.get(key)?;
        let outcome =
            if last_good.is_some() { "; its last good certificate is still served" } else { "" };
        Some(format!("the Secret {:?} cannot be used: {}{outcome}", key.name, fault.as_ref()?))
    }

    pub(super) fn fault_of_default(&self) -> Option<String> {
        self.fault(self.default.as_ref()?)
    }

    /// All of them, the oldest Ingress's first, if any has changed.
    pub(super) fn take_changed(&mut self, share_hosts: bool) -> Option<Vec<Certificate>> {
        std::mem::take(&mut self.changed).then(|| {
            let mut grants: Vec<_> = self.granted.values().collect();
            grants.sort_by_key(|grant| &grant.0);
            let default = self.default.clone().map(|secret| (secret, vec![Host::Any]));
            let sections = grants.into_iter().flat_map(|grant| &grant.1).chain(&default);
            let certificate = |(secret, hosts): &(Key, Vec<Host>)| {
                Some(Certificate {
                    identity: self.read.get(secret)?.last_good.clone()?,
                    hosts: hosts.clone(),
                    tenant: (!share_hosts).then(|| secret.namespace.clone()),
                })
            };
            sections.filter_map(certificate).collect()
        })
    }
}
