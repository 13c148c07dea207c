//! The counts of one stretch of an experiment, by arm. Every field is part of the stored format.

use serde::{Deserialize, Serialize};

use super::batch::Proof;
use super::traffic::Traffic;
use super::visitors::{Again, Reached, Visitors};
use crate::model::{Arm, Label};

/// All the time during which the arms had the same shares, and the goals were the same.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Period {
    /// Tells it from the other periods in a visitor's record.
    pub(super) tag: u8,
    /// A bit for the slot of each goal that was declared.
    pub(super) goals: u8,
    pub(super) cells: Vec<Cell>,
}

/// One arm in one period.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Cell {
    pub(super) arm: Label,
    pub(super) share: f64,
    /// Those who are new to the experiment.
    pub(super) visitors: Tally,
    /// Those of them who count only because they sent the cookie back.
    pub(super) unsure: f64,
    /// Visitors of an earlier period.
    pub(super) returning: f64,
    /// Those of them who are new to this arm.
    pub(super) moved: f64,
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
    pub(super) fn count(&mut self, weight: f64) {
        self.add(Self { sum: weight, squares: weight * weight }, 1.0);
    }

    pub(super) fn add(&mut self, other: Self, scale: f64) {
        self.sum += other.sum * scale;
        self.squares += other.squares * scale * scale;
    }
}

impl Period {
    pub(super) fn has_shares_of(&self, arms: &[Arm]) -> bool {
        let has = |arm: &Arm| self.cell(&arm.name).is_some_and(|it| it.share == arm.share);
        self.cells.len() == arms.len() && arms.iter().all(has)
    }

    pub(super) fn compares(&self) -> bool {
        self.cells.iter().filter(|cell| cell.share > 0.0).count() > 1
    }

    pub(super) fn cell(&self, arm: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| *cell.arm == *arm)
    }

    /// Those who are new to the experiment.
    pub(super) fn visitors(&self) -> f64 {
        self.cells.iter().map(|cell| cell.visitors.sum).sum()
    }

    pub(super) fn returning(&self) -> f64 {
        self.cells.iter().map(|cell| cell.returning).sum()
    }
}

impl Cell {
    pub(super) fn new(arm: &Label, share: f64) -> Self {
        let (visitors, unsure, returning, moved, with_errors, goals, traffic) = Default::default();
        Self {
            arm: arm.clone(),
            share,
            visitors,
            unsure,
            returning,
            moved,
            with_errors,
            goals,
            traffic,
        }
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

    pub(super) fn welcome(&mut self, Again { returning, moved }: Again) {
        self.returning += returning;
        self.moved += moved;
    }

    pub(super) fn convert(&mut self, visitors: &mut Visitors, reached: Reached, proof: Proof) {
        let Some(converted) = visitors.convert(reached, proof) else { return };
        let goal = self.goal_mut(reached.slot.into());
        goal.visitors.count(converted.visitors);
        goal.value.add(Tally { sum: converted.value, squares: converted.value_squares }, 1.0);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.visitors.add(other.visitors, 1.0);
        self.unsure += other.unsure;
        self.welcome(Again { returning: other.returning, moved: other.moved });
        self.with_errors.add(other.with_errors, 1.0);
        self.traffic.add(&other.traffic);
        for (slot, other) in other.goals.iter().enumerate() {
            let own = self.goal_mut(slot);
            own.visitors.add(other.visitors, 1.0);
            own.value.add(other.value, 1.0);
        }
    }
}
