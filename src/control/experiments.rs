//! The experiments that are declared or joined, and this process's count of each.

mod exposures;
mod keeper;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use self::keeper::{Keeper, Store};
use super::Control;
use crate::experiment::{self, Micros, Status, Tracker};
use crate::model::{self, Experiment, Host, Name, Subject, did_you_mean};
use crate::table::Hosted;

/// For how long results wait for the stored counts, sooner than start from zero and jump.
const FIRST_READ: Duration = Duration::from_secs(2);

/// An experiment, and the hosts of a rule that has joined it.
type Joined = (Arc<Experiment>, Vec<Host>);

#[derive(Default)]
pub(super) struct Registry {
    /// Each with the time of the last order to start it again.
    declared: BTreeMap<Name, (Arc<Experiment>, Micros)>,
    /// By route. Where a declaration is broken, the routes have its last good version.
    joined: BTreeMap<Name, Vec<Joined>>,
    entries: BTreeMap<Name, Entry>,
    /// Those that their namespace has no room for.
    refused: Vec<Name>,
    is_stale: bool,
    /// Ticks when the keeper has something to do at once.
    changes: watch::Sender<()>,
}

struct Entry {
    tracker: Tracker,
    /// `None` once the experiment is gone, while its last counts wait to be stored.
    place: Option<Place>,
    /// The digest of the stored counts that the tracker's follow from.
    base: Option<u64>,
    /// When it is next stored, or read for what the other replicas have stored.
    due: Instant,
    shown_from: Instant,
}

#[derive(Default, PartialEq)]
struct Place {
    routes: BTreeSet<Name>,
    hosts: BTreeSet<Host>,
}

impl Registry {
    pub(super) fn set_route(&mut self, route: &model::Route) {
        let aliases = route.aliases.iter().flat_map(|aliases| &aliases.names);
        let joined = route.rules.iter().flat_map(|rule| {
            let hosts = rule.matches.iter().map(|it| &it.host).chain(aliases.clone()).cloned();
            rule.experiments.iter().map(move |it| (it.experiment.clone(), hosts.clone().collect()))
        });
        match Vec::from_iter(joined) {
            joined if joined.is_empty() => self.remove_route(&route.name),
            joined if self.joined.get(&route.name) == Some(&joined) => {}
            joined => {
                self.joined.insert(route.name.clone(), joined);
                self.is_stale = true;
            }
        }
    }

    pub(super) fn remove_route(&mut self, name: &Name) {
        self.is_stale |= self.joined.remove(name).is_some();
    }

    pub(super) fn hosted(&self) -> Vec<Hosted> {
        let hosted = |it: &Entry| Some((it.tracker.run.clone(), it.place.as_ref()?.hosts.clone()));
        self.entries.values().filter_map(hosted).collect()
    }

    fn wanted(&self) -> BTreeMap<Name, (Arc<Experiment>, Place)> {
        let declared = self.declared.iter();
        let declared =
            declared.map(|(name, (it, _))| (name.clone(), (it.clone(), Place::default())));
        let mut wanted = BTreeMap::from_iter(declared);
        for (route, joined) in &self.joined {
            for (experiment, hosts) in joined {
                let (experiment, place) = wanted
                    .entry(experiment.name.clone())
                    .or_insert_with(|| (experiment.clone(), Place::default()));
                place.routes.insert(route.clone());
                place.hosts.extend(hosts.iter().cloned());
                place.hosts.extend(experiment.goals.iter().filter_map(|(_, it)| it.host.clone()));
            }
        }
        wanted
    }
}

impl Control {
    /// Declares an experiment, with the time of the last order to start it again, or takes that back.
    /// It takes effect at the next `publish`.
    pub(crate) fn set_experiment(
        &mut self,
        name: &Name,
        declared: Option<(Arc<Experiment>, Micros)>,
    ) {
        let registry = &mut self.experiments;
        registry.is_stale |= registry.declared.get(name) != declared.as_ref();
        match declared {
            Some(declared) => registry.declared.insert(name.clone(), declared),
            None => registry.declared.remove(name),
        };
    }

