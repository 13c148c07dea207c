//! All that is known of an experiment's visitors. Every field is part of the stored format.
//!
//! A visitor's first visit, and the first time that they reach each goal, count for the arm that they
//! had at that moment, in the period of the weights of that moment. If the arms are alike, each
//! period's events are therefore divided as its weights are, whoever has changed arm since.

use std::iter::zip;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Micros;
use super::batch::{Batch, Conversion, Proof};
use super::history::History;
use super::traffic::Traffic;
use super::visitors::{Reached, Visitors};
use crate::model::{Arm, Experiment, Label};

pub(super) const MOST_PERIODS: usize = 24;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Counts {
    /// The hash of the salt that the visitors were drawn with.
    pub(super) salt: u64,
    /// The time of the last order to start again, by the clock of whoever gave it.
    pub(super) reset_order: Micros,
    /// When the counts were last started again. No earlier event counts.
    pub(super) reset_at: Micros,
    /// The times of the first event and of the latest.
    pub(super) span: Option<(Micros, Micros)>,
    /// For each of the last processes to write, the serial of its last batch that is in here.
    pub(super) writers: Vec<(u64, u64)>,
    /// The goal that has each slot.
    pub(super) goals: Vec<Label>,
    /// In the order in which they began.
    pub(super) periods: Vec<Period>,
    pub(super) visitors: Visitors,
    pub(super) history: History,
}

/// All the time during which the arms had the same shares.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Period(pub(super) Vec<Cell>);

/// One arm in one period.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Cell {
    pub(super) arm: Label,
    pub(super) share: f64,
    pub(super) visitors: Tally,
    /// Those of the visitors who count only because they came back.
    pub(super) unsure: f64,
    pub(super) with_errors: Tally,
    /// By slot.
    pub(super) goals: Vec<GoalTallies>,
    pub(super) traffic: Traffic,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(super) struct GoalTallies {
    pub(super) visitors: Tally,
    pub(super) value: Tally,
}

/// A sum over visitors, and the sum of their squares.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Tally {
    pub(super) sum: f64,
    pub(super) squares: f64,
}

impl Tally {
    fn count(&mut self, weight: f64) {
        self.add(Self { sum: weight, squares: weight * weight }, 1.0);
    }

    pub(super) fn add(&mut self, other: Self, scale: f64) {
        self.sum += other.sum * scale;
        self.squares += other.squares * scale * scale;
    }
}

impl Counts {
    /// Starts again if the experiment has another salt, or there is a later order to.
    pub(crate) fn follow(
        &mut self,
        experiment: &Experiment,
        reset_order: Micros,
        now: Micros,
    ) -> bool {
        let salt = salt_of(experiment);
        let is_due = self.salt != salt || self.reset_order < reset_order;
        if is_due {
            // Another replica's first events may be older than this one's empty counts.
            let reset_at = if self.span.is_some() { now } else { self.reset_at };
            let reset_order = self.reset_order.max(reset_order);
            let writers = std::mem::take(&mut self.writers);
            *self = Self { salt, reset_order, reset_at, writers, ..Self::default() };
        }
        is_due
    }

    /// Adds a batch that was noted under these settings. Returns the visitors who are new to their arm.
    pub(super) fn add(&mut self, experiment: &Experiment, batch: &Batch) -> Vec<u64> {
        let times = batch.exposures.values().map(|it| it.at);
        let times = times.chain(batch.conversions.iter().map(|it| it.at));
        let times = times.filter(|at| *at >= self.reset_at && self.salt == salt_of(experiment));
        let (Some(first), Some(last)) = (times.clone().min(), times.max()) else {
            return Vec::new();
        };
        // With one arm there was nothing to compare, and its visitors would never count as new.
        if experiment.draws() && !self.periods.iter().any(Period::compares) {
            (self.periods, self.visitors, self.span) = Default::default();
        }
        let (earliest, latest) = self.span.unwrap_or((first, last));
        self.span = Some((earliest.min(first), latest.max(last)));

        let slots = Vec::from_iter(experiment.goals.iter().map(|it| self.slot(&it.0, experiment)));
        let (period, mut news) = (self.period(&experiment.arms), Vec::new());
        let Self { periods, visitors, reset_at, .. } = self;
        let cells = &mut periods[period].0;
        let places = Vec::from_iter(experiment.arms.iter().map(|arm| {
            let place = cells.iter().position(|cell| cell.arm == arm.name).unwrap_or_default();
            (place, xxh3_64(arm.name.as_bytes()))
        }));
        zip(&places, &batch.traffic).for_each(|((place, _), it)| cells[*place].traffic.add(it));

        for (&visitor, exposure) in batch.exposures.iter().filter(|(_, it)| it.at >= *reset_at) {
            let (place, arm) = places[usize::from(exposure.arm)];
            let visited = visitors.visit(visitor, arm, exposure.at, exposure.met_error);
            let cell = &mut cells[place];
            cell.visitors.count(visited.visitors);
            cell.unsure += if exposure.is_sure { 0.0 } else { visited.visitors };
            cell.with_errors.count(visited.with_errors);
            visited.reached.into_iter().for_each(|it| cell.convert(visitors, it, Proof::None));
            let seems_new = !(exposure.is_sure && exposure.has_returned);
            if exposure.identity.is_some() && visited.is_news.unwrap_or(seems_new) {
                news.push(visitor);
            }
        }
        for conversion in batch.conversions.iter().filter(|it| it.at >= *reset_at) {
            let Conversion { visitor, at, value, proof, .. } = *conversion;
            let (place, arm) = places[usize::from(conversion.arm)];
            let (slot, has_cookie) = (slots[usize::from(conversion.goal)], proof == Proof::Cookie);
            // The cookie may be from before a reset, and a sketch cannot tell.
            if has_cookie && !visitors.is_exact() {
                cells[place].visitors.count(visitors.visit(visitor, arm, at, false).visitors);
            }
            cells[place].convert(visitors, Reached { visitor, at, slot, value, has_cookie }, proof);
        }
        visitors.trim(last);
        news
    }

