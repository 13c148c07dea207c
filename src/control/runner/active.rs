//! One rollout's machine, and what of it has been stored.

use std::mem::{replace, take};
use std::sync::Arc;

use super::notify::Event;
use crate::control::rollouts::{Desired, RunnerInput};
use crate::model::{Name, Release};
use crate::rollout::joint::Member;
use crate::rollout::{Call, Decision, Facts, Machine, Order, PastRelease, Stage, State, Verdict};

/// How many ticks the state of a vanished route is kept: GitOps tools delete and create again.
const KEPT_WITHOUT_ROUTE: u32 = 20;
/// How many ticks the registry may lack the stored state before that counts as lost: deleted, or
/// replaced by an older one when etcd was restored.
const LOST_AFTER: u32 = 3;
/// After this many ticks of a run, whatever was applied together with it has arrived.
const INSPECTED_AFTER: u32 = 2;

pub(super) struct ActiveRollout {
    desired: Desired,
    pub(super) tenant: Option<Arc<str>>,
    order: Option<Order>,
    /// The order waits for a probe.
    pub(super) is_checking_order: bool,
    /// The last write failed.
    pub(super) is_failing: bool,
    machine: Machine,
    stored: Option<State>,
    /// Ticks since the last write began.
    age: u32,
    is_progress_due: bool,
    is_writing: bool,
    /// The last probe connected.
    is_reachable: bool,
    ticks_without_route: u32,
    /// The registry holds the state that was last written.
    is_registered: bool,
    /// The rollout is over, and its state is to be deleted.
    is_finished: bool,
    /// The decisions that the write under way, or a failed one, was to put on record.
    unannounced: Vec<Decision>,
    /// The decisions since that write began.
    unwritten: Vec<Decision>,
    /// The messages that wait for the state to be stored.
    untold: Vec<(Event, String)>,
    was_stuck: bool,
    /// The present run, as the history last heard of it.
    recorded: Option<PastRelease>,
    /// The machine has moved since then.
    has_moved: bool,
    /// A workload's run, and its ticks so far.
    run_age: (u32, u32),
}

/// The state to store. `None` deletes the stored one.
pub(super) type Write = Option<State>;

impl ActiveRollout {
    /// Brings `active`, or a new rollout, up to date with the registry.
    pub(super) fn follow(active: Option<Self>, input: RunnerInput, now: i64) -> Option<Self> {
        let RunnerInput { name, desired, stored, rollback, order } = input;
        let is_declared = matches!(desired, Desired::Release(_));
        let mut active = match active {
            // Declared again after its state was deleted, which the registry may not show yet.
            Some(old)
                if old.is_finished && is_declared && !old.is_writing && old.stored.is_none() =>
            {
                Self::new(&name, None, &desired)?
            }
            Some(active) => active,
            None => Self::new(&name, stored.clone(), &desired)?,
        };
        match &desired {
            _ if active.is_finished => {}
            Desired::Release(release) => {
                active.machine.declare(release, now);
                rollback.inspect(|rollback| active.machine.adopt_rollback(rollback));
            }
            Desired::Plain(variant) => active.machine.remove(variant, now),
            Desired::Unrelated => active.is_finished = true,
            Desired::NoRoute => {}
        }
        let both = stored.as_ref().zip(active.stored.as_ref());
        active.is_registered = both.is_some_and(|(listed, written)| !listed.differs_from(written));
        (active.desired, active.order, active.has_moved) = (desired, order, true);
        Some(active)
    }

    fn new(name: &Name, stored: Option<State>, desired: &Desired) -> Option<Self> {
        let state = match (stored.clone(), desired) {
            (None, Desired::Release(release)) => State::under(None, release),
            (stored, _) => stored?,
        };
        Some(Self {
            desired: Desired::NoRoute,
            tenant: name.tenant(),
            order: None,
            is_checking_order: false,
            was_stuck: state.progress.stuck,
            recorded: PastRelease::of(&state),
            has_moved: false,
            run_age: (0, 0),
            unwritten: Vec::new(),
            untold: Vec::new(),
            is_failing: false,
            machine: Machine::new(state, rand::random()),
            stored,
            age: 0,
            is_progress_due: false,
            is_writing: false,
            is_reachable: false,
            ticks_without_route: 0,
            is_registered: true,
            is_finished: false,
            unannounced: Vec::new(),
        })
    }