    pub(crate) fn has_experiments(&self) -> bool {
        !self.experiments.entries.is_empty()
    }

    /// Each experiment, with the routes that have joined it and the time of its last order.
    pub(crate) fn experiments(
        &self,
    ) -> impl Iterator<Item = (&Arc<Experiment>, Vec<String>, Micros)> {
        self.experiments.entries.iter().filter_map(|(name, entry)| {
            let order = self.experiments.declared.get(name).map_or(0, |(_, order)| *order);
            Some((&entry.tracker.run.experiment, entry.routes()?, order))
        })
    }

    pub(crate) fn reset_experiment(&mut self, name: &str) -> Result<(), String> {
        let entries = &mut self.experiments.entries;
        let Some(entry) = entries.get_mut(name).filter(|entry| entry.place.is_some()) else {
            let advice = did_you_mean(name, entries.keys().map(|name| &**name));
            return Err(format!("unknown experiment {name:?}: {advice}"));
        };
        entry.tracker.reset_now(experiment::now());
        entry.due = Instant::now();
        self.experiments.changes.send_replace(());
        self.show_experiments(|own| **own == *name);
        Ok(())
    }

    /// True if the table must be built again.
    pub(super) fn reconcile_experiments(&mut self) -> bool {
        let registry = &mut self.experiments;
        if !std::mem::take(&mut registry.is_stale) {
            return false;
        }
        let (mut wanted, now) = (Vec::from_iter(registry.wanted()), experiment::now());
        // A new experiment never takes the place of one that is running.
        wanted.sort_by_key(|(name, _)| {
            registry.entries.get(name).is_none_or(|it| it.place.is_none())
        });
        registry.entries.values_mut().for_each(|entry| entry.place = None);
        let (mut running, mut refused) = (BTreeMap::<_, usize>::new(), Vec::new());
        for (name, (experiment, place)) in wanted {
            let count = running.entry(experiment.namespace.clone()).or_default();
            if *count == Experiment::MOST {
                refused.push(name);
                continue;
            }
            *count += 1;
            let order = registry.declared.get(&name).map_or(0, |(_, order)| *order);
            let entry = registry.entries.entry(name).or_insert_with(|| Entry::new(&experiment));
            let is_changed =
                entry.tracker.declare(&experiment, now) | entry.tracker.reset(order, now);
            if is_changed {
                entry.due = Instant::now();
            }
            entry.place = Some(place);
        }
        registry.changes.send_replace(());
        for name in std::mem::replace(&mut registry.refused, refused.clone()) {
            self.set_problem(Subject::Experiment(name), None);
        }
        for name in refused {
            let problem = format!(
                "its namespace has {} experiments already, so everyone gets the control",
                Experiment::MOST
            );
            self.set_problem(Subject::Experiment(name), Some(problem));
        }
        true
    }

    /// Works out again the results of those that `has_changed`, and of any that are not shown yet.
    pub(super) fn show_experiments(&mut self, has_changed: impl Fn(&Name) -> bool) {
        let (old, now) = (self.live.experiments.load_full(), Instant::now());
        let problems = self.live.problems.load_full();
        let shown = self.experiments.entries.iter_mut().filter(|(_, it)| it.shown_from <= now);
        let statuses = shown.filter_map(|(name, entry)| {
            let routes = entry.routes()?;
            let kept = old.get(name).filter(|_| !has_changed(name)).cloned();
            let status = kept.unwrap_or_else(|| {
                let problem =
                    problems.get(&Subject::Experiment(name.clone())).map(|it| it.1.clone());
                Arc::new(Status { problem, ..entry.tracker.status(routes) })
            });
            Some((name.clone(), status))
        });
        self.live.experiments.store(Arc::new(statuses.collect()));
    }
}

impl Entry {
    fn new(experiment: &Arc<Experiment>) -> Self {
        let (tracker, now) = (Tracker::new(experiment.clone(), rand::random()), Instant::now());
        Self { tracker, place: None, base: None, due: now, shown_from: now + FIRST_READ }
    }

    fn routes(&self) -> Option<Vec<String>> {
        Some(self.place.as_ref()?.routes.iter().map(ToString::to_string).collect())
    }
}
