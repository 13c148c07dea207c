//! Names the winner, and says in one sentence where an experiment stands.

use std::fmt;
use std::iter::zip;

use super::analysis::{Comparison, Measure};
use super::status::{ArmStatus, Guardrail, Lift, Status};
use crate::model::Experiment;

/// The lifts that a forecast is made for where the one that was seen is smaller, the largest first.
const LIFTS_WORTH_FINDING: [f64; 3] = [0.05, 0.02, 0.01];
/// The lift that a forecast is made for while there is no interval.
const FIRST_GUESS: f64 = 0.2;

/// Fills in `winner`, `visitors_needed` and `verdict`. `comparisons` are of the arms after the control.
pub(super) fn give(
    status: &mut Status,
    experiment: &Experiment,
    comparisons: &[Comparison],
    primary: Option<Measure>,
) {
    let (winner, needed, mut sentence) = decide(status, experiment, comparisons, primary);
    let others = status.variants.iter().filter(|arm| winner.is_none() && !is_ahead(arm));
    for arm in others {
        sentence
            .extend(breach(arm, &status.variants[0]).map(|it| format!("; `{}` {it}", arm.name)));
    }
    (status.winner, status.visitors_needed, status.verdict) = (winner, needed, sentence + ".");
}

fn is_ahead(arm: &ArmStatus) -> bool {
    arm.lift.is_some_and(|lift| lift.is_gain())
}

fn decide(
    status: &Status,
    experiment: &Experiment,
    comparisons: &[Comparison],
    primary: Option<Measure>,
) -> (Option<String>, Option<u64>, String) {
    let open = |sentence: String| (None, None, sentence);
    let [control, others @ ..] = &status.variants[..] else { return open(String::new()) };
    if status.visitors() == 0 {
        return open(match status.routes[..] {
            [] => "No route has joined it: give one `experiment`".to_owned(),
            _ => "No visitors yet".to_owned(),
        });
    }
    if !status.sample_ratio.ok {
        return open(
            "No winner can be named, since visitors do not divide as the weights say: look for a \
             cache in front, or an arm whose visitors lose their cookie"
                .to_owned(),
        );
    }
    let (Some(measure), Some(decider)) = (primary, experiment.primary) else {
        return open("There is nothing to win: add a goal".to_owned());
    };
    let goal = &experiment.goals[decider.goal].0;
    let subject = match decider.by_value {
        true => format!("the value of `{goal}` per visitor"),
        false => format!("conversion to `{goal}`"),
    };
    // An arm that has never had weight beside the control is not in the race.
    let racing =
        zip(others, comparisons).filter(|(_, comparison)| comparison.visitors(measure) > 0.0);
    let mut racing = Vec::from_iter(racing);
    let estimate = |arm: &ArmStatus| arm.lift.map_or(-1.0, |it| it.estimate.unwrap_or(f64::MAX));
    racing.sort_by(|a, b| estimate(b.0).total_cmp(&estimate(a.0)));

    let ahead = racing.iter().filter(|(arm, _)| is_ahead(arm));
    let ahead = Vec::from_iter(ahead.filter_map(|(arm, _)| Some((*arm, arm.lift?))));
    if let Some((arm, lift)) = ahead.iter().find(|(arm, _)| arm.guardrails.breached.is_empty()) {
        let mut sentence =
            format!("`{}` wins over `{}`: it changes {subject} by {lift}", arm.name, control.name);
        for (other, lift) in ahead.iter().filter(|(other, _)| other.name != arm.name) {
            let but = breach(other, control).map_or(String::new(), |it| format!(", but {it}"));
            sentence += &format!("; `{}` is also ahead, at {lift}{but}", other.name);
        }
        return (Some(arm.name.clone()), None, sentence);
    }
    if let Some((arm, lift)) = ahead.first() {
        let (name, breach) = (&arm.name, breach(arm, control).unwrap_or_default());
        return open(format!("No winner: `{name}` changes {subject} by {lift}, but it {breach}"));
    }
    let undecided = racing.iter().find(|(arm, _)| !arm.lift.is_some_and(|it| it.is_loss()));
    match (undecided, racing.first().and_then(|(arm, _)| Some((&arm.name, arm.lift?)))) {
        (Some((arm, comparison)), _) => {
            let (needed, sentence) = forecast(arm, control, comparison, measure, &subject);
            (None, needed, sentence)
        }
        (None, Some((name, lift))) => {
            let best = if racing.len() > 1 { ", the best of the others," } else { "" };
            let sentence =
                format!("`{}` wins: `{name}`{best} changes {subject} by {lift}", control.name);
            (Some(control.name.clone()), None, sentence)
        }
        (None, None) if experiment.draws() => {
            open("No visitors yet since its arms or its goal changed".to_owned())
        }
        (None, None) => open("Nothing is compared while only one arm has weight".to_owned()),
    }
}

