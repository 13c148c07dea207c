//! One rollout in the registry.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Workload;
use super::counting::Counting;
use crate::model::{self, Name, Release, Rollout};
use crate::rollout::{Fleet, Order, Phase, Routing, Stage, State, Status};

/// By how many seconds the end of a bake may be late, before a replica ends it for itself.
const BAKE_SLACK: u64 = 3;

#[derive(Default)]
pub(super) struct Entry {
    /// The route that has or had the rollout, as its source declared it. `None` while it is gone.
    pub(super) route: Option<model::Route>,
    /// The same for a workload. An entry never has both.
    pub(super) workload: Option<Workload>,
    /// The last stored state that could be read.
    pub(super) stored: Option<State>,
    pub(super) unreadable: Option<String>,
    /// The state after a rollback, which counts before it is stored.
    pub(super) rollback: Option<State>,
    /// The seconds of the bake that have passed here since either of those states changed.
    pub(super) unheard_for: u64,
    pub(super) order: Option<Order>,
    /// What the table was built from.
    pub(super) applied: Option<Applied>,
    pub(super) counting: Option<Counting>,
}

#[derive(PartialEq)]
pub(super) struct Applied {
    pub(super) run: u32,
    pub(super) epoch: u32,
    is_comparing: bool,
    pub(super) routing: Routing,
}

/// What the source now asks of a rollout.
pub(in crate::control) enum Desired {
    Release(Release),
    /// The rollout was removed, and traffic is to go to this variant, which the route declares.
    Plain(Name),
    /// There is no rollout, and nothing that the state could apply to.
    Unrelated,
    NoRoute,
}

impl Entry {
    /// The stored state, or the rollback that outdates it.
    pub(super) fn latest(&self) -> Option<&State> {
        let stored = self.stored.as_ref()?;
        Some(self.rollback.as_ref().filter(|rollback| stored.yields_to(rollback)).unwrap_or(stored))
    }

    /// A workload's pairs of stable and canary backends.
    pub(super) fn backends(&self) -> &[[Name; 2]] {
        match self.workload.as_ref() {
            Some(Workload::Declared { backends, .. }) => backends,
            _ => &[],
        }
    }

    pub(super) fn fleet(&self) -> Option<Fleet> {
        match self.workload {
            Some(Workload::Declared { fleet, .. }) => Some(fleet),
            _ => None,
        }
    }

    pub(super) fn release(&self) -> Option<&Release> {
        match &self.workload {
            Some(Workload::Declared { release, .. }) => Some(release),
            _ => self.route.as_ref()?.release.as_deref(),
        }
    }

    pub(super) fn desired(&self, defaults: &Rollout) -> Desired {
        if let Some(release) = self.release() {
            let settings = Arc::new(release.settings.over(defaults));
            return Desired::Release(Release { settings, ..release.clone() });
        }
        let divided = self.stored.as_ref().map(|state| &state.from);
        let meant = match (self.route.as_ref(), self.workload.as_ref()) {
            (Some(route), _) => {
                let live: BTreeSet<_> =
                    route.rules.iter().flat_map(model::Rule::live_variants).collect();
                divided
                    .filter(|from| live.contains(from))
                    .or(live.first().copied().filter(|_| live.len() == 1))
            }
            (None, Some(Workload::Ordinary)) => divided,
            (None, _) => return Desired::NoRoute,
        };
        meant.cloned().map_or(Desired::Unrelated, Desired::Plain)
    }

    /// The state to route by: the stored one, adjusted to the present declaration.
    pub(super) fn state(&self, defaults: &Rollout) -> Option<State> {
        match self.desired(defaults) {
            Desired::Release(release) => {
                let mut state = State::under(self.latest(), &release);
                let counting = self.counting.as_ref().filter(|it| it.counters.run == state.run);
                if let Some(is_comparing) = counting.and_then(|it| it.is_comparing) {
                    state.set_comparing(is_comparing);
                }
                if state.stage != Stage::Baking
                    && self.unheard_for >= state.bake_left(&release.settings) + BAKE_SLACK
                {
                    state.end_bake();
                }
                Some(state)
            }
            Desired::Plain(variant) => Some(self.latest()?.removed(&variant)),
            Desired::Unrelated | Desired::NoRoute => None,
        }
    }

    /// Counts a second, so that a bake also ends where the store cannot be read or written. As the
    /// leader's does, this clock stops while the canary is in doubt. True if the bake has just ended.
    pub(super) fn count_down_bake(&mut self, defaults: &Rollout) -> bool {
        let baking = |entry: &Self| {
            entry.latest()?.bake?;
            entry.state(defaults).filter(|state| state.bake.is_some())
        };
        let is_held_back = self.counting.as_ref().is_some_and(|it| it.counters.is_holding_back());
        let is_running = !is_held_back && baking(self).is_some_and(|it| !it.is_comparing());
        self.unheard_for += u64::from(is_running);
        is_running && baking(self).is_none()
    }

    /// Recomputes the routing. True if it changed, so that the rollout's routes must be rebuilt.
    pub(super) fn refresh(&mut self, name: &Name, defaults: &Rollout, turn: u32) -> bool {
        let state = self.state(defaults);
        let run = state.as_ref().filter(|it| it.run != 0 && it.is_moving()).map(|it| it.run);
        if self.counting.as_ref().map(|counting| counting.counters.run) != run {
            self.counting = run.map(Counting::new);
            self.counting.iter().for_each(|counting| counting.counters.set_turn(turn));
        }
        if let Some(((state, counting), applied)) =
            state.as_ref().zip(self.counting.as_mut()).zip(self.applied.as_ref())
        {
            // The users whose bad requests began a comparison must be heard again in it.
            if state.is_comparing() && !applied.is_comparing {
                counting.counters.unmute();
            }
            counting.deputy.take_if(|_| applied.epoch != state.epoch);
        }
        let release = self.release().filter(|_| self.unreadable.is_none());
        let settings = release.map(|release| Arc::new(release.settings.over(defaults)));
        let applied = state.map(|state| {
            let mut routing = Routing::new(name, &state, settings.as_ref());
            if self.fleet().is_some_and(|fleet| fleet.is_replacing) {
                routing.bypass_canary();
            }
            Applied {
                run: state.run,
                epoch: state.epoch,
                is_comparing: state.is_comparing(),
                routing,
            }
        });
        std::mem::replace(&mut self.applied, applied) != self.applied
    }

    pub(super) fn status(&self, name: &Name, defaults: &Rollout, flags: &str) -> Option<Status> {
        let mut status = Status::new(name, &self.state(defaults)?, flags);
        let is_stored =
            |stored: &State| self.rollback.as_ref().is_none_or(|it| !stored.yields_to(it));
        if status.phase == Phase::RolledBack && !self.stored.as_ref().is_some_and(is_stored) {
            status.waiting = Some("the rollback to be stored".to_owned());
        }
        Some(match &self.unreadable {
            Some(problem) => status.blocked(problem),
            None => status,
        })
    }
}
