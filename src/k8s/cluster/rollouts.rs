//! What is stored for each rollout, by its name.

use std::collections::{BTreeMap, BTreeSet};

use super::problems::{Problem, Problems};
use crate::control::Control;
use crate::k8s::objects::{Fault, Reason, StoredRollout};
use crate::model::{Key, Kind, Name, ObjectRef};
use crate::rollout::{Promotion, State};

#[derive(Default)]
pub(super) struct Rollouts {
    records: BTreeMap<Name, StoredRollout>,
    /// The last readable state of each rollout whose state has become unreadable. It goes on serving.
    last_read: BTreeMap<Name, State>,
    /// The rollout whose state each ConfigMap holds.
    names: BTreeMap<Key, Name>,
    /// The ConfigMap, the name and the object of each rollout that has changed.
    stale: BTreeSet<(Key, Name, Option<ObjectRef>)>,
}

impl Rollouts {
    /// The last state that could be read, and why the present one cannot be.
    pub(super) fn get(&self, rollout: &str) -> (Option<&State>, Option<&String>) {
        match self.records.get(rollout).map(|record| record.state.as_ref()).transpose() {
            Ok(state) => (state, None),
            Err(why) => (self.last_read.get(rollout), Some(why)),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &StoredRollout> {
        self.records.values()
    }

    /// A running rollout is stored every few seconds, so its route is marked stale only if the
    /// translation reads what changed.
    pub(super) fn set(
        &mut self,
        map: Key,
        new: Option<StoredRollout>,
        stale: &mut BTreeSet<ObjectRef>,
    ) {
        let old = self.names.remove(&map).and_then(|name| self.records.remove(&name));
        let matters = old.as_ref().map(read_by_route) != new.as_ref().map(read_by_route);
        for StoredRollout { rollout, object, .. } in old.iter().chain(&new) {
            self.stale.insert((map.clone(), rollout.clone(), object.clone()));
            stale.extend(object.clone().filter(|object| matters && !object.kind.is_workload()));
        }
        if let Some(StoredRollout { rollout, state, .. }) = old {
            let before = state.ok().or(self.last_read.remove(&rollout));
            let is_unreadable = new.as_ref().is_some_and(|new| new.state.is_err());
            self.last_read.extend(before.filter(|_| is_unreadable).map(|state| (rollout, state)));
        }
        if let Some(new) = new {
            self.names.insert(map, new.rollout.clone());
            self.records.insert(new.rollout.clone(), new);
        }
    }

    /// The objects whose rollout's state has changed since the last reconciliation.
    pub(super) fn changed(&self) -> impl Iterator<Item = &ObjectRef> {
        self.stale.iter().filter_map(|(.., object)| object.as_ref())
    }

    pub(super) fn reconcile(&mut self, control: &mut Control, problems: &mut Problems) {
        for (key, rollout, object) in std::mem::take(&mut self.stale) {
            let map = ObjectRef { key, kind: Kind::ConfigMap };
            let record = self.records.get(&rollout);
            control.set_rollout_state(&rollout, record.map(|record| record.state.clone()));
            // Only a rollout of the file takes orders from its state: any other takes them from its
            // own object.
            if object.is_none() {
                control.order(&rollout, record.and_then(|record| record.order.clone()));
            }
            let unreadable = record.and_then(|StoredRollout { uid, state, .. }| {
                let why = state.as_ref().err()?.clone();
                Some(Problem::new(&map, uid, Fault::new(Reason::UnreadableState, why)))
            });
            problems.set(&map, unreadable);
        }
    }
}

fn read_by_route(record: &StoredRollout) -> Result<([&Name; 3], &Option<Promotion>), &String> {
    record
        .state
        .as_ref()
        .map(|state| ([&state.from, &state.baseline, &state.canary], &state.previous))
}