fn forecast(
    arm: &ArmStatus,
    control: &ArmStatus,
    comparison: &Comparison,
    measure: Measure,
    subject: &str,
) -> (Option<u64>, String) {
    let name = &arm.name;
    let (size, so_far) = match arm.lift {
        None => (FIRST_GUESS, format!("too few visitors have converted to measure {subject}")),
        Some(lift) => {
            let reach = lift.high.map_or(f64::MAX, |high| high.max(-lift.low));
            let Some(least) = LIFTS_WORTH_FINDING.into_iter().find(|it| *it < reach) else {
                return (
                    None,
                    format!(
                        "No winner: `{name}` changes {subject} by {lift}, which is as good as nothing"
                    ),
                );
            };
            let seen = lift.estimate.map_or(FIRST_GUESS, f64::abs);
            (seen.max(least), format!("`{name}` changes {subject} by {lift}"))
        }
    };
    if arm.weight == 0.0 || control.weight == 0.0 {
        return (
            None,
            format!("No winner: {so_far}, and it takes weight on both arms to learn more"),
        );
    }
    // Visitors of the other arms do nothing for this comparison.
    let more = comparison.visitors_to_show(measure, size).map(|needed| {
        let more = (needed - comparison.visitors(measure)).max(comparison.visitors(measure) / 20.0);
        roughly(more / (arm.weight + control.weight))
    });
    let outlook = more.map_or(String::new(), |more| {
        format!("; a difference of {} takes about {} more visitors", percent(size), count(more))
    });
    (more, format!("No winner yet: {so_far}{outlook}"))
}

/// What is wrong with the arm, worded to follow its name.
fn breach(arm: &ArmStatus, control: &ArmStatus) -> Option<String> {
    let (own, others, name) = (&arm.guardrails, &control.guardrails, &control.name);
    Some(match own.breached.first()? {
        Guardrail::Errors => {
            let [own, others] = [own, others].map(|it| percent(it.error_rate.unwrap_or_default()));
            format!("fails {own} of its requests, against {others} on `{name}`")
        }
        Guardrail::Latency => {
            let [own, others] = [own, others].map(|it| {
                let [median, tail] = [it.p50_ms, it.p95_ms].map(Option::unwrap_or_default);
                format!("{median:.0} and {tail:.0} ms")
            });
            format!("is slower, with a p50 and a p95 of {own} against {others} on `{name}`")
        }
        Guardrail::Value => format!("brings less value per visitor than `{name}`"),
    })
}

/// Rounded up to two significant digits.
fn roughly(number: f64) -> u64 {
    let unit = 10f64.powf(number.max(100.0).log10().floor() - 1.0);
    ((number / unit).ceil() * unit) as u64
}

/// With commas between the thousands.
pub(crate) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A share, with as many decimals as its size needs.
pub(crate) fn percent(share: f64) -> String {
    let digits = match share.abs() {
        1.0.. | 0.0 => format!("{:.0}", share * 100.0),
        0.01.. => format!("{:.1}", share * 100.0).trim_end_matches(".0").to_owned(),
        _ => format!("{:.2}", share * 100.0),
    };
    digits + "%"
}

impl fmt::Display for Lift {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let signed = |it: f64| format!("{}{}", if it > 0.0 { "+" } else { "" }, percent(it));
        let low = signed(self.low);
        match (self.estimate.map(signed), self.high.map(signed)) {
            (Some(estimate), Some(high)) => write!(f, "{estimate} ({low} to {high})"),
            (Some(estimate), None) => write!(f, "{estimate} ({low} or more)"),
            (None, _) => write!(f, "{low} or more"),
        }
    }
}
