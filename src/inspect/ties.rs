//! Finds splits that look independent, and are not.
//!
//! A user's draw for a variant depends on its name and the salt alone. That keeps two routes with the
//! same variants in step. Where they share only some names, it makes one split skew the other.

use std::collections::{BTreeSet, HashMap};

use crate::model::Name;
use crate::table::Table;

/// A warning for each route whose split is tied to an earlier one's, by the route's name.
pub(crate) fn warnings(table: &Table) -> Vec<(Name, String)> {
    let (mut first_with, mut warnings) = (HashMap::<_, (Name, BTreeSet<Name>)>::new(), Vec::new());
    for plan in table.routes.iter().flat_map(|route| &route.rules).map(|it| it.plan.load_full()) {
        let live = plan.variants.iter().filter(|variant| variant.declared > 0.0);
        let names = BTreeSet::from_iter(live.map(|variant| variant.key.clone()));
        let is_by_arm = plan.experiments.iter().any(|it| !it.variants.is_empty());
        if names.len() < 2 || is_by_arm || plan.splitter.sticky().0.is_empty() {
            continue;
        }
        let mut warning = None;
        for name in &names {
            let own = || (plan.route.clone(), names.clone());
            let (route, others) =
                first_with.entry((plan.policy.salt.clone(), name.clone())).or_insert_with(own);
            if *others != names {
                warning = Some(format!(
                    "the splits of `{route}` and `{}` both have `{name}`, so a user's variant in one \
                     sways that in the other: give one another `salt`, or make them experiments",
                    plan.route
                ));
            }
        }
        warnings.extend(warning.map(|warning| (plan.route.clone(), warning)));
    }
    warnings.dedup();
    warnings
}
