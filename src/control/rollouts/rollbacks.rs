//! A rollback is applied first and stored second, so it waits for no leader, API server or disk.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::interval;

use super::Registry;
use crate::control::{Control, SharedControl, unix_time};
use crate::model::Name;
use crate::rollout::State;

/// Rolls back each canary that this replica finds to serve nobody, until its bake is over. It never
/// returns.
pub(crate) async fn watch_canaries(control: SharedControl) {
    let (live, mut seconds) = (control.borrow().live().clone(), interval(Duration::from_secs(1)));
    loop {
        tokio::select! {
            biased;
            _ = seconds.tick() => control.borrow_mut().count_down_bakes(),
            () = live.failing_canary.notified() => control.borrow_mut().give_verdicts(),
        }
    }
}

impl Control {
    fn count_down_bakes(&mut self) {
        let Registry { entries, defaults, stale, .. } = &mut self.rollouts;
        for (name, entry) in entries {
            if entry.count_down_bake(defaults) {
                stale.insert(name.clone());
            }
        }
        if !stale.is_empty() {
            self.publish();
        }
    }

    fn give_verdicts(&mut self) {
        let verdicts = self.rollouts.entries.iter().filter_map(|(name, entry)| {
            let settings = entry.applied.as_ref()?.routing.judged_by()?;
            let (cause, why) =
                entry.counting.as_ref()?.counters.verdict(settings, Instant::now())?;
            let state = entry.state(&self.rollouts.defaults)?.convicted(cause, &why, unix_time());
            tracing::warn!(rollout = &**name, reason = why, "this replica rolls a canary back");
            Some((name.clone(), state))
        });
        for (name, state) in Vec::from_iter(verdicts) {
            self.rollouts.set_rollback(&name, state);
        }
        self.publish();
    }

    /// Applies the runner's rollback, and has it passed on. It takes effect at `publish`.
    pub(in crate::control) fn apply_rollback(&mut self, name: &Name, state: &State) {
        self.rollouts.set_rollback(name, state.clone());
    }

    /// Applies another replica's rollbacks, where they are news.
    pub(crate) fn hear_of_rollbacks(&mut self, all: impl IntoIterator<Item = (Name, State)>) {
        for (name, state) in all.into_iter().filter(|(_, state)| state.stage.is_rolled_back()) {
            let Some(entry) = self.rollouts.entries.get(&name) else { continue };
            let is_news = match &entry.rollback {
                Some(known) if known.run == state.run => state.epoch > known.epoch,
                // Of two runs, the rollback of the one that this replica routes by must stay.
                Some(known) => entry.stored.as_ref().is_none_or(|stored| stored.run != known.run),
                None => true,
            };
            if is_news {
                self.rollouts.set_rollback(&name, state);
            }
        }
        self.publish();
    }

    /// The rollbacks that this replica has applied to the runs that it knows.
    pub(crate) fn rollbacks(&self) -> impl Iterator<Item = (&Name, &State)> {
        self.rollouts.entries.iter().filter_map(|(name, entry)| {
            let run = entry.stored.as_ref()?.run;
            Some((name, entry.rollback.as_ref().filter(|rollback| rollback.run == run)?))
        })
    }

    pub(crate) fn rollback_changes(&self) -> watch::Receiver<()> {
        self.rollouts.rollbacks.subscribe()
    }

    /// Says how many replicas come before this one.
    pub(crate) fn set_turn(&mut self, turn: u32) {
        self.rollouts.turn = turn;
        let countings = self.rollouts.entries.values().filter_map(|entry| entry.counting.as_ref());
        countings.for_each(|counting| counting.counters.set_turn(turn));
    }
}

impl Registry {
    pub(super) fn set_rollback(&mut self, name: &Name, state: State) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        if entry.rollback.as_ref() == Some(&state) {
            return;
        }
        let before = entry.rollback.as_ref().map(|known| (known.run, known.epoch));
        if before != Some((state.run, state.epoch)) {
            self.rollbacks.send_replace(());
            self.changes.send_replace(());
        }
        (entry.rollback, entry.unheard_for) = (Some(state), 0);
        self.stale.insert(name.clone());
    }

    /// Gives each part of a release the rollback of any other part.
    pub(super) fn spread_rollbacks(&mut self) {
        let states =
            || self.entries.iter().filter_map(|(name, entry)| Some((name, entry.latest()?)));
        let mut rolled_back = BTreeMap::<_, Vec<_>>::new();
        for (name, state) in states().filter(|(_, state)| state.stage.is_rolled_back()) {
            rolled_back.entry(state.release_key()).or_default().push((name, state));
        }
        let followers = states().filter_map(|(name, state)| {
            let partners = rolled_back.get(&state.release_key()).filter(|_| state.is_judged())?;
            let mut partners = partners.iter().filter(|(it, _)| it.tenant() == name.tenant());
            let follow = |(it, theirs): &(&Name, &State)| state.following(it, theirs, unix_time());
            Some((name.clone(), partners.find_map(follow)?))
        });
        for (name, state) in Vec::from_iter(followers) {
            self.set_rollback(&name, state);
        }
    }
}
