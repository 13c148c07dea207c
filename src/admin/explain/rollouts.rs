//! The part that rollouts had in a choice, in words.

use crate::split::{Choice, Division, Side};
use crate::table::Plan;

/// What each rollout did with this user.
pub(super) fn of_choice(plan: &Plan, choice: &Choice) -> Vec<String> {
    let (mut variant, mut clauses) = (choice.drawn, Vec::new());
    for (index, division) in plan.splitter.divisions().iter().enumerate() {
        if division.of != variant {
            continue;
        }
        let Division { rollout, weight, .. } = division;
        let part = choice.parts.iter().flatten().find(|part| usize::from(part.division) == index);
        let side = part.map(|part| part.side);
        variant = if side == Some(Side::Canary) { division.canary } else { division.baseline };
        let name = plan.variants[variant].name();
        clauses.extend(match side {
            _ if division.settled_on().is_some() && choice.instead_of.is_none() => {
                replacement(plan, division)
            }
            Some(Side::Canary) => {
                Some(format!("rollout `{rollout}`, at {weight}, picks its canary `{name}`"))
            }
            Some(Side::Baseline) => {
                Some(format!("rollout `{rollout}`, at {weight}, picks its baseline `{name}`"))
            }
            None if division.baseline != division.canary => Some(format!(
                "the request is outside the audience of rollout `{rollout}`, and stays on `{name}`"
            )),
            None => replacement(plan, division),
        });
    }
    clauses
}

/// What each rollout does with anyone, for where chance decides.
pub(super) fn in_general(plan: &Plan) -> Vec<String> {
    let clause = |division: &Division| {
        if division.settled_on().is_some() {
            return replacement(plan, division);
        }
        let Division { rollout, weight, audience, .. } = division;
        let [baseline, canary] =
            [division.baseline, division.canary].map(|it| plan.variants[it].name());
        let whom = if audience.0.is_empty() { "users" } else { "audience" };
        Some(format!(
            "rollout `{rollout}` moves {weight} of its {whom} from `{baseline}` to `{canary}`"
        ))
    };
    plan.splitter.divisions().iter().filter_map(clause).collect()
}

/// After a promotion or a rollback, a route can serve something other than it declares.
fn replacement(plan: &Plan, division @ Division { rollout, of, .. }: &Division) -> Option<String> {
    let serving = division.settled_on().filter(|serving| serving != of)?;
    let [declared, serving] = [*of, serving].map(|it| plan.variants[it].name());
    Some(format!("rollout `{rollout}` has put `{serving}` in place of `{declared}`"))
}
