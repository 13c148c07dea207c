//! The weights ConfigMaps, by the routes that they give weights to and the experiments that they declare.
//!
//! A route is known here by its `weights_key`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::multi_map::MultiMap;
use super::problems::{Problem, Problems};
use crate::control::Control;
use crate::k8s::objects::{Fault, Reason, WeightsMap, experiment_of_key, routes_of_weights_key};
use crate::k8s::translate::parse_experiment;
use crate::model::{Experiment, Key, Kind, ObjectRef};

#[derive(Default)]
pub(super) struct WeightsMaps {
    maps: HashMap<Key, WeightsMap>,
    /// For each route, the maps that name it, the oldest first.
    naming: MultiMap<Key, (i64, Key)>,
    /// For each map, its keys that name no route.
    unknown: HashMap<Key, Vec<String>>,
    /// The maps whose keys must be checked again.
    stale: BTreeSet<Key>,
    /// The experiments that may have changed, by their keys. `None` for those that are not declared well.
    experiments: BTreeMap<Key, Option<Arc<Experiment>>>,
}

pub(super) struct Entry<'a> {
    pub(super) map: &'a Key,
    pub(super) uid: &'a Arc<str>,
    pub(super) text: &'a str,
}

impl Entry<'_> {
    pub(super) fn problem(self, fault: Fault) -> Problem {
        Problem::new(&ObjectRef::new(Kind::ConfigMap, self.map), self.uid, fault)
    }
}

impl WeightsMaps {
    /// Marks as stale only the routes whose entries changed, since one map may hold thousands.
    pub(super) fn set(
        &mut self,
        key: &Key,
        new: Option<WeightsMap>,
        stale: &mut BTreeSet<ObjectRef>,
    ) {
        let old = self.maps.remove(key);
        for (this, other, add) in [(&old, &new, false), (&new, &old, true)] {
            let Some(this) = this else { continue };
            let other = other.as_ref().filter(|other| other.uid == this.uid);
            for (name, text) in &this.splits {
                let other_text = other.and_then(|other| other.splits.get(name));
                if experiment_of_key(name).is_some()
                    && (other_text != Some(text) || other.is_none_or(|it| it.resets != this.resets))
                {
                    self.experiments.insert(key.sibling(name), None);
                    self.route_came_or_went(&key.sibling(name));
                    self.stale.insert(key.clone());
                }
                if other_text == Some(text) {
                    continue;
                }
                let route = key.sibling(name);
                if other_text.is_none() {
                    self.route_came_or_went(&route);
                    self.naming.set(&route, &(this.created, key.clone()), add);
                    self.stale.insert(key.clone());
                }
                stale.extend(routes_of_weights_key(&route));
            }
        }
        self.maps.extend(new.map(|new| (key.clone(), new)));
    }

    pub(super) fn route_came_or_went(&mut self, route: &Key) {
        self.stale.extend(self.naming.get(route).iter().map(|(_, map)| map.clone()));
    }

    pub(super) fn entry_for(&self, route: &Key) -> Option<Entry<'_>> {
        let (map, contents) = self.maps.get_key_value(&self.naming.get(route).first()?.1)?;
        Some(Entry { map, uid: &contents.uid, text: contents.splits.get(&*route.name)? })
    }

    pub(super) fn has_mistyped_key(&self, route: &Key) -> bool {
        let own = self.unknown.iter().filter(|(map, _)| map.namespace == route.namespace);
        own.flat_map(|(_, names)| names)
            .any(|name| strsim::osa_distance(&name.to_ascii_lowercase(), &route.name) <= 1)
    }

    /// Reports the keys that have no effect. True if the keys that name no route have changed.
    pub(super) fn reconcile(
        &mut self,
        exists: impl Fn(&ObjectRef) -> bool,
        problems: &mut Problems,
    ) -> bool {
        let mut changed = false;
        for key in std::mem::take(&mut self.stale) {
            let object = ObjectRef::new(Kind::ConfigMap, &key);
            let (mut found, mut unknown) = (Vec::new(), Vec::new());
            let map = self.maps.get(&key);
            for (map, name) in map.iter().flat_map(|map| map.splits.keys().map(move |it| (map, it)))
            {
                let mut report = |reason, message| {
                    let fault = Fault::new(reason, message).about([&**name]);
                    found.push(Problem::new(&object, &map.uid, fault))
                };
                let route = key.sibling(name);
                let routes = routes_of_weights_key(&route);
                let is_experiment =
                    experiment_of_key(name).is_some() && !routes.iter().any(&exists);
                if !is_experiment && !routes.iter().any(&exists) {
                    let kind = routes[0].kind.name();
                    let why = format!("the key {name:?} names no {kind} of this namespace");
                    report(Reason::UnknownIngress, why);
                    unknown.push(name.clone());
                } else if let Some(Entry { map: older, .. }) =
                    self.entry_for(&route).filter(|entry| *entry.map != key)
                {
                    let why =
                        format!("the weights of {name:?} come from the older ConfigMap {older}");
                    report(Reason::Conflict, why);
                } else if experiment_of_key(name).is_some() {
                    let parsed = is_experiment.then(|| parse_experiment(&route, &map.splits[name]));
                    if let Some(Err(why)) = &parsed {
                        report(Reason::InvalidSetting, format!("{name}: {why}"));
                    }
                    self.experiments.insert(route, parsed.and_then(Result::ok));
                }
            }
            problems.set(&object, found);
            changed |= self.unknown.remove(&key).unwrap_or_default() != unknown;
            self.unknown.extend((!unknown.is_empty()).then_some((key, unknown)));
        }
        changed
    }

    /// Tells `control` of the experiments that may have changed, and returns their keys.
    pub(super) fn declare_experiments(&mut self, control: &mut Control) -> Vec<Key> {
        let changed = std::mem::take(&mut self.experiments).into_iter().map(|(key, experiment)| {
            let label = experiment_of_key(&key.name).unwrap_or_default();
            let map = self.entry_for(&key).and_then(|entry| self.maps.get(entry.map));
            let reset = map.and_then(|map| map.resets.get(label)).copied().unwrap_or_default();
            let name = Experiment::name_in(Some(&key.namespace), label);
            control.set_experiment(&name, experiment.map(|it| (it, reset)));
            key
        });
        changed.collect()
    }
}
