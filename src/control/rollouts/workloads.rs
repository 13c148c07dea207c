//! A workload's rollout divides backends, on whichever routes use them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Registry;
use crate::control::Control;
use crate::model::{self, Name, Release};
use crate::rollout::Fleet;
use crate::upstream::Backend;

/// A Deployment or StatefulSet, as far as traffic is concerned.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Workload {
    Declared {
        release: Release,
        fleet: Fleet,
        /// Each backend of the stable pods, paired with the backend of the canary's pods.
        backends: Vec<[Name; 2]>,
    },
    /// The rollout cannot be run now, and its state is to be kept.
    Dormant,
    /// The workload no longer has a rollout.
    Ordinary,
}

#[derive(Default)]
pub(super) struct Workloads {
    /// Every route as declared, since any may come to be divided. `None` while workloads are off.
    routes: Option<BTreeMap<Name, model::Route>>,
    /// For each backend of stable pods, the rollout and the backend of its canary.
    by_backend: HashMap<Name, [Name; 2]>,
}

impl Workloads {
    pub(super) fn remember(&mut self, route: &model::Route) {
        if let Some(routes) = self.routes.as_mut().filter(|all| all.get(&route.name) != Some(route))
        {
            routes.insert(route.name.clone(), route.clone());
        }
    }

    pub(super) fn forget(&mut self, route: &Name) {
        self.routes.as_mut().map(|routes| routes.remove(route));
    }

    pub(super) fn concern(&self, route: &model::Route) -> bool {
        let mut variants = route.rules.iter().flat_map(|rule| &rule.variants);
        variants.any(|variant| self.by_backend.contains_key(&variant.backend))
    }
}

impl Registry {
    /// Call this after the route's own rollout has divided the rule: its sides may be workloads.
    pub(super) fn divide_by_workloads(&self, rule: &mut model::Rule) {
        let governed = rule.variants.iter().filter_map(|variant| {
            let [rollout, canary] = self.workloads.by_backend.get(&variant.backend)?;
            let routing = &self.entries.get(rollout)?.applied.as_ref()?.routing;
            Some((variant.name.clone(), canary, routing))
        });
        let governed: Vec<_> = governed.collect();
        let is_alone = governed.len() == 1;
        for (variant, canary, routing) in governed {
            routing.apply_to_workload(rule, &variant, canary, is_alone);
        }
    }
}

impl Control {
    /// Turns on rollouts of workloads. Call this before any route is set.
    pub(crate) fn allow_workloads(&mut self) {
        self.rollouts.workloads.routes.get_or_insert_default();
    }

    /// Sets a workload, or with `None` removes it, as of the next `publish`. Set its backends'
    /// endpoints before that, and remove the backends that it no longer names after.
    pub(crate) fn set_workload(&mut self, name: &Name, workload: Option<Workload>) {
        let registry = &mut self.rollouts;
        let is_declared = matches!(workload, Some(Workload::Declared { .. }));
        if !is_declared && !registry.entries.contains_key(name) {
            return;
        }
        let entry = registry.entries.entry(name.clone()).or_default();
        if entry.workload != workload {
            entry.workload = workload;
            registry.stale.insert(name.clone());
            registry.changes.send_replace(());
        }
    }

    /// The backends of a workload's stable pods, and those of its canary's.
    pub(crate) fn workload_backends(&self, name: &Name) -> [Vec<Arc<Backend>>; 2] {
        let pairs = self.rollouts.entries.get(name).map_or(&[][..], |entry| entry.backends());
        [0, 1].map(|side| {
            let known = pairs.iter().filter_map(|pair| self.backends.get(&pair[side]));
            known.map(|managed| managed.backend.clone()).collect()
        })
    }

    /// Rebuilds the routes that use the workload, if its routing or its backends have changed.
    pub(super) fn reconcile_workload(&mut self, name: &Name) {
        let Registry { entries, workloads, defaults, turn, .. } = &mut self.rollouts;
        let Some(entry) = entries.get_mut(name) else { return };
        let has_moved = entry.refresh(name, defaults, *turn);
        let before = workloads.by_backend.extract_if(|_, [rollout, _]| rollout == name);
        let before: BTreeMap<_, _> = before.collect();
        let now = entry
            .backends()
            .iter()
            .map(|[stable, canary]| (stable.clone(), [name.clone(), canary.clone()]));
        let now: BTreeMap<_, _> = now.collect();
        workloads.by_backend.extend(now.clone());
        if !has_moved && before == now {
            return;
        }
        let uses = |route: &&model::Route| {
            let mut variants =
                route.rules.iter().flat_map(|rule| rule.variants.iter().chain(&rule.spares));
            // A rollout in the file can call on any backend.
            route.release.is_some() && route.object.is_none()
                || variants
                    .any(|it| before.contains_key(&it.backend) || now.contains_key(&it.backend))
        };
        let routes: Vec<_> =
            workloads.routes.iter().flat_map(BTreeMap::values).filter(uses).cloned().collect();
        routes.iter().for_each(|route| self.set_route(route));
    }
}
