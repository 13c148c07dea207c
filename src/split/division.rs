//! Rollouts: each divides the users of one variant between a baseline and a canary.

use super::{Assigner, Cohort, Key, RequestView};
use crate::model::{self, Audience, Ending, Name, Percent, StandIn};

/// A route's rollout, and then a workload's.
const DEEPEST: usize = 2;

#[derive(Debug)]
pub(crate) struct Division {
    pub(crate) rollout: Name,
    /// These three are indexes into the rule's variants.
    pub(crate) of: usize,
    pub(crate) baseline: usize,
    pub(crate) canary: usize,
    pub(crate) weight: Percent,
    pub(crate) audience: Audience,
    stand_in: StandIn,
    pub(crate) ending: Option<Ending>,
    cohort: Cohort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Baseline,
    Canary,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Baseline, Self::Canary];
}

/// The side that a request is on, in the division of this index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Part {
    pub(crate) division: u8,
    pub(crate) side: Side,
}

/// The divisions with two sides that a request takes part in, from the outermost.
pub(crate) type Parts = [Option<Part>; DEEPEST];

/// A user, as far as divisions care.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct User {
    pub(super) key: Key,
    /// A bit for each division whose audience the user is not in.
    outside: u64,
}

#[derive(Debug, Default)]
pub(super) struct Divisions(pub(super) Box<[Division]>);

impl Divisions {
    pub(super) fn new(rule: &model::Rule, assigner: &Assigner) -> Self {
        let index = |name: &Name| rule.variants.iter().position(|variant| variant.name == *name);
        let divisions = rule.divisions.iter().take(u64::BITS as usize).filter_map(|division| {
            Some(Division {
                rollout: division.rollout.clone(),
                of: index(&division.of)?,
                baseline: index(&division.baseline)?,
                canary: index(&division.canary)?,
                weight: division.weight,
                audience: division.audience.clone(),
                stand_in: match division.stand_in {
                    StandIn::ByFailover if rule.policy.no_failover => StandIn::Never,
                    stand_in => stand_in,
                },
                ending: division.ending,
                cohort: assigner.cohort(&division.id),
            })
        });
        Self(divisions.collect())
    }

    pub(super) fn user(&self, key: Key, request: &RequestView) -> User {
        let mut user = User { key, outside: 0 };
        for (index, division) in self.0.iter().enumerate() {
            if !request.is_in(&division.audience) {
                user.outside |= 1 << index;
            }
        }
        user
    }

    /// Whether a user's key decides the side, somewhere.
    pub(super) fn draws(&self) -> bool {
        self.0.iter().any(Division::draws)
    }

    pub(super) fn sends_to_a_canary(&self) -> bool {
        self.0.iter().any(|it| it.settled_on().is_none() && it.weight > Percent::NONE)
    }

    pub(super) fn is_baking(&self) -> bool {
        self.0.iter().any(|it| it.has_sides() && it.ending == Some(Ending::Promoted))
    }

    /// Whether `variant` is the canary of a rollout whose audience the user is not in.
    pub(super) fn excludes(&self, user: User, variant: usize) -> bool {
        let mut all = self.0.iter().enumerate();
        all.any(|(index, it)| {
            user.outside >> index & 1 == 1 && it.has_sides() && it.canary == variant
        })
    }

    /// Where the user of `variant` ends up, by the divisions from `first` on, among the `usable` variants.
    pub(super) fn descend(
        &self,
        first: usize,
        variant: usize,
        user: User,
        fails_over: bool,
        usable: &impl Fn(usize) -> bool,
    ) -> Option<(usize, Parts)> {
        let Some(index) = (first..self.0.len()).find(|&index| self.0[index].of == variant) else {
            return usable(variant).then_some((variant, Parts::default()));
        };
        let division = &self.0[index];
        let next = |variant| self.descend(index + 1, variant, user, fails_over, usable);
        if user.outside >> index & 1 == 1 || !division.has_sides() {
            return next(division.baseline);
        }
        let on = |side| {
            let variant = if side == Side::Canary { division.canary } else { division.baseline };
            let (variant, [inner, _]) = next(variant)?;
            Some((variant, [Some(Part { division: index as u8, side }), inner]))
        };
        if division.cohort.includes(user.key, division.weight.basis_points()) {
            on(Side::Canary).or_else(|| fails_over.then(|| on(Side::Baseline))?)
        } else {
            on(Side::Baseline)
                .or_else(|| (division.stand_in != StandIn::Never).then(|| on(Side::Canary))?)
        }
    }

    /// Turns the variants' declared shares into what they get, if every user is in the audience.
    pub(super) fn divide(&self, shares: &mut [f64]) {
        for division in &self.0 {
            let whole = std::mem::take(&mut shares[division.of]);
            shares[division.canary] += whole * division.weight.ratio();
            shares[division.baseline] += whole * (1.0 - division.weight.ratio());
        }
    }
}

impl Division {
    /// The variant that gets everyone, where the rollout has ended or has only one side.
    pub(crate) fn settled_on(&self) -> Option<usize> {
        let is_settled = !self.has_sides() || self.ending.is_some() && !self.draws();
        is_settled.then_some(if self.weight == Percent::ALL { self.canary } else { self.baseline })
    }

    pub(super) fn draws(&self) -> bool {
        self.has_sides() && Percent::NONE < self.weight && self.weight < Percent::ALL
    }

    fn has_sides(&self) -> bool {
        self.baseline != self.canary
    }
}