    pub(super) fn state(&self) -> &State {
        self.machine.state()
    }

    fn release(&self) -> Option<&Release> {
        match &self.desired {
            Desired::Release(release) if !self.is_finished => Some(release),
            _ => None,
        }
    }

    pub(super) fn group(&self) -> Option<&Name> {
        self.release()?.settings.group.as_ref()
    }

    pub(super) fn member<'a>(&'a mut self, name: &'a Name) -> Option<Member<'a>> {
        let Self {
            desired: Desired::Release(release), is_finished: false, tenant, machine, ..
        } = self
        else {
            return None;
        };
        Some(Member {
            name,
            tenant: tenant.as_deref(),
            group: release.settings.group.as_ref(),
            machine,
        })
    }

    /// The order that is to be answered now.
    pub(super) fn order(&self) -> Option<&Order> {
        self.release()?;
        self.order.as_ref().filter(|order| !self.is_checking_order && self.machine.awaits(order))
    }

    /// Returns whether the order was obeyed.
    pub(super) fn obey(&mut self, order: &Order) -> bool {
        self.has_moved = true;
        self.release().cloned().is_some_and(|release| self.machine.obey(order, &release))
    }

    pub(super) fn answer(&mut self, order: &Order, refusal: Option<String>) {
        self.machine.answer(order, refusal);
    }

    /// Carries out an order without answering it. Returns whether it fits this rollout's stage.
    pub(super) fn follow_order(&mut self, order: &Order) -> bool {
        self.has_moved = true;
        self.release().cloned().is_some_and(|release| self.machine.follow(order, &release).is_ok())
    }

    /// Runs one second. A change in progress alone is stored only every `progress_every` ticks.
    pub(super) fn tick(&mut self, mut facts: Facts, progress_every: u32) {
        self.age = self.age.saturating_add(1);
        // After the verdict, progress is only the bake's countdown.
        let slowness =
            if self.state().stage.is_open() || self.state().bake.is_none() { 1 } else { 5 };
        self.is_progress_due = self.age >= progress_every.saturating_mul(slowness);
        if self.state().stage == Stage::Removing {
            self.machine.tick_removal();
            // Nothing stands by, so there is nothing to wait for.
            self.is_finished |= self.state().baseline == self.state().from && self.is_stored();
        }
        self.ticks_without_route = match self.desired {
            Desired::NoRoute => self.ticks_without_route + 1,
            _ => 0,
        };
        self.is_finished |= self.ticks_without_route >= KEPT_WITHOUT_ROUTE;
        if let (Desired::Release(release), false) = (&self.desired, self.is_finished) {
            facts.is_out_of_reach = !take(&mut self.is_reachable);
            self.machine.tick(&release.settings, &facts);
            // A command waits to hear that a rollback has reached every replica.
            let waiting = |state: &State| (state.progress.waiting.is_some(), state.progress.stuck);
            self.is_progress_due |= !self.state().stage.is_open()
                && self
                    .stored
                    .as_ref()
                    .is_some_and(|stored| waiting(stored) != waiting(self.state()));
            // Deleting the state must not undo a rollback. This forces a write, which
            // restores the state or finds that the store holds another.
            self.stored.take_if(|_| !self.is_registered && self.age >= LOST_AFTER);
        }
    }

    pub(super) fn record_verdict(&mut self, serial: u64, verdict: Verdict) {
        self.machine.record_verdict(serial, verdict);
    }

    /// Counts a tick. Returns a workload's run, once, when it is time to ask what changed with it.
    pub(super) fn run_to_inspect(&mut self) -> Option<u32> {
        let State { run, stage, sizing, .. } = *self.state();
        let ticks = if self.run_age.0 == run { self.run_age.1.saturating_add(1) } else { 0 };
        self.run_age = (run, ticks);
        (ticks == INSPECTED_AFTER && sizing.is_some() && stage.is_open()).then_some(run)
    }

    pub(super) fn note_changed(&mut self, run: u32, changed: Vec<String>) {
        self.machine.note_changed(run, changed);
    }

