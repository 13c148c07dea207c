//! An experiment's results, as `/api/v1/experiments` gives them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::analysis::{self, Comparison, Measure, Weighted};
use super::counts::{self, Counts};
use super::period::Cell;
use super::{SECOND, verdict};
use crate::model::{Arm, Experiment, Primary};

/// The chance, over all looks and all arms, of calling equal arms different.
const ALPHA: f64 = 0.05;
/// The same for calling a fair split uneven. It is stricter, since that voids the whole experiment.
const MISMATCH_ALPHA: f64 = 0.001;
/// An arm is slower if a quantile of its latency is this many times the control's, and this many
/// milliseconds more.
const SLOWER: (f64, f64) = (1.5, 50.0);
/// Each quantile, and the requests that both arms need for it to be steady.
const QUANTILES: [(f64, u64); 2] = [(0.5, 100), (0.95, 1000)];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Status {
    pub(crate) name: String,
    pub(crate) control: String,
    /// The goal that decides, perhaps with `.value`.
    pub(crate) primary: Option<String>,
    /// The routes that have joined it.
    pub(crate) routes: Vec<String>,
    /// When the first visitor and the latest were seen, in Unix seconds.
    pub(crate) since: Option<i64>,
    pub(crate) updated: Option<i64>,
    /// When the last order to start again was given, in Unix seconds.
    pub(crate) reset: Option<i64>,
    /// False once the counts are estimates.
    pub(crate) exact: bool,
    /// How many different sets of weights and goals it has had.
    pub(crate) periods: usize,
    /// The control comes first.
    pub(crate) variants: Vec<ArmStatus>,
    pub(crate) sample_ratio: SampleRatio,
    pub(crate) winner: Option<String>,
    /// About how many more visitors a verdict takes, if that can be said.
    pub(crate) visitors_needed: Option<u64>,
    pub(crate) verdict: String,
    /// Why these counts are not the stored ones, if they are not.
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct ArmStatus {
    pub(crate) name: String,
    /// Its share of new visitors now, from 0 to 1.
    pub(crate) weight: f64,
    /// One whom new weights have moved counts in each arm that they have had.
    pub(crate) visitors: u64,
    pub(crate) goals: BTreeMap<String, GoalStatus>,
    /// In the primary goal.
    pub(crate) lift: Option<Lift>,
    pub(crate) history: Vec<Point>,
    pub(crate) guardrails: Guardrails,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct GoalStatus {
    pub(crate) visitors: u64,
    pub(crate) rate: Option<f64>,
    pub(crate) lift: Option<Lift>,
    /// `None` until some arm has had a value for the goal.
    pub(crate) value: Option<ValueStatus>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct ValueStatus {
    pub(crate) total: f64,
    pub(crate) per_visitor: Option<f64>,
    pub(crate) lift: Option<Lift>,
}

/// Relative to the control: 0.2 is 20% more. What the control's rate of 0 leaves unbounded is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Lift {
    pub(crate) estimate: Option<f64>,
    pub(crate) low: f64,
    pub(crate) high: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Point {
    pub(crate) at: i64,
    pub(crate) estimate: f32,
    pub(crate) low: f32,
    pub(crate) high: f32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Guardrails {
    pub(crate) requests: u64,
    pub(crate) errors: u64,
    pub(crate) error_rate: Option<f64>,
    pub(crate) visitors_with_errors: u64,
    pub(crate) p50_ms: Option<f64>,
    pub(crate) p95_ms: Option<f64>,
    /// Where the arm is clearly worse than the control.
    pub(crate) breached: Vec<Guardrail>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Guardrail {
    Errors,
    Latency,
    /// The primary goal's value per visitor.
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct SampleRatio {
    pub(crate) ok: bool,
    pub(crate) p_value: f64,
}

impl Lift {
    pub(crate) fn is_gain(&self) -> bool {
        self.low > 0.0
    }

    pub(crate) fn is_loss(&self) -> bool {
        self.high.is_some_and(|high| high < 0.0)
    }
}

impl Guardrail {
    pub(crate) const ALL: [Self; 3] = [Self::Errors, Self::Latency, Self::Value];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Errors => "errors",
            Self::Latency => "latency",
            Self::Value => "value",
        }
    }
}

impl Status {
    pub(crate) fn new(experiment: &Experiment, counts: &Counts, routes: Vec<String>) -> Self {
        let names = Vec::from_iter(experiment.arms.iter().map(|arm| &*arm.name));
        let alpha = ALPHA / (names.len() - 1) as f64;
        let comparisons =
            names[1..].iter().map(|it| Comparison::new(counts, [names[0], it], alpha));
        let comparisons = Vec::from_iter(comparisons);
        let results = Results { experiment, counts, names: &names };
        let against_control = [None].into_iter().chain(comparisons.iter().map(Some));
        let variants = experiment.arms.iter().zip(against_control);
        let p_value = analysis::sample_ratio_p_value(counts);
        let mut status = Self {
            name: experiment.name.to_string(),
            control: names[0].to_owned(),
            primary: experiment.primary.map(|Primary { goal, by_value }| {
                format!("{}{}", experiment.goals[goal].0, if by_value { ".value" } else { "" })
            }),
            routes,
            since: counts.span.map(|(first, _)| first / SECOND),
            updated: counts.span.map(|(_, last)| last / SECOND),
            reset: (counts.reset_order > 0).then_some(counts.reset_order / SECOND),
            exact: counts.visitors.is_exact(),
            periods: counts.periods.len(),
            variants: variants.map(|(arm, comparison)| results.arm(arm, comparison)).collect(),
            sample_ratio: SampleRatio { ok: p_value > MISMATCH_ALPHA, p_value },
            winner: None,
            visitors_needed: None,
            verdict: String::new(),
            problem: None,
        };
        for (index, name) in names.iter().enumerate() {
            status.variants[index].history = counts.history.of(&status, name);
        }
        verdict::give(&mut status, experiment, &comparisons, results.primary());
        status
    }

    pub(crate) fn visitors(&self) -> u64 {
        self.variants.iter().map(|arm| arm.visitors).fold(0, u64::saturating_add)
    }
}

struct Results<'a> {
    experiment: &'a Experiment,
    counts: &'a Counts,
    names: &'a [&'a str],
}

impl Results<'_> {
    /// A goal that has no slot yet gets one that no cell has.
    fn slot(&self, goal: usize) -> usize {
        let identity = counts::identity(&self.experiment.goals[goal]);
        self.counts.goals.iter().position(|own| *own == identity).unwrap_or(usize::MAX)
    }

    fn primary(&self) -> Option<Measure> {
        self.experiment.primary.map(|Primary { goal, by_value }| match by_value {
            true => Measure::Value(self.slot(goal)),
            false => Measure::Conversion(self.slot(goal)),
        })
    }

    fn arm(&self, arm: &Arm, comparison: Option<&Comparison>) -> ArmStatus {
        let mut total = Cell::new(&arm.name, arm.share);
        let cells = || self.counts.periods.iter().flat_map(|period| &period.cells);
        cells().filter(|cell| cell.arm == arm.name).for_each(|cell| total.add(cell));
        let shown = Some(Weighted::new(self.counts, &arm.name, self.names));
        let shown = shown.filter(|it| !it.is_empty()).unwrap_or_else(|| Weighted::alone(&total));
        let lift = |measure| comparison?.lift(measure);

        let goals = self.experiment.goals.iter().enumerate().map(|(index, (name, _))| {
            let slot = self.slot(index);
            let value = cells().any(|cell| cell.goal(slot).value.sum > 0.0).then(|| ValueStatus {
                total: total.goal(slot).value.sum,
                per_visitor: shown.rate(Measure::Value(slot)),
                lift: lift(Measure::Value(slot)),
            });
            let goal = GoalStatus {
                visitors: total.goal(slot).visitors.sum.round() as u64,
                // An arm can have had more of the returning visitors than its share.
                rate: shown.rate(Measure::Conversion(slot)).map(|rate| rate.min(1.0)),
                lift: lift(Measure::Conversion(slot)),
                value,
            };
            (name.to_string(), goal)
        });
        let is_breached = |it: &Guardrail| comparison.is_some_and(|of| self.is_breached(*it, of));
        ArmStatus {
            name: arm.name.to_string(),
            weight: arm.share,
            visitors: (total.visitors.sum + total.moved).round() as u64,
            goals: goals.collect(),
            lift: self.primary().and_then(lift),
            history: Vec::new(),
            guardrails: Guardrails {
                requests: total.traffic.requests,
                errors: total.traffic.errors,
                error_rate: shown.error_rate(),
                visitors_with_errors: total.with_errors.sum.round() as u64,
                p50_ms: shown.latency(0.5),
                p95_ms: shown.latency(0.95),
                breached: Guardrail::ALL.into_iter().filter(is_breached).collect(),
            },
        }
    }

    fn is_breached(&self, guardrail: Guardrail, comparison: &Comparison) -> bool {
        let Comparison { control, arm, .. } = comparison;
        match guardrail {
            // Visitors who merely do more also meet more errors, but no greater share of them.
            Guardrail::Errors => {
                comparison.lift(Measure::Errors).is_some_and(|lift| lift.is_gain())
                    && arm.error_rate() > control.error_rate().map(|rate| rate * 1.2)
            }
            Guardrail::Latency => QUANTILES.iter().any(|&(quantile, least)| {
                let limit = control.latency(quantile).map(|it| (it * SLOWER.0).max(it + SLOWER.1));
                control.timed().min(arm.timed()) >= least && arm.latency(quantile) > limit
            }),
            Guardrail::Value => match self.primary() {
                Some(Measure::Conversion(slot)) => {
                    comparison.lift(Measure::Value(slot)).is_some_and(|lift| lift.is_loss())
                }
                _ => false,
            },
        }
    }
}
