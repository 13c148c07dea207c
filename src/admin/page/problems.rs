//! Which problems are a route's own.

use std::collections::{BTreeMap, HashMap};

use super::standing::Standing;

type Entry<'a> = (&'a String, &'a String);

/// By the name of the route, rollout or backend at fault.
pub(super) struct Problems<'a>(HashMap<&'a str, Vec<Entry<'a>>>);

impl<'a> Problems<'a> {
    pub(super) fn new(all: &'a BTreeMap<String, String>) -> Self {
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for (source, message) in all {
            // As in `rollout shop (storing)`.
            let subject = source.strip_prefix("rollout ").unwrap_or(source);
            let subject = subject.split_once(" (").map_or(subject, |(name, _)| name);
            by_subject.entry(subject).or_default().push((source, message));
        }
        Self(by_subject)
    }

    /// Those of the route itself, of its rollouts and of its backends.
    pub(super) fn of(
        &self,
        Standing { route, rollouts, .. }: &Standing,
    ) -> BTreeMap<&'a String, &'a String> {
        let mut found = BTreeMap::new();
        let mut add = |name: &str| found.extend(self.0.get(name).into_iter().flatten().copied());
        add(&route.name);
        rollouts.iter().for_each(|status| add(&status.name));
        for rule in &route.rules {
            rule.plan.load().variants.iter().for_each(|variant| add(&variant.backend.name));
        }
        found
    }
}
