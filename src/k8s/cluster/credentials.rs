//! The Secrets that guards and backends' TLS name. No other Secret is kept.
//!
//! Unlike a certificate, these have no last good value: deleting one must revoke what it allowed.

use std::collections::BTreeSet;

use super::multi_map::MultiMap;
use super::wanted::Wanted;
use crate::k8s::objects::{Cause, SecretData};
use crate::model::{Key, ObjectRef};
use crate::tls::Identity;

#[derive(Default)]
pub(super) struct Credentials {
    pub(super) secrets: Wanted<Result<SecretData, String>>,
    /// The Secrets that each route names.
    named: MultiMap<ObjectRef, Key>,
    /// Set for the commands, which read no Secret: one that is not known is taken to be usable.
    pub(super) are_assumed: bool,
}

impl Credentials {
    pub(super) fn add(&mut self, route: &ObjectRef, secret: &Key) {
        self.secrets.add(secret, route);
        self.named.insert(route, secret);
    }

    pub(super) fn replace(&mut self, route: &ObjectRef, secrets: &BTreeSet<Key>) {
        secrets.iter().for_each(|secret| self.add(route, secret));
        for secret in self.named.get(route).to_vec().iter().filter(|it| !secrets.contains(it)) {
            self.secrets.remove(secret, route);
            self.named.remove(route, secret);
        }
    }

    /// True if the Secret has changed.
    pub(super) fn set(
        &mut self,
        key: &Key,
        data: Option<Result<SecretData, String>>,
        stale: &mut BTreeSet<ObjectRef>,
    ) -> bool {
        let data = data.unwrap_or_else(|| Err("does not exist".to_owned()));
        if !self.secrets.contains(key) || self.secrets.read.get(key) == Some(&data) {
            return false;
        }
        self.secrets.unread.remove(key);
        self.secrets.read.insert(key.clone(), data);
        stale.extend(self.secrets.users.get(key).iter().cloned());
        true
    }

    /// The certificate that the Secret has for a backend, if it has a good one.
    pub(super) fn identity(&self, key: &Key) -> Option<Identity> {
        let data = self.get(key).ok()?;
        Identity::from_pem(data.get("tls.crt")?, data.get("tls.key")?).ok()
    }

    pub(super) fn assumes(&self, key: &Key) -> bool {
        self.are_assumed && !self.secrets.read.contains_key(key)
    }

    pub(super) fn get(&self, key: &Key) -> Result<&SecretData, Cause> {
        let data = self.secrets.read.get(key).ok_or(Cause::Unread)?;
        data.as_ref().map_err(|why| format!("the Secret {:?} {why}", key.name).into())
    }
}
