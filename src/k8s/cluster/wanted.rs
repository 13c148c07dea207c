//! Which objects name each Secret or ConfigMap, and what has been read of it. No other is kept.

use std::collections::{BTreeSet, HashMap};

use super::multi_map::MultiMap;
use crate::model::{Key, ObjectRef};

pub(super) struct Wanted<T> {
    pub(super) users: MultiMap<Key, ObjectRef>,
    pub(super) read: HashMap<Key, T>,
    pub(super) unread: BTreeSet<Key>,
    /// A Secret that is kept though no object names it.
    pinned: Option<Key>,
}

impl<T> Default for Wanted<T> {
    fn default() -> Self {
        Self::with_pinned(None)
    }
}

impl<T> Wanted<T> {
    pub(super) fn with_pinned(pinned: Option<Key>) -> Self {
        let unread = pinned.iter().cloned().collect();
        Self { users: MultiMap::default(), read: HashMap::new(), unread, pinned }
    }

    pub(super) fn contains(&self, secret: &Key) -> bool {
        !self.users.get(secret).is_empty() || self.pinned.as_ref() == Some(secret)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.users.iter().map(|(secret, _)| secret).chain(&self.pinned)
    }

    pub(super) fn add(&mut self, secret: &Key, user: &ObjectRef) {
        self.users.insert(secret, user);
        self.unread.extend((!self.read.contains_key(secret)).then(|| secret.clone()));
    }

    pub(super) fn replace(&mut self, user: &ObjectRef, old: &[Key], new: &[Key]) {
        new.iter().for_each(|key| self.add(key, user));
        old.iter().filter(|key| !new.contains(key)).for_each(|key| self.remove(key, user));
    }

    pub(super) fn remove(&mut self, secret: &Key, user: &ObjectRef) {
        self.users.remove(secret, user);
        if !self.contains(secret) {
            self.read.remove(secret);
            self.unread.remove(secret);
        }
    }
}
