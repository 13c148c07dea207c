//! Takes a person's order to one rollout, and to the others of its release.

use std::time::Duration;

use super::active::ActiveRollout;
use super::{Done, Runner, Store};
use crate::model::Name;
use crate::rollout::{Order, Verb};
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
            let target = self.rollouts.get(&name)?.state().undo_target()?;
            Some((target.clone(), control.spare_backends(&name, target)))
        }));
        self.rollouts.entry(name.clone()).and_modify(|active| active.is_checking_order = true);
        self.under_way.push(Box::pin(async move {
            for (target, backends) in targets {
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
            Some(refusal) => active.refuse(order, refusal),
            None => self.obey(name, order),
        }
    }

    fn obey(&mut self, name: &Name, order: &Order) {
        let partners = self.partners(name, order.verb);
        if self.rollouts.get_mut(name).is_some_and(|active| active.obey(order)) {
            for partner in partners {
                self.rollouts
                    .entry(partner)
                    .and_modify(|active| active.follow_partners_order(order));
            }
        }
    }

    /// The other rollouts that an order is also for. Only a group shares its pace.
    fn partners(&self, name: &Name, verb: Verb) -> Vec<Name> {
        let Some(own) = self.rollouts.get(name) else { return Vec::new() };
        let shares_pace =
            |other: &ActiveRollout| own.group().is_some() && other.group() == own.group();
        let is_partner = |other: &ActiveRollout| {
            (&other.tenant, other.state().release_key()) == (&own.tenant, own.state().release_key())
                && (!matches!(verb, Verb::Pause | Verb::Resume) || shares_pace(other))
        };
        let partners =
            self.rollouts.iter().filter(|(other, active)| *other != name && is_partner(active));
        partners.map(|(name, _)| name.clone()).collect()
    }
}
