//! The file's experiments, and what a route makes of the ones that it joins.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Error;
use super::text::Text;
use super::written::Named;
use crate::model::{Experiment, Joins, Membership, Name, WrittenExperiment, did_you_mean};

pub(crate) type Experiments = BTreeMap<Name, Arc<Experiment>>;

pub(super) fn check(written: Named<WrittenExperiment>, text: &Text) -> Result<Experiments, Error> {
    let mut experiments = Experiments::new();
    for (name, experiment) in written.0 {
        let error = |keys: &[&str], message: String| {
            text.error_at(&[&["experiments", &*name], keys].concat(), &message)
        };
        if let count @ Experiment::MOST = experiments.len() {
            return Err(error(&[], format!("these are too many: the most is {count}")));
        }
        let label = name.parse().map_err(|message| error(&[], message))?;
        let experiment = experiment.check(None, &label).map_err(|(key, why)| error(&[key], why))?;
        experiments.insert(name, Arc::new(experiment));
    }
    Ok(experiments)
}

/// `own` is the route's `backend`, if it has one. An error comes with the key at fault.
pub(super) fn join(
    Joins(joins): Joins,
    own: Option<&Name>,
    experiments: &Experiments,
) -> Result<Vec<Membership>, (&'static str, String)> {
    let memberships = joins.iter().map(|join| {
        let Some(experiment) = experiments.get(&*join.name) else {
            let advice = match experiments.is_empty() {
                true => format!("add an `[experiments.{}]` section with its `split`", join.name),
                false => did_you_mean(&join.name, experiments.keys().map(|name| &**name)),
            };
            return Err(("name", format!("unknown experiment `{}`: {advice}", join.name)));
        };
        join.check(experiment).map_err(|why| ("backends", why))?;
        let arms = experiment.arms.iter().filter(|_| !join.backends.is_empty());
        let variants = arms.map(|arm| {
            join.backends.get(&*arm.name).or(own).cloned().ok_or_else(|| {
                let why = "name one here, or give the route a `backend`";
                ("backends", format!("the arm `{}` has no backend: {why}", arm.name))
            })
        });
        Ok(Membership {
            experiment: experiment.clone(),
            variants: variants.collect::<Result<_, _>>()?,
        })
    });
    memberships.collect()
}
