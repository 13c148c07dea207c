//! What every replica knows of rollouts: their declarations, their stored state, and its own counts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::Control;
use crate::model::{self, Name, Release};
use crate::rollout::{Course, MUTED_FOR, Order, Pods, Report, State, Status, Trial};
use crate::upstream::Backend;

/// A count that nobody took for longer may span steps, and the test holds only for short stretches.
const OLDEST_SAMPLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Book {
    entries: BTreeMap<Name, Entry>,
    /// Those whose route or status is behind.
    stale: BTreeSet<Name>,
    /// Ticks when there is an order or a declaration for the pilot to look at.
    news: watch::Sender<()>,
}

#[derive(Default)]
struct Entry {
    /// As its source declared it.
    route: Option<model::Route>,
    /// The last that could be read.
    stored: Option<State>,
    unreadable: Option<String>,
    order: Option<Order>,
    /// What the table was built from.
    applied: Option<Applied>,
    counting: Option<Counting>,
}

#[derive(PartialEq)]
struct Applied {
    run: u32,
    epoch: u32,
    course: Course,
}

struct Counting {
    trial: Arc<Trial>,
    taken: Instant,
    unmuted: Instant,
}

/// One rollout, as the pilot needs it.
pub(super) struct Listing {
    pub(super) name: Name,
    pub(super) declared: Declared,
    pub(super) stored: Option<State>,
    pub(super) order: Option<Order>,
}

pub(super) enum Declared {
    Release(Release),
    /// The route has no rollout, and means this variant.
    Plain(Name),
    /// The route has no rollout, and nothing that the state could apply to.
    Unrelated,
    NoRoute,
}

impl Book {
    pub(super) fn trial(&self, rollout: &Name) -> Option<Arc<Trial>> {
        Some(self.entries.get(rollout)?.counting.as_ref()?.trial.clone())
    }

    pub(super) fn route_went(&mut self, name: &Name) {
        if let Some(entry) = self.entries.get_mut(name) {
            (entry.route, entry.applied, entry.counting) = (None, None, None);
            self.stale.insert(name.clone());
        }
    }
}

impl Entry {
    fn declared(&self) -> Declared {
        let Some(route) = &self.route else { return Declared::NoRoute };
        if let Some(release) = &route.release {
            return Declared::Release(Release::clone(release));
        }
        let live: BTreeSet<_> = route.rules.iter().flat_map(model::Rule::live_variants).collect();
        let divided = self.stored.as_ref().and_then(|state| live.get(&state.from));
        match divided.or(live.first().filter(|_| live.len() == 1)) {
            Some(variant) => Declared::Plain((*variant).clone()),
            None => Declared::Unrelated,
        }
    }

    /// The stored state, as the present declaration bends it.
    fn state(&self) -> Option<State> {
        match self.declared() {
            Declared::Release(release) => Some(State::under(self.stored.as_ref(), &release)),
            Declared::Plain(variant) => Some(self.stored.as_ref()?.removed(&variant)),
            Declared::Unrelated | Declared::NoRoute => None,
        }
    }

    fn to_apply(&self, name: &Name) -> Option<Applied> {
        let (state, release) = (self.state()?, self.route.as_ref()?.release.as_ref());
        let settings = release.filter(|_| self.unreadable.is_none()).map(|it| &*it.settings);
        Some(Applied {
            run: state.run,
            epoch: state.epoch,
            course: Course::new(name, &state, settings),
        })
    }

    fn status(&self, name: &Name) -> Option<Status> {
        let status = Status::new(name, &self.state()?);
        Some(match &self.unreadable {
            Some(problem) => status.blocked(problem),
            None => status,
        })
    }
}

impl Control {
    /// What the store holds. It takes effect when the route is next set, or at `publish`. State that
    /// is there from the start must be set before its route is.
    pub(crate) fn set_rollout_state(&mut self, name: &Name, state: Option<Result<State, String>>) {
        let entry = self.rollouts.entries.entry(name.clone()).or_default();
        (entry.stored, entry.unreadable) = match state.transpose() {
            Ok(state) => (state, None),
            // What was promoted goes on serving.
            Err(problem) => (entry.stored.take(), Some(problem)),
        };
        self.rollouts.stale.insert(name.clone());
    }

    /// Leaves an order for the pilot, on whichever replica that is or will be.
    pub(crate) fn order(&mut self, name: &Name, order: Option<Order>) {
        if let Some(entry) = self.rollouts.entries.get_mut(name).filter(|it| it.order != order) {
            entry.order = order;
            self.rollouts.news.send_replace(());
        }
    }

    pub(crate) fn has_rollouts(&self) -> bool {
        !self.rollouts.entries.is_empty()
    }