    /// A goal that is no longer declared keeps its slot until another needs it.
    fn slot(&mut self, goal: &Label, experiment: &Experiment) -> u8 {
        if let Some(slot) = self.goals.iter().position(|own| own == goal) {
            return slot as u8;
        }
        if self.goals.len() < Experiment::MOST_GOALS {
            self.goals.push(goal.clone());
            return self.goals.len() as u8 - 1;
        }
        let is_free = |own: &Label| experiment.goals.iter().all(|(declared, _)| declared != own);
        let slot = self.goals.iter().position(is_free).unwrap_or_default();
        self.goals[slot] = goal.clone();
        self.visitors.clear_goal(slot);
        let cells = self.periods.iter_mut().flat_map(|period| &mut period.0);
        cells.filter_map(|cell| cell.goals.get_mut(slot)).for_each(|it| *it = Default::default());
        slot as u8
    }

    /// The index of the period with these shares, which is begun if need be.
    fn period(&mut self, arms: &[Arm]) -> usize {
        if let Some(index) = self.periods.iter().position(|period| period.has_shares_of(arms)) {
            return index;
        }
        if self.periods.len() >= MOST_PERIODS {
            self.fold_smallest_periods(arms);
        }
        self.periods.push(Period(arms.iter().map(|it| Cell::new(&it.name, it.share)).collect()));
        self.periods.len() - 1
    }

    /// Makes one of two periods. It has no shares, so it stays in the totals and leaves the comparison.
    fn fold_smallest_periods(&mut self, arms: &[Arm]) {
        let mut folded = Period(arms.iter().map(|arm| Cell::new(&arm.name, 0.0)).collect());
        for _ in 0..2 {
            let size = |it: &Period| if it.compares() { it.visitors() as u64 } else { 0 };
            let smallest = (0..self.periods.len()).min_by_key(|at| size(&self.periods[*at]));
            for cell in self.periods.remove(smallest.unwrap_or_default()).0 {
                folded.0.iter_mut().filter(|it| it.arm == cell.arm).for_each(|it| it.add(&cell));
            }
        }
        self.periods.insert(0, folded);
    }
}

fn salt_of(experiment: &Experiment) -> u64 {
    xxh3_64(experiment.salt.as_bytes())
}

impl Period {
    fn has_shares_of(&self, arms: &[Arm]) -> bool {
        let has = |arm: &Arm| self.cell(&arm.name).is_some_and(|it| it.share == arm.share);
        self.0.len() == arms.len() && arms.iter().all(has)
    }

    pub(super) fn compares(&self) -> bool {
        self.0.iter().filter(|cell| cell.share > 0.0).count() > 1
    }

    pub(super) fn cell(&self, arm: &str) -> Option<&Cell> {
        self.0.iter().find(|cell| *cell.arm == *arm)
    }

    pub(super) fn visitors(&self) -> f64 {
        self.0.iter().map(|cell| cell.visitors.sum).sum()
    }
}

impl Cell {
    pub(super) fn new(arm: &Label, share: f64) -> Self {
        let (visitors, unsure, with_errors, goals, traffic) = Default::default();
        Self { arm: arm.clone(), share, visitors, unsure, with_errors, goals, traffic }
    }

    pub(super) fn goal(&self, slot: usize) -> GoalTallies {
        self.goals.get(slot).copied().unwrap_or_default()
    }

    fn goal_mut(&mut self, slot: usize) -> &mut GoalTallies {
        if self.goals.len() <= slot {
            self.goals.resize(slot + 1, GoalTallies::default());
        }
        &mut self.goals[slot]
    }

    fn convert(&mut self, visitors: &mut Visitors, reached: Reached, proof: Proof) {
        let Some(converted) = visitors.convert(reached, proof) else { return };
        let goal = self.goal_mut(reached.slot.into());
        goal.visitors.count(converted.visitors);
        goal.value.add(Tally { sum: converted.value, squares: converted.value_squares }, 1.0);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.visitors.add(other.visitors, 1.0);
        self.unsure += other.unsure;
        self.with_errors.add(other.with_errors, 1.0);
        self.traffic.add(&other.traffic);
        for (slot, other) in other.goals.iter().enumerate() {
            let own = self.goal_mut(slot);
            own.visitors.add(other.visitors, 1.0);
            own.value.add(other.value, 1.0);
        }
    }
}
