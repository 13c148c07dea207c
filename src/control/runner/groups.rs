//! What the rollouts of a group take from each other's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::control::rollouts::{Desired, RunnerInput};
use crate::model::Release;

/// Gives the rollouts of a group the steps of all of them, so that they can rise together.
pub(super) fn share_steps(inputs: &mut [RunnerInput]) {
    let mut groups = BTreeMap::<_, Vec<&mut Release>>::new();
    for RunnerInput { name, desired, .. } in inputs {
        if let Desired::Release(release) = desired
            && let Some(group) = release.settings.group.clone()
        {
            groups.entry((name.tenant(), group)).or_default().push(release);
        }
    }
    for releases in groups.into_values() {
        let steps = releases.iter().flat_map(|release| release.settings.steps().iter());
        let weights = BTreeSet::from_iter(steps.map(|step| step.weight));
        for release in releases {
            release.settings = Arc::new(release.settings.with_steps_at(weights.iter().copied()));
        }
    }
}
