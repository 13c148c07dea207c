//! What a rollout's state means for traffic.

use std::sync::Arc;

use super::{Stage, State};
use crate::model::{Division, Ending, Name, Percent, Rollout, Rule, StandIn, Variant};

/// How one rollout divides the rules of its route.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Routing {
    division: Division,
    /// A canary that was rolled back. It loses even the weight that the route itself gives it.
    withdrawn: Option<Name>,
}

impl Routing {
    /// `settings` is `None` where the canary must get nothing, whatever the state says.
    pub(crate) fn new(rollout: &Name, state: &State, settings: Option<&Arc<Rollout>>) -> Self {
        let mut division = Division {
            rollout: rollout.clone(),
            id: match settings.and_then(|settings| settings.group.as_ref()) {
                Some(group) => format!("{group}#{}", state.release_key()),
                None => state.id.clone(),
            },
            of: state.from.clone(),
            baseline: state.serving().clone(),
            canary: state.serving().clone(),
            weight: Percent::NONE,
            audience: Default::default(),
            stand_in: StandIn::Never,
            labels: None,
            judged_by: None,
            ending: match state.stage {
                Stage::Promoting | Stage::Promoted => Some(Ending::Promoted),
                Stage::RolledBack(_) => Some(Ending::RolledBack),
                _ => None,
            },
            has_open_tabs: state.bake.is_some() || state.weight() > Percent::NONE,
        };
        let is_undone = state.sizing.is_none() && state.was_promoted();
        match (state.stage, settings) {
            (Stage::Removing, _) => {
                division.baseline = state.from.clone();
                division.stand_in = StandIn::Always;
            }
            // A workload's baseline may not have the pods to take everyone back yet.
            // A route's canary keeps its place at no weight, for the files of its open tabs.
            (Stage::RolledBack(_), Some(settings)) if division.has_open_tabs || is_undone => {
                // The baseline may have been stopped since the promotion.
                division.stand_in = if is_undone { StandIn::ByFailover } else { StandIn::Never };
                (division.canary, division.weight) = (state.canary.clone(), state.weight());
                division.audience = settings.audience.clone().unwrap_or_default();
            }
            (Stage::Promoting | Stage::Promoted, Some(settings)) if state.bake.is_some() => {
                (division.baseline, division.weight) = (state.baseline.clone(), state.weight());
                division.judged_by = Some(settings.clone());
                // The baseline may have been stopped since the promotion.
                division.stand_in = StandIn::Always;
            }
            (Stage::Promoting | Stage::Promoted | Stage::RolledBack(_), _) | (_, None) => {}
            (_, Some(settings)) => {
                division.canary = state.canary.clone();
                division.weight = state.weight();
                let audience = settings.audience.clone().filter(|_| state.stage != Stage::Baking);
                division.audience = audience.unwrap_or_default();
                division.judged_by = (state.run != 0).then(|| settings.clone());
                // What was promoted before may be all that is left running.
                if state.weight() > Percent::NONE || state.former.contains(&state.canary) {
                    division.stand_in = StandIn::ByFailover;
                }
            }
        }
        let is_withdrawn = matches!(state.stage, Stage::RolledBack(_))
            && ![&state.from, &state.baseline].contains(&&state.canary);
        Self { division, withdrawn: is_withdrawn.then(|| state.canary.clone()) }
    }

    /// Gives the canary's users to the baseline, without counting that against the canary.
    pub(crate) fn bypass_canary(&mut self) {
        self.division.weight = Percent::NONE;
    }

    /// The rollout's settings, while its requests are judged.
    pub(crate) fn judged_by(&self) -> Option<&Rollout> {
        self.division.judged_by.as_deref()
    }

    /// Divides the rule, if it has the rollout's `from`. `backend` finds variants that it lacks.
    pub(crate) fn apply(&self, rule: &mut Rule, backend: impl Fn(&Name) -> Option<Name>) {
        if !rule.live_variants().any(|name| *name == self.division.of) {
            return;
        }
        let mut division = self.division.clone();
        if !admit(rule, &division.baseline, &backend) {
            // A baseline that was deleted after the promotion has no stand-in but the canary.
            let is_promoted = division.ending == Some(Ending::Promoted)
                && admit(rule, &division.canary, &backend);
            division.baseline = if is_promoted { &division.canary } else { &division.of }.clone();
        }
        if !admit(rule, &division.canary, &backend) {
            division.canary = division.baseline.clone();
        }
        let withdrawn = self.withdrawn.clone().map(|of| Division { of, ..division.clone() });
        rule.divisions.extend([division].into_iter().chain(withdrawn));
    }

    /// Divides a variant between a workload's stable pods and the backend `canary`. `is_alone` says
    /// that the rule has no other workload, so that labels need not name the variant.
    pub(crate) fn apply_to_workload(
        &self,
        rule: &mut Rule,
        variant: &Name,
        canary: &Name,
        is_alone: bool,
    ) {
        let label = |side| match is_alone {
            true => Name::of_object(side),
            false => Name::of_object(format_args!("{variant}:{side}")),
        };
        let mut other = variant.clone();
        if self.division.baseline != self.division.canary {
            other = Name::of_object(format_args!("{variant}@canary"));
            admit(rule, &other, |_| Some(canary.clone()));
        }
        rule.divisions.push(Division {
            of: variant.clone(),
            baseline: variant.clone(),
            canary: other,
            labels: Some(["stable", "canary"].map(label)),
            ..self.division.clone()
        });
    }
}

/// Makes sure that the rule has a variant of this name. False if there is no such backend.
fn admit(rule: &mut Rule, name: &Name, backend: impl Fn(&Name) -> Option<Name>) -> bool {
    let Err(place) = rule.variants.binary_search_by(|variant| variant.name.cmp(name)) else {
        return true;
    };
    let spare = rule.spares.iter().find(|spare| spare.name == *name);
    let Some(backend) = spare.map(|spare| spare.backend.clone()).or_else(|| backend(name)) else {
        return false;
    };
    rule.variants.insert(place, Variant { name: name.clone(), backend, weight: 0.0 });
    true
}
