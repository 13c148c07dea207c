//! Compares arms over all periods.
//!
//! Pooling the periods' counts would invent winners, since an arm would get the credit for the good
//! days on which its weight happened to be high. So each cell is weighted as if every period had
//! divided its visitors evenly.
//!
//! A visitor counts in each period in which they come. Whether they come again may depend on their
//! earlier arm, so a period's returning visitors are divided by its shares, and not as they fell.

use super::counts::Counts;
use super::period::{Cell, Period, Tally};
use super::statistics::{self, Mean};
use super::status::Lift;
use super::traffic::Traffic;

/// With fewer conversions in both arms there is no interval, since the normal approximation fails.
const LEAST_CONVERSIONS: f64 = 25.0;
/// No arm is taken to vary less than this many conversions do. One with none would seem certain.
const LEAST_VARIATION: f64 = 20.0;

/// What is summed over visitors.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    /// Of the goal in this slot.
    Conversion(usize),
    Value(usize),
    Errors,
}

impl Measure {
    pub(super) fn of(self, cell: &Cell) -> Tally {
        match self {
            Self::Conversion(slot) => cell.goal(slot).visitors,
            Self::Value(slot) => cell.goal(slot).value,
            Self::Errors => cell.with_errors,
        }
    }
}

/// One arm's cells, in the periods in which it can be compared.
#[derive(Default)]
pub(super) struct Weighted<'a>(Vec<Part<'a>>);

struct Part<'a> {
    cell: &'a Cell,
    weight: f64,
    /// A bit for the slot of each goal that the period had.
    goals: u8,
    /// The arm's share of the period's returning visitors.
    returning: f64,
    /// The share of the period's converters who are taken to be among its new visitors.
    overlap: f64,
    /// How many of the period's unsure visitors the arm would have had by its share alone.
    expected_unsure: f64,
}

/// The sums from which a mean and its variance follow.
#[derive(Default)]
struct Sums {
    /// The new visitors, who fell into the arm by chance.
    new: Tally,
    /// Those and the returning ones.
    visitors: Tally,
    measure: Tally,
    products: f64,
}

impl<'a> Weighted<'a> {
    /// `rivals` are the arms that it is shown beside, itself included.
    pub(super) fn new(counts: &'a Counts, arm: &str, rivals: &[&str]) -> Self {
        let mut parts = Vec::new();
        for period in &counts.periods {
            let live = rivals.iter().filter_map(|it| period.cell(it)).filter(|it| it.share > 0.0);
            let own = period.cell(arm).filter(|it| it.share > 0.0 && live.clone().count() > 1);
            let Some(cell) = own else { continue };
            let sum = |term: fn(&Cell) -> f64| live.clone().map(term).sum::<f64>();
            parts.push(Part {
                cell,
                // Mantel and Haenszel's weights: a period counts for as much as it can tell.
                weight: 1.0 / (sum(|it| 1.0 / it.share) * cell.share),
                goals: period.goals,
                returning: sum(|it| it.returning) * cell.share / sum(|it| it.share),
                overlap: period.visitors() / (period.visitors() + period.returning()).max(1.0),
                expected_unsure: sum(|it| it.unsure) * cell.share / sum(|it| it.share),
            });
        }
        Self(parts)
    }

    /// For an arm that has never had a rival.
    pub(super) fn alone(total: &'a Cell) -> Self {
        let (goals, returning, expected_unsure) = (u8::MAX, total.moved, total.unsure);
        Self(vec![Part {
            cell: total,
            weight: 1.0,
            goals,
            returning,
            overlap: 1.0,
            expected_unsure,
        }])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those of the periods in which this was measured.
    fn parts(&self, measure: Measure) -> impl Iterator<Item = &Part<'a>> {
        self.0.iter().filter(move |part| match measure {
            Measure::Conversion(slot) | Measure::Value(slot) => {
                slot < 8 && part.goals >> slot & 1 == 1
            }
            Measure::Errors => true,
        })
    }

    fn visitors(&self, measure: Measure) -> f64 {
        self.parts(measure).map(|part| part.cell.visitors.sum + part.returning).sum()
    }

    pub(super) fn rate(&self, measure: Measure) -> Option<f64> {
        let Sums { visitors, measure, .. } = self.sums(measure);
        (visitors.sum > 0.0).then(|| measure.sum / visitors.sum)
    }

    /// The share of its requests that failed.
    pub(super) fn error_rate(&self) -> Option<f64> {
        let sum = |count: fn(&Traffic) -> u64| -> f64 {
            self.0.iter().map(|it| it.weight * count(&it.cell.traffic) as f64).sum()
        };
        Some(sum(|it| it.errors) / sum(|it| it.requests)).filter(|rate| rate.is_finite())
    }

    pub(super) fn timed(&self) -> u64 {
        self.0.iter().map(|part| part.cell.traffic.timed()).sum()
    }

    /// In milliseconds.
    pub(super) fn latency(&self, quantile: f64) -> Option<f64> {
        let parts = Vec::from_iter(self.0.iter().map(|part| (part.weight, &part.cell.traffic)));
        Traffic::quantile(&parts, quantile)
    }

