//! Counts the routes of each listener, for its status.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::routes::ParentStatus;
use crate::model::ObjectRef;

/// For each Gateway and ListenerSet, how many routes each listener has, by the listener's index.
#[derive(Default)]
pub(super) struct AttachedRoutes(HashMap<ObjectRef, BTreeMap<usize, u32>>);

impl AttachedRoutes {
    pub(super) fn count(&self, parent: &ObjectRef, listener: usize) -> u32 {
        self.0.get(parent).and_then(|counts| counts.get(&listener)).copied().unwrap_or_default()
    }

    /// Returns the parents whose counts have changed.
    pub(super) fn replace(
        &mut self,
        old: &[ParentStatus],
        new: &[ParentStatus],
    ) -> impl Iterator<Item = ObjectRef> + use<> {
        let (old, new, mut changed) = (places(old), places(new), BTreeSet::new());
        for place @ (parent, listener) in old.symmetric_difference(&new) {
            let counts = self.0.entry((*parent).clone()).or_default();
            let count = counts.entry(*listener).or_default();
            *count = count.saturating_add_signed(if new.contains(place) { 1 } else { -1 });
            counts.retain(|_, count| *count > 0);
            if counts.is_empty() {
                self.0.remove(parent);
            }
            changed.insert((*parent).clone());
        }
        changed.into_iter()
    }
}

fn places(parent_statuses: &[ParentStatus]) -> BTreeSet<(&ObjectRef, usize)> {
    let places = parent_statuses.iter().flat_map(|ParentStatus { parent, listeners, .. }| {
        (0..64).filter(move |place| listeners >> place & 1 == 1).map(move |place| (parent, place))
    });
    places.collect()
}