    /// The variant that is about to get all traffic, if it must first accept a connection.
    pub(super) fn variant_to_probe(&self) -> Option<&Name> {
        let State { from, canary, .. } = self.state();
        match &self.desired {
            _ if self.is_finished => None,
            Desired::Plain(_) => Some(from),
            Desired::Release(it) => self.machine.needs_probe(&it.settings).then_some(canary),
            Desired::Unrelated | Desired::NoRoute => None,
        }
    }

    pub(super) fn probed(&mut self, is_up: bool) {
        self.is_reachable = is_up;
        self.is_finished |= is_up && self.state().stage == Stage::Removing;
    }

    /// True if the stored state matches, ignoring the progress counters.
    pub(super) fn is_stored(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| !self.state().differs_from(stored))
    }

    /// The state, if it is a rollback that the store, or some replica, may not have yet.
    pub(super) fn rollback_to_apply(&mut self, has_peers: bool) -> Option<&State> {
        let state = self.state();
        if !state.stage.is_rolled_back() || self.is_stored() && !state.is_rolling_back() {
            return None;
        } else if !has_peers {
            self.machine.confirm_rollback(&Facts::default());
        }
        Some(self.state())
    }

    /// For how many ticks the write under way has lasted.
    pub(super) fn writing_for(&self) -> Option<u32> {
        self.is_writing.then_some(self.age)
    }

    /// The runs that the history must hear of. A new run brings the last one along, in case the
    /// last runner did not get to record its end.
    pub(super) fn runs_to_record(&mut self) -> Vec<PastRelease> {
        let now = take(&mut self.has_moved).then(|| PastRelease::of(self.state())).flatten();
        let Some(now) = now.filter(|now| self.recorded.as_ref() != Some(now)) else {
            return Vec::new();
        };
        let last = self.recorded.replace(now.clone()).filter(|last| last.run != now.run);
        last.into_iter().chain([now]).collect()
    }

    /// What to tell people. A restart could undo what is not stored, so only bad news does not wait.
    pub(super) fn news(&mut self) -> Vec<(Event, String)> {
        let decisions = self.machine.take_decisions();
        let State { baseline, canary, progress, .. } = self.machine.state();
        for Decision { kind, sentence, .. } in &decisions {
            let event =
                Event::of(*kind).filter(|event| *event != Event::Promoted || baseline != canary);
            self.untold.extend(event.map(|event| (event, sentence.clone())));
        }
        self.unwritten.extend(decisions);
        if !replace(&mut self.was_stuck, progress.stuck) && progress.stuck {
            let what = progress.waiting.as_deref().unwrap_or_default();
            self.untold.push((Event::Stuck, format!("Stuck, waiting for {what}.")));
        }
        let is_bad =
            |(event, _): &(Event, String)| matches!(event, Event::RolledBack | Event::Stuck);
        let is_due =
            !self.untold.is_empty() && (self.untold.iter().any(is_bad) || self.is_stored());
        if is_due { take(&mut self.untold) } else { Vec::new() }
    }

    /// Call [`Self::news`] first.
    pub(super) fn next_write(&mut self) -> Option<Write> {
        let is_due = match &self.stored {
            stored if self.is_finished => stored.is_some(),
            Some(stored) if self.is_stored() => self.is_progress_due && stored != self.state(),
            _ => true,
        };
        if !is_due || self.is_writing || self.is_failing && self.age == 0 {
            return None;
        }
        (self.is_writing, self.age, self.is_progress_due) = (true, 0, false);
        self.unannounced.append(&mut self.unwritten);
        Some((!self.is_finished).then(|| self.state().clone()))
    }

    /// Returns the decisions that are now on record.
    pub(super) fn saved(&mut self, write: Write, succeeded: bool) -> Vec<Decision> {
        (self.is_writing, self.is_failing) = (false, !succeeded);
        if !succeeded {
            return Vec::new();
        }
        self.stored = write;
        take(&mut self.unannounced)
    }

    /// Webhooks and checks wait until the state is stored, since a restart could undo it.
    pub(super) fn next_calls(&mut self) -> Vec<Call> {
        if self.is_stored() { self.machine.take_calls() } else { Vec::new() }
    }
}