    fn sums(&self, measure: Measure) -> Sums {
        let mut sums = Sums::default();
        for Part { cell, weight, returning, overlap, .. } in self.parts(measure) {
            sums.new.add(cell.visitors, *weight);
            sums.visitors.add(cell.visitors, *weight);
            sums.visitors.add(Tally { sum: *returning, squares: *returning }, *weight);
            sums.measure.add(measure.of(cell), *weight);
            sums.products += weight * weight * overlap * measure.of(cell).sum;
        }
        sums
    }

    /// `by_shares` replaces the count of unsure visitors, which an arm may have changed by bringing
    /// more of them back, with what the shares alone would give.
    fn mean(&self, measure: Measure, least_variation: f64, by_shares: bool) -> Mean {
        let Sums { new, visitors, measure: total, products } = self.sums(measure);
        let sum = |term: fn(&Part) -> f64| match by_shares {
            true => self.parts(measure).map(|part| part.weight * term(part)).sum(),
            false => 0.0,
        };
        let (unsure, expected) = (sum(|it| it.cell.unsure), sum(|it| it.expected_unsure));
        let count = visitors.sum - unsure + expected;
        let (value, counted_share) =
            (total.sum / count, 1.0 - unsure / new.sum.max(f64::MIN_POSITIVE));
        let variation =
            total.squares - counted_share * (2.0 * value * products - value * value * new.squares);
        Mean { value, variance: variation.max(least_variation) / count.powi(2) }
    }
}

/// One arm against the control.
pub(super) struct Comparison<'a> {
    pub(super) control: Weighted<'a>,
    pub(super) arm: Weighted<'a>,
    /// The chance of a false difference that this comparison is allowed.
    pub(super) alpha: f64,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(counts: &'a Counts, pair: [&str; 2], alpha: f64) -> Self {
        let [control, arm] = pair.map(|name| Weighted::new(counts, name, &pair));
        Self { control, arm, alpha }
    }

    pub(super) fn visitors(&self, measure: Measure) -> f64 {
        self.control.visitors(measure) + self.arm.visitors(measure)
    }

    /// `None` until there are enough conversions.
    pub(super) fn lift(&self, measure: Measure) -> Option<Lift> {
        let sums = [&self.control, &self.arm].map(|side| side.sums(measure));
        // Unequal values and weights count for fewer conversions than they are.
        let conversions = |it: &Sums| it.measure.sum.powi(2) / it.measure.squares + 1e-9;
        if !sums.iter().any(|it| conversions(it) >= LEAST_CONVERSIONS)
            || sums.iter().any(|it| it.visitors.sum == 0.0)
        {
            return None;
        }
        // What one conversion adds to a side is the usual one, times that side's weight.
        let weight = |it: &Sums| it.visitors.squares / it.visitors.sum;
        let usual = sums.iter().map(|it| it.measure.squares / weight(it).powi(2)).sum::<f64>()
            / sums.iter().map(|it| it.measure.sum / weight(it)).sum::<f64>();
        let least = sums.each_ref().map(|it| LEAST_VARIATION * (usual * weight(it)).powi(2));
        let [counted, by_shares] = [false, true].map(|by_shares| {
            let control = self.control.mean(measure, least[0], by_shares);
            let arm = self.arm.mean(measure, least[1], by_shares);
            statistics::lift(control, arm, statistics::width(self.visitors(measure), self.alpha))
        });
        let high = counted.high.zip(by_shares.high).map(|(one, other)| one.max(other));
        Some(Lift { low: counted.low.min(by_shares.low), high, ..counted })
    }

    /// About how many visitors the two arms need in all to show a lift of this size.
    pub(super) fn visitors_to_show(&self, measure: Measure, size: f64) -> Option<f64> {
        let [control, arm] = [&self.control, &self.arm].map(|it| it.mean(measure, 0.0, false));
        let error = (control.variance + arm.variance).sqrt() / control.value.max(arm.value / 2.0);
        let needed = statistics::visitors_to_show(size, error, self.visitors(measure), self.alpha);
        Some(needed).filter(|needed| needed.is_finite() && *needed > 0.0)
    }
}

/// The chance of visitors dividing this unevenly among the arms, at any look.
pub(super) fn sample_ratio_p_value(counts: &Counts) -> f64 {
    let evidence = |period: &Period| {
        let cells = period.cells.iter().filter(|cell| cell.share > 0.0);
        // A sketch's count varies as much as that of fewer visitors would.
        let squares: f64 = cells.clone().map(|cell| cell.visitors.squares).sum();
        let scale = period.visitors() / squares.max(1.0);
        let arms = Vec::from_iter(cells.map(|cell| (cell.share, cell.visitors.sum * scale)));
        statistics::evidence_of_mismatch(&arms)
    };
    let compared = counts.periods.iter().filter(|period| period.compares());
    (-compared.map(evidence).sum::<f64>()).exp().min(1.0)
}