    /// What this replica has applied, and has counted since the last call.
    pub(crate) fn reports(&mut self) -> BTreeMap<String, Report> {
        let now = Instant::now();
        let reports = self.rollouts.entries.iter_mut().filter_map(|(name, entry)| {
            let (Applied { run, epoch, .. }, counting) =
                (entry.applied.as_ref()?, entry.counting.as_mut()?);
            let is_fresh = now - std::mem::replace(&mut counting.taken, now) <= OLDEST_SAMPLE;
            let sample = Some(counting.trial.take()).filter(|_| is_fresh).unwrap_or_default();
            // Users who were muted in a lost sample have never been heard.
            if !is_fresh || (now - counting.unmuted).as_secs() >= MUTED_FOR {
                counting.trial.unmute();
                counting.unmuted = now;
            }
            Some((name.to_string(), Report { run: *run, epoch: *epoch, sample }))
        });
        reports.collect()
    }

    /// The route as its rollout changes it, if it has or had one.
    pub(super) fn divide(&mut self, route: &model::Route) -> Option<model::Route> {
        let (name, book) = (&route.name, &mut self.rollouts);
        if route.release.is_none() && !book.entries.contains_key(name) {
            return None;
        }
        let entry = book.entries.entry(name.clone()).or_default();
        if entry.route.as_ref() != Some(route) {
            entry.route = Some(route.clone());
            book.news.send_replace(());
        }
        book.stale.insert(name.clone());
        entry.applied = entry.to_apply(name);
        let run = entry.state().filter(|it| it.run != 0 && it.stage.is_open()).map(|it| it.run);
        if entry.counting.as_ref().map(|counting| counting.trial.run) != run {
            let now = Instant::now();
            entry.counting = run.map(|run| Counting {
                trial: Arc::new(Trial::new(run)),
                taken: now,
                unmuted: now,
            });
        }

        let (course, mut route) = (&entry.applied.as_ref()?.course, route.clone());
        // In the file, a variant is a backend. No object's name lacks a slash.
        let of_file = |variant: &Name| {
            (!name.contains('/') && self.backends.contains_key(variant)).then(|| variant.clone())
        };
        route.rules.iter_mut().for_each(|rule| course.apply(rule, of_file));
        Some(route)
    }

    /// A rollout's baseline can be a backend that its route does not name, and so can vanish.
    pub(super) fn forget_in_rollouts(&mut self, backend: &Name) {
        let names = |state: &State| [&state.baseline, &state.canary].contains(&backend);
        let users =
            self.rollouts.entries.values().filter(|it| it.stored.as_ref().is_some_and(names));
        let routes: Vec<_> = users.filter_map(|entry| entry.route.clone()).collect();
        routes.iter().for_each(|route| self.set_route(route));
    }

    pub(super) fn settle_rollouts(&mut self) {
        if self.rollouts.stale.is_empty() {
            return;
        }
        let mut statuses = BTreeMap::clone(&self.live.rollouts.load());
        for name in self.rollouts.stale.clone() {
            let Some(entry) = self.rollouts.entries.get(&name) else { continue };
            let (status, problem) = (entry.status(&name), entry.unreadable.clone());
            let has_release = entry.route.as_ref().is_some_and(|route| route.release.is_some());
            let is_over = !has_release && entry.stored.is_none() && problem.is_none();
            if let Some(route) =
                entry.route.clone().filter(|_| entry.applied != entry.to_apply(&name))
            {
                self.set_route(&route);
            }
            if is_over {
                self.rollouts.entries.remove(&name);
            }
            self.set_problem(&format!("rollout {name}"), problem);
            match status {
                Some(status) => statuses.insert(name, Arc::new(status)),
                None => statuses.remove(&name),
            };
        }
        self.rollouts.stale.clear();
        self.live.rollouts.store(Arc::new(statuses));
    }

    pub(super) fn rollout_news(&self) -> watch::Receiver<()> {
        self.rollouts.news.subscribe()
    }

    /// All but those whose state cannot be read, which are left alone.
    pub(super) fn list_rollouts(&self) -> Vec<Listing> {
        let readable = self.rollouts.entries.iter().filter(|(_, entry)| entry.unreadable.is_none());
        let listings = readable.map(|(name, entry)| Listing {
            name: name.clone(),
            declared: match entry.declared() {
                // State that appeared after its route was set.
                Declared::NoRoute if self.routes.contains_key(name) => Declared::Unrelated,
                declared => declared,
            },
            stored: entry.stored.clone(),
            order: entry.order,
        });
        listings.collect()
    }

    /// The backends behind one side of a rollout, in the rules that it divides.
    pub(super) fn backends_of(&self, rollout: &Name, variant: &Name) -> Vec<Arc<Backend>> {
        let mut backends = Vec::new();
        for rule in self.routes.get(rollout).iter().flat_map(|route| &route.rules) {
            let plan = rule.plan.load();
            if plan.splitter.divisions().iter().any(|division| division.rollout == *rollout) {
                let named = plan.variants.iter().filter(|it| it.name() == variant);
                backends.extend(named.map(|variant| variant.backend.clone()));
            }
        }
        backends
    }

    /// Of the least ready of those backends.
    pub(super) fn pods_of(&self, rollout: &Name, variant: &Name) -> Pods {
        let backends = self.backends_of(rollout, variant);
        let pods =
            backends.iter().filter_map(|backend| Some(self.backends.get(&backend.name)?.pods()));
        pods.min_by_key(|pods| pods.ready).unwrap_or_default()
    }
}
