//! The results of experiments. They are of all replicas together, so every replica has the same.

use crate::experiment::{Guardrail, Lift};
use crate::table::Live;
use crate::telemetry::Exposition;

pub(super) fn write(out: &mut Exposition, live: &Live) {
    let experiments = live.experiments.load_full();
    let arms = || {
        experiments.values().flat_map(|status| {
            let labels = |arm| [("experiment", &*status.name), ("variant", arm)];
            status.variants.iter().map(move |arm| (labels(&*arm.name), status, arm))
        })
    };
    let goals = || {
        arms().flat_map(|([experiment, variant], _, arm)| {
            arm.goals.iter().map(move |(name, goal)| ([experiment, variant, ("goal", name)], goal))
        })
    };
    let help = "The share of an experiment's visitors that an arm should get, from 0 to 1.";
    out.gauge("splitway_experiment_weight_ratio", help)
        .extend(arms().map(|(labels, _, arm)| (labels, arm.weight)));
    out.gauge("splitway_experiment_visitors", "Visitors who have been exposed to an arm.")
        .extend(arms().map(|(labels, _, arm)| (labels, arm.visitors)));
    out.gauge("splitway_experiment_conversions", "Visitors of an arm who have reached a goal.")
        .extend(goals().map(|(labels, goal)| (labels, goal.visitors)));
    let help = "The share of an arm's visitors who reach a goal, weighted over the periods.";
    out.gauge("splitway_experiment_conversion_ratio", help)
        .extend(goals().filter_map(|(labels, goal)| Some((labels, goal.rate?))));
    out.gauge("splitway_experiment_value", "The sum of the values that were reported for a goal.")
        .extend(goals().filter_map(|(labels, goal)| Some((labels, goal.value.as_ref()?.total))));

    let help =
        "An arm's conversion relative to the control's, less 1, and the ends of its interval.";
    let mut family = out.gauge("splitway_experiment_lift_ratio", help);
    for ([experiment, variant, name], goal) in goals() {
        let Some(Lift { estimate, low, high }) = goal.lift else { continue };
        for (bound, value) in [("estimate", estimate), ("low", Some(low)), ("high", high)] {
            value.inspect(|it| family.add([experiment, variant, name, ("bound", bound)], it));
        }
    }
    let help = "1 for the arm that has won an experiment, and 0 for the others.";
    out.gauge("splitway_experiment_winner", help).extend(arms().map(|(labels, status, arm)| {
        (labels, u8::from(status.winner.as_ref() == Some(&arm.name)))
    }));
    let help = "1 while an arm is clearly worse than the control in errors, latency or value.";
    out.gauge("splitway_experiment_guardrail_breached", help).extend(arms().flat_map(
        |([experiment, variant], _, arm)| {
            Guardrail::ALL.map(|it| {
                let is_breached = arm.guardrails.breached.contains(&it);
                ([experiment, variant, ("guardrail", it.label())], u8::from(is_breached))
            })
        },
    ));
    let help = "1 while an experiment's visitors do not divide as its weights say.";
    out.gauge("splitway_experiment_sample_ratio_mismatch", help).extend(
        experiments.values().map(|it| ([("experiment", &*it.name)], u8::from(!it.sample_ratio.ok))),
    );
}
