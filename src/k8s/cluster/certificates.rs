//! The TLS Secrets that served Ingresses and Gateways name. No other Secret is kept.

use std::collections::{BTreeSet, HashMap};

use super::claims::{Claims, Rank};
use super::wanted::Wanted;
use crate::k8s::objects::{Fault, Ingress, Reason, covers};
use crate::k8s::translate::is_canary;
use crate::model::{Host, Key, ObjectRef};
use crate::tls::{Certificate, Identity};

#[derive(Default)]
pub(super) struct Certificates {
    default: Option<Key>,
    pub(super) secrets: Wanted<Secret>,
    /// For each Ingress, the hosts of each Secret that it may serve.
    granted: HashMap<Key, Grant>,
    changed: bool,
}

#[derive(PartialEq)]
struct Grant {
    rank: Rank,
    sections: Box<[(Key, Vec<Host>)]>,
    /// The sections for shared hosts on which another namespace was first, whose own certificates win.
    guest_sections: Box<[(Key, Vec<Host>)]>,
    /// The `www` twins that the Ingress redirects. They get any of its certificates that is valid for them.
    twins: Box<[Host]>,
}

#[derive(Default)]
pub(super) struct Secret {
    /// Kept through a broken renewal, and through a deletion that is meant to force a renewal.
    last_good: Option<Identity>,
    fault: Option<String>,
}

fn secrets(key: &Key, ingress: Option<&Ingress>) -> Vec<Key> {
    // A canary's copy of the TLS section has no effect.
    let tls =
        ingress.filter(|ingress| !is_canary(ingress)).into_iter().flat_map(|ingress| &ingress.tls);
    tls.filter(|tls| !tls.secret.is_empty()).map(|tls| key.sibling(&tls.secret)).collect()
}

impl Certificates {
    pub(super) fn new(default: Option<Key>) -> Self {
        Self { secrets: Wanted::with_pinned(default.clone()), default, ..Self::default() }
    }

    pub(super) fn replace(&mut self, key: &Key, old: Option<&Ingress>, new: Option<&Ingress>) {
        self.secrets.replace(&ObjectRef::ingress(key), &secrets(key, old), &secrets(key, new));
    }

    pub(super) fn set_secret(
        &mut self,
        key: &Key,
        contents: Option<Result<Identity, String>>,
        stale: &mut BTreeSet<ObjectRef>,
    ) {
        if !self.secrets.contains(key) {
            return;
        }
        self.secrets.unread.remove(key);
        let secret = self.secrets.read.entry(key.clone()).or_default();
        match contents.unwrap_or_else(|| Err("it does not exist".to_owned())) {
            Ok(identity) => {
                self.changed |= secret.last_good.as_ref() != Some(&identity);
                (secret.last_good, secret.fault) = (Some(identity), None);
            }
            Err(fault) => secret.fault = Some(fault),
        }
        stale.extend(self.secrets.users.get(key).iter().cloned());
    }

    /// Notes which of its certificates an Ingress may serve, and says what is wrong with the others.
    pub(super) fn grant(
        &mut self,
        key: &Key,
        ingress: Option<&Ingress>,
        twins: Box<[Host]>,
        claims: &Claims,
    ) -> Vec<Fault> {
        let mut faults = Vec::new();
        let ingress = ingress.filter(|ingress| !ingress.tls.is_empty() && !is_canary(ingress));
        let (mut sections, mut guest_sections) = (Vec::new(), Vec::new());
        for tls in ingress.iter().flat_map(|ingress| &ingress.tls) {
            let own = (!tls.secret.is_empty()).then(|| key.sibling(&tls.secret));
            let fault = own.as_ref().and_then(|secret| self.fault(secret));
            faults.extend(fault.map(|fault| Fault::new(Reason::InvalidSecret, fault)));
            // With the default certificate, the hosts count as having one, and so redirect to HTTPS.
            let Some(secret) = own.or_else(|| self.default.clone()) else { continue };
            let (mut hosts, mut as_guest) = (Vec::with_capacity(tls.hosts.len()), Vec::new());
            for host in tls.hosts.iter().filter(|host| **host != Host::Any) {
                match claims.check_host(&key.namespace, host) {
                    Err(why) => faults.push(Fault::new(Reason::Conflict, why)),
                    Ok(()) if claims.is_guest(&key.namespace, host) => as_guest.push(host.clone()),
                    Ok(()) => hosts.push(host.clone()),
                }
            }
            guest_sections.extend((!as_guest.is_empty()).then(|| (secret.clone(), as_guest)));
            sections.push((secret, hosts));
        }
        let (sections, guest_sections) = (sections.into(), guest_sections.into());
        let grant =
            ingress.map(|it| Grant { rank: Rank::of(key, it), sections, guest_sections, twins });
        if self.granted.get(key) != grant.as_ref() {
            self.changed = true;
            match grant {
                Some(grant) => self.granted.insert(key.clone(), grant),
                None => self.granted.remove(key),
            };
        }
        faults
    }

    /// The Secret's last good certificate, or `None` until the Secret has been read.
    pub(super) fn identity(&self, key: &Key) -> Option<Result<Identity, String>> {
        let Secret { last_good, fault } = self.secrets.read.get(key)?;
        Some(last_good.clone().ok_or_else(|| fault.clone().unwrap_or_default()))
    }

    pub(super) fn fault(&self, key: &Key) -> Option<String> {
        let Secret { last_good, fault } = self.secrets.read.get(key)?;
        let outcome =
            if last_good.is_some() { "; its last good certificate is still served" } else { "" };
        Some(format!("the Secret {:?} cannot be used: {}{outcome}", key.name, fault.as_ref()?))
    }

    pub(super) fn fault_of_default(&self) -> Option<String> {
        self.fault(self.default.as_ref()?)
    }

    fn of_twins(&self, grant: &Grant) -> impl Iterator<Item = (Key, Vec<Host>)> {
        grant.sections.iter().filter(|_| !grant.twins.is_empty()).filter_map(|(secret, _)| {
            let valid = self.secrets.read.get(secret)?.last_good.as_ref()?.hosts();
            let twins = grant.twins.iter().filter(|twin| covers(&valid, twin));
            Some((secret.clone(), twins.cloned().collect()))
        })
    }

    /// Every certificate, the oldest Ingress's first, or `None` if none has changed.
    pub(super) fn take_changed(&mut self, share_hosts: bool) -> Option<Vec<Certificate>> {
        std::mem::take(&mut self.changed).then(|| {
            let mut grants: Vec<_> = self.granted.values().collect();
            grants.sort_by_key(|grant| &grant.rank);
            let default = self.default.clone().map(|secret| (secret, vec![Host::Any]));
            let of_twins: Vec<_> = grants.iter().flat_map(|grant| self.of_twins(grant)).collect();
            let sections = grants.iter().flat_map(|grant| &grant.sections);
            let of_guests = grants.iter().flat_map(|grant| &grant.guest_sections);
            let sections = sections.chain(of_guests).chain(&of_twins).chain(&default);
            let certificate = |(secret, hosts): &(Key, Vec<Host>)| {
                Some(Certificate {
                    identity: self.secrets.read.get(secret)?.last_good.clone()?,
                    hosts: hosts.clone(),
                    tenant: (!share_hosts).then(|| secret.namespace.clone()),
                })
            };
            sections.filter_map(certificate).collect()
        })
    }
}
