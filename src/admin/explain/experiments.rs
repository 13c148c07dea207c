//! The part that experiments have in a choice, in words.

use crate::experiment::Assignment;
use crate::split::{Preset, RandomId, RequestView};
use crate::table::{Plan, Table};

#[derive(Default)]
pub(super) struct Arms {
    pub(super) preset: Preset,
    /// The request is a new visitor's, whose arm decides the variant.
    pub(super) is_chance: bool,
    pub(super) clauses: Vec<String>,
}

/// Of the experiments that the rule has joined.
pub(super) fn of(table: &Table, plan: &Plan, host: &str, request: &RequestView) -> Arms {
    let mut arms = Arms::default();
    for offer in table.site(plan, host).iter().flat_map(|site| &site.experiments) {
        let experiment = &*offer.run.experiment;
        let Some(membership) = plan.membership(&experiment.name) else { continue };
        let assignment =
            offer.run.assign(request, offer.sent(request).id, || Some(RandomId::random()));
        let (name, arm) = (&experiment.name, &experiment.arms[assignment.arm().unwrap_or(0)].name);
        arms.preset.variant = arms.preset.variant.or(membership.variant(arm));
        arms.clauses.push(match assignment {
            Assignment::Forced(_, index) => {
                let (when, _) = &experiment.overrides[index];
                format!("experiment `{name}` gives the arm `{arm}` since {when}, and does not count it")
            }
            Assignment::Drawn(_, visitor) if visitor.is_new && experiment.draws() => {
                arms.is_chance |= !membership.variants.is_empty();
                format!("experiment `{name}` draws a new visitor's arm at random, and keeps it by a cookie")
            }
            Assignment::Drawn(_, visitor) => {
                let source = &experiment.sticky.0[visitor.source];
                format!("experiment `{name}` knows the visitor by {source}, whose arm is `{arm}`")
            }
            Assignment::OutsideAudience => {
                format!("the request is outside the audience of experiment `{name}`, and gets `{arm}`")
            }
            Assignment::Unknown(_) => {
                format!("the request has no key for experiment `{name}`, and gets `{arm}`")
            }
        });
    }
    arms
}
