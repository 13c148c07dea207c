//! Pods and ReplicaSets, and whose they are. Any of them may be seen before its owner.

use std::collections::HashMap;

use crate::k8s::cluster::multi_map::MultiMap;
use crate::k8s::objects::PodRef;
use crate::k8s::objects::workloads::{Dependent, Owner, Pod, ReplicaSet};
use crate::model::{Key, Kind, ObjectRef};

#[derive(Default)]
pub(super) struct Dependents {
    sets: Index<ReplicaSet>,
    pods: Index<Pod>,
}

/// What an endpoint's pod is to one workload.
#[derive(Clone, Copy)]
pub(super) enum Membership<'a> {
    Own(&'a Pod),
    Foreign,
    Unseen,
}

impl Dependents {
    /// Returns the workloads that this changes.
    pub(super) fn set_replica_set(
        &mut self,
        key: Key,
        set: Option<Dependent<ReplicaSet>>,
    ) -> Vec<ObjectRef> {
        let owners = self.sets.set(key, set).into_iter();
        owners.filter_map(|(kind, key)| Some(ObjectRef { key, kind: kind? })).collect()
    }

    /// Returns the workloads that this changes.
    pub(super) fn set_pod(&mut self, key: Key, pod: Option<Dependent<Pod>>) -> Vec<ObjectRef> {
        let owners = self.pods.set(key, pod).into_iter();
        let workloads = owners.filter_map(|(kind, key)| match kind {
            Some(kind) => Some(ObjectRef { key, kind }),
            None => {
                let (owner, _) = self.sets.all.get(&key)?.owned()?;
                Some(ObjectRef { key: key.sibling(&owner.name), kind: owner.kind? })
            }
        });
        workloads.collect()
    }

    pub(super) fn of(&self, id: &ObjectRef, uid: &str) -> (Vec<&ReplicaSet>, Vec<&Pod>) {
        let own = (Some(id.kind), id.key.clone());
        let sets: Vec<_> = self.sets.of(&own, Some(uid)).collect();
        let mut pods: Vec<_> = self.pods.of(&own, Some(uid)).collect();
        for set in &sets {
            pods.extend(self.pods.of(&(None, id.key.sibling(&set.name)), None));
        }
        (sets, pods)
    }

    pub(super) fn deployment_of(&self, set: &Key) -> Option<Option<&str>> {
        Some(self.sets.all.get(set)?.owned().map(|(owner, _)| &*owner.name))
    }

    pub(super) fn membership(&self, id: &ObjectRef, wanted: &PodRef) -> Membership<'_> {
        let key = |name| Key { namespace: id.key.namespace.clone(), name: Clone::clone(name) };
        let (owner, pod) = match self.pods.all.get(&key(&wanted.name)).map(Dependent::owned) {
            None => return Membership::Unseen,
            Some(None) => return Membership::Foreign,
            Some(Some(owned)) => owned,
        };
        // A StatefulSet gives a pod of the new revision the name of the one that it replaces.
        if wanted.uid.as_ref().is_some_and(|uid| **uid != *pod.uid) {
            return Membership::Unseen;
        }
        let owner = match owner.kind {
            Some(_) => owner,
            None => match self.sets.all.get(&key(&owner.name)).map(Dependent::owned) {
                None => return Membership::Unseen,
                Some(None) => return Membership::Foreign,
                Some(Some((owner, _))) => owner,
            },
        };
        match owner.kind == Some(id.kind) && owner.name == id.key.name {
            true => Membership::Own(pod),
            false => Membership::Foreign,
        }
    }
}

/// An [`Owner`]'s kind, and its key.
type Parent = (Option<Kind>, Key);

struct Index<T> {
    all: HashMap<Key, Dependent<T>>,
    by_parent: MultiMap<Parent, Key>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { all: HashMap::new(), by_parent: MultiMap::default() }
    }
}

impl<T: PartialEq> Index<T> {
    /// Returns the dependent's former and present parents, or nothing if it has not changed.
    fn set(&mut self, key: Key, new: Option<Dependent<T>>) -> Vec<Parent> {
        let old = self.all.get(&key);
        if old == new.as_ref() {
            return Vec::new();
        }
        let [before, now] = [old, new.as_ref()].map(|dependent| {
            let (Owner { kind, name, .. }, _) = dependent?.owned()?;
            Some((*kind, Key { namespace: key.namespace.clone(), name: name.clone() }))
        });
        if before != now {
            before.iter().for_each(|parent| self.by_parent.remove(parent, &key));
            now.iter().for_each(|parent| self.by_parent.insert(parent, &key));
        }
        match new {
            Some(new) => self.all.insert(key, new),
            None => self.all.remove(&key),
        };
        before.into_iter().chain(now).collect()
    }

    /// A parent's dependents. With a `uid`, none that an earlier parent of the same name left behind.
    fn of<'a, 'u>(
        &'a self,
        parent: &Parent,
        uid: Option<&'u str>,
    ) -> impl Iterator<Item = &'a T> + use<'a, 'u, T> {
        let all = self.by_parent.get(parent).iter().filter_map(|key| self.all.get(key)?.owned());
        all.filter(move |(owner, _)| uid.is_none_or(|uid| *owner.uid == *uid)).map(|(_, it)| it)
    }
}
