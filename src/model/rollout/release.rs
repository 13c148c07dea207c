//! The release that a rollout declares on a route.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Rollout;
use crate::model::{Membership, Name, Rule, did_you_mean};

/// A rollout, with the variant that it divides worked out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Release {
    pub(crate) settings: Arc<Rollout>,
    pub(crate) id: String,
    pub(crate) from: Name,
    /// The same as `from` where the route already declares it alone.
    pub(crate) to: Name,
    pub(crate) origin: Origin,
    pub(crate) titles: Titles,
}

/// What messages call a workload's revisions, whose names are hashes: their images.
pub(crate) type Titles = BTreeMap<Name, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Route,
    /// `from` and `to` are its revisions, and `from` is the baseline whatever was promoted.
    Workload,
    /// A workload that goes back to a revision that was promoted before `from`, which needs no analysis.
    Return,
    /// A workload whose new revision goes out by itself, for this reason.
    Unjudged(&'static str),
}

impl Release {
    /// An error comes with the key at fault, if there is one.
    pub(crate) fn on_route<'a>(
        mut settings: Rollout,
        rules: impl IntoIterator<Item = &'a Rule> + Clone,
    ) -> Result<Self, (Option<&'static str>, String)> {
        let Some(to) = settings.to.clone() else {
            return Err((None, "the rollout has no `to`: name the new version there".to_owned()));
        };
        if settings.max_unavailable.is_some() || settings.keep_oldest_pods || settings.shrink_stable
        {
            let message = "`max_unavailable`, `keep_oldest_pods` and `shrink_stable` are for a workload's rollout: leave them out here";
            return Err((None, message.to_owned()));
        }
        let live: BTreeSet<_> = rules.clone().into_iter().flat_map(Rule::live_variants).collect();
        if let Some(from) = settings.from.as_mut().filter(|from| !live.contains(&**from)) {
            let of_arm = rules.into_iter().find_map(|rule| variant_of_arm(rule, from));
            *from = of_arm.transpose().map_err(|why| (Some("from"), why))?.unwrap_or(from.clone());
        }
        let others: Vec<_> = live.iter().copied().filter(|name| **name != to).collect();
        let from = match (&settings.from, &others[..]) {
            _ if live.is_empty() => {
                return Err((None, "the route has no traffic to roll out".to_owned()));
            }
            (Some(from), _) if live.contains(from) => from.clone(),
            (Some(from), _) => {
                let advice = did_you_mean(from, live.iter().map(|name| &***name));
                let message = format!("`{from}` gets none of the route's traffic: {advice}");
                return Err((Some("from"), message));
            }
            (None, []) => to.clone(),
            (None, [only]) => (*only).clone(),
            (None, [first, second, ..]) => {
                let message = format!(
                    "the route has several variants: say in `from` which one `{to}` replaces, \
                     such as `{first}` or `{second}`"
                );
                return Err((None, message));
            }
        };
        let id = settings.id(&to);
        Ok(Self::of_route(settings, id, from, to))
    }

    pub(crate) fn of_route(settings: Rollout, id: String, from: Name, to: Name) -> Self {
        Self {
            id,
            settings: Arc::new(settings),
            from,
            to,
            origin: Origin::Route,
            titles: Titles::new(),
        }
    }
}

/// The variant of the experiment's arm with this name, if the rule has one.
fn variant_of_arm(rule: &Rule, arm: &str) -> Option<Result<Name, String>> {
    let Membership { experiment, variants } = rule.deciding_experiment()?;
    let variant = &variants[experiment.arm(arm).ok()?];
    Some(match variants.iter().filter(|other| *other == variant).count() {
        1 => Ok(variant.clone()),
        _ => Err(format!(
            "the arm `{arm}` shares `{variant}` with another: write `{variant}` to roll out to both"
        )),
    })
}
