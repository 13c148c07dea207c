//! A rollback is applied first and stored second, so it waits for no leader, API server or disk.

use std::time::Instant;

use tokio::sync::watch;

use super::Registry;
use crate::control::{Control, SharedControl};
use crate::model::Name;
use crate::rollout::State;

/// Rolls back each canary that this replica finds to serve nobody. It never returns.
pub(crate) async fn give_verdicts(control: SharedControl) {
    let live = control.borrow().live().clone();
    loop {
        live.failing_canary.notified().await;
        control.borrow_mut().give_verdicts();
    }
}

impl Control {
    fn give_verdicts(&mut self) {
        let verdicts = self.rollouts.entries.iter().filter_map(|(name, entry)| {
            let settings = entry.applied.as_ref()?.routing.judged_by()?;
            let (cause, why) =
                entry.counting.as_ref()?.counters.verdict(settings, Instant::now())?;
            let state = entry.state(&self.rollouts.defaults)?.convicted(cause, &why, now());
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
    fn set_rollback(&mut self, name: &Name, state: State) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        if entry.rollback.as_ref() == Some(&state) {
            return;
        }
        let before = entry.rollback.as_ref().map(|known| (known.run, known.epoch));
        if before != Some((state.run, state.epoch)) {
            self.rollbacks.send_replace(());
            self.changes.send_replace(());
        }
        entry.rollback = Some(state);
        self.stale.insert(name.clone());
    }

    /// Gives each part of a release the rollback of any other part.
    pub(super) fn spread_rollbacks(&mut self) {
        let states =
            || self.entries.iter().filter_map(|(name, entry)| Some((name, entry.latest()?)));
        let rolled_back = states().filter(|(_, state)| state.stage.is_rolled_back());
        let mut rolled_back =
            Vec::from_iter(rolled_back.map(|it @ (_, state)| (state.release_key(), it)));
        rolled_back.sort_by_key(|(key, _)| *key);
        let followers =
            states().filter(|(_, state)| state.is_judged()).filter_map(|(name, state)| {
                let first = rolled_back.partition_point(|(key, _)| *key < state.release_key());
                let partners =
                    rolled_back[first..].iter().take_while(|(key, _)| *key == state.release_key());
                let mut partners = partners
                    .map(|(_, it)| it)
                    .filter(|(partner, _)| partner.tenant() == name.tenant());
                let followed =
                    partners.find_map(|(partner, theirs)| state.following(partner, theirs, now()));
                Some((name.clone(), followed?))
            });
        for (name, state) in Vec::from_iter(followers) {
            self.set_rollback(&name, state);
        }
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
