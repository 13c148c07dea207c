//! Takes a person's order to one rollout, and to the others of its release.

use std::time::Duration;

use super::active::ActiveRollout;
use super::{Done, Runner, Store};
use crate::model::Name;
use crate::rollout::{Order, Stage, Verb};
use crate::upstream::health;

/// How long the version that `undo` goes back to has to accept a connection.
const UNDO_PROBE: Duration = Duration::from_secs(2);

impl<S: Store> Runner<'_, S> {
    pub(super) fn take_orders(&mut self) {
        let orders =
            self.rollouts.iter().filter_map(|(name, it)| Some((name.clone(), it.order()?.clone())));
        for (name, order) in Vec::from_iter(orders) {
            match order.verb {
                Verb::Undo => self.check_undo(name, order),
                _ => self.obey(&name, &order),
            }
        }
    }

    /// The old version is often stopped after a promotion, and going back to it would fail everyone.
    fn check_undo(&mut self, name: Name, order: Order) {
        let control = self.control.borrow();
        let concerned = [name.clone()].into_iter().chain(self.partners(&name, order.verb));
        let targets = Vec::from_iter(concerned.filter_map(|name| {
            let target = self.rollouts.get(&name)?.state().last_promotion()?.replaced;
            Some((control.spare_backends(&name, &target), target))
        }));
        self.rollouts.entry(name.clone()).and_modify(|active| active.is_checking_order = true);
        self.under_way.push(Box::pin(async move {
            for (backends, target) in targets {
                let fault = match backends.is_empty() {
                    true => "is no longer declared: declare it again",
                    false if health::are_reachable(backends, UNDO_PROBE).await => continue,
                    false => "accepts no connection: start it again",
                };
                return Done::UndoChecked(name, order, Some(format!("`{target}` {fault} first")));
            }
            Done::UndoChecked(name, order, None)
        }));
    }

    pub(super) fn undo_checked(&mut self, name: &Name, order: &Order, refusal: Option<String>) {
        let Some(active) = self.rollouts.get_mut(name) else { return };
        active.is_checking_order = false;
        match refusal {
            _ if active.order() != Some(order) => {}
            // Whoever says `undo` wants no canary either, and that much can be done.
            Some(refusal)
                if active.state().stage.is_open() && active.state().stage != Stage::Promoting =>
            {
                active.follow_order(&Order { verb: Verb::Abort, ..order.clone() });
                active.answer(order, Some(format!("{refusal}; only the canary was rolled back")));
            }
            refusal @ Some(_) => active.answer(order, refusal),
            None => self.obey(name, order),
        }
    }

    fn obey(&mut self, name: &Name, order: &Order) {
        let partners = self.partners(name, order.verb);
        let is_obeyed = self.rollouts.get_mut(name).is_some_and(|active| active.obey(order));
        // Any member of a group may be told to resume the one that waits.
        for partner in partners.iter().filter(|_| is_obeyed || order.verb == Verb::Resume) {
            if self.rollouts.get_mut(partner).is_some_and(|active| active.follow_order(order)) {
                self.rollouts.entry(name.clone()).and_modify(|active| active.answer(order, None));
            }
        }
    }

    /// The other rollouts that an order is also for.
    fn partners(&self, name: &Name, verb: Verb) -> Vec<Name> {
        let release = |active: &ActiveRollout| {
            let key = match verb {
                Verb::Undo => active.state().last_promotion()?.release,
                _ => active.state().release_key(),
            };
            // Only a group shares its pace.
            let group = match verb {
                Verb::Pause | Verb::Resume => Some(active.group()?.clone()),
                _ => None,
            };
            Some((active.tenant.clone(), key, group))
        };
        let Some(own) = self.rollouts.get(name).and_then(release) else { return Vec::new() };
        let partners = self
            .rollouts
            .iter()
            .filter(|(other, it)| *other != name && release(it).as_ref() == Some(&own));
        partners.map(|(name, _)| name.clone()).collect()
    }
}
