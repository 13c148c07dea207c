//! Reads an experiment's results, moves its weights, and orders it to start again.

mod text;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use miette::{IntoDiagnostic, Report, miette};
use serde_json::{Value, json};

use super::{Remote, ask, managers, route};
use crate::experiment::{self, Counts, Status};
use crate::k8s::api::connect::patch_params;
use crate::k8s::api::watch;
use crate::k8s::objects::{RESET_ANNOTATION, WeightsMap, experiment_key};
use crate::k8s::store::experiments::{RESULTS, copy_name, object_name, take_counts};
use crate::k8s::translate::parse_experiment;
use crate::model::{Experiment, Key, Name, Weights, did_you_mean};
use crate::table::Plan;

/// New weights that the API server has taken.
pub(crate) struct MovedWeights {
    pub(crate) experiment: Arc<Experiment>,
    pub(crate) map: Key,
    pub(crate) warnings: Vec<String>,
}

impl Remote {
    /// As [`Self::read`]. A team that may not read the routes still gets its own experiments, unless
    /// the command is about something else.
    pub(crate) async fn read_experiments(
        (namespace, name): (Option<&str>, Option<&str>),
        about: Option<&str>,
        note: impl Fn(&str),
    ) -> miette::Result<Self> {
        let error = match Self::read(namespace, name, about, note).await {
            Ok(remote) => return Ok(remote),
            Err(error) => error,
        };
        let Ok(mut remote) = Self::locate(namespace, name, |_| {}).await else { return Err(error) };
        let named = about.and_then(|about| Some(about.split_once('/')?.0));
        let own = named.unwrap_or(remote.client.default_namespace());
        let Some(changes) = watch::weights(&remote.client, own).await else { return Err(error) };
        remote.load(changes);
        match about.filter(|about| remote.experiment(about).is_err()) {
            Some(about) => Err(error
                .wrap_err(format!("`{about}` is no experiment, and the routes cannot be read"))),
            None => Ok(remote),
        }
    }

    /// `name` is `NAMESPACE/NAME`, or `NAME` in the current namespace.
    pub(crate) fn experiment(&self, name: &str) -> miette::Result<Arc<Experiment>> {
        let (name, all) = (name.trim(), || self.control.experiments().map(|(it, ..)| it));
        let in_current = Experiment::name_in(Some(self.client.default_namespace()), name);
        all().find(|it| *it.name == *name || it.name == in_current).cloned().ok_or_else(|| {
            miette!(
                "unknown experiment `{name}`: {}",
                did_you_mean(name, all().map(|it| &*it.name))
            )
        })
    }

    /// For a route that is served, the experiment whose arms decide between its backends, if one does.
    pub(crate) fn deciding_experiment(&self, name: &str) -> Option<Option<Name>> {
        let name = route::parse_in(self.client.default_namespace(), name).ok()?.name();
        let plans = self.control.route(&name)?.rules.iter().map(|rule| rule.plan.load_full());
        let plans = Vec::from_iter(plans.filter(|plan| !plan.variants.is_empty()));
        let deciding = |plan: &Plan| {
            Some(plan.experiments.first().filter(|it| !it.variants.is_empty())?.experiment.clone())
        };
        // A path that is in no experiment can still have a split.
        Some(plans.iter().map(|plan| deciding(plan)).min().flatten())
    }

    /// The results of one experiment, or of all, as they were last stored.
    pub(crate) async fn results(&self, only: Option<&Experiment>) -> miette::Result<Vec<Status>> {
        let mut all = Vec::new();
        let wanted = self
            .control
            .experiments()
            .filter(|(it, ..)| only.is_none_or(|only| only.name == it.name));
        for (experiment, routes, _) in wanted {
            let name = object_name(&self.options.name, &experiment.name);
            let api = Api::<ConfigMap>::namespaced(
                self.client.clone(),
                &self.options.own_namespace(&self.client),
            );
            let stored = match ask(api.get_opt(&name), "get", "configmaps").await {
                Ok(stored) if stored.is_some() || !self.is_assumed => stored,
                // A team may be allowed to read only its own namespace.
                outcome => {
                    let copy = self.copied_results(experiment).await;
                    all.push(copy.or_else(|error| outcome.and(Err(error)))?);
                    continue;
                }
            };
            let counts = stored.map(|mut map| Counts::decode(&take_counts(&mut map))).transpose();
            let mut counts = counts.map_err(Report::msg)?.unwrap_or_default();
            counts.follow(experiment, 0, experiment::now());
            all.push(Status::new(experiment, &counts, routes));
        }
        Ok(all)
    }

    async fn copied_results(&self, experiment: &Experiment) -> miette::Result<Status> {
        let (key, _) = self.key_and_map(experiment)?;
        let api = Api::<Event>::namespaced(self.client.clone(), &key.namespace);
        let event = ask(api.get_opt(&copy_name(&experiment.name)), "get", "events").await?;
        let text = event.as_ref().and_then(|event| event.annotations().get(RESULTS));
        let text = text.ok_or_else(|| {
            miette!("no replica has reported on {} yet: has a route joined it?", experiment.name)
        })?;
        serde_json::from_str(text).into_diagnostic()
    }

    /// Leaves the order on the experiment's ConfigMap, and returns its time in Unix seconds.
    pub(crate) async fn reset(&self, experiment: &Experiment) -> miette::Result<i64> {
        let (_, map) = self.key_and_map(experiment)?;
        let found = self.read_map(&map).await?;
        // Replicas obey only an order that is later than the last, whose giver's clock may be ahead.
        let last = WeightsMap::from(found.clone()).resets.get(&*experiment.label).copied();
        let last = Timestamp::from_microsecond(last.unwrap_or_default()).into_diagnostic()?;
        let after = last.checked_add(SignedDuration::from_secs(1)).into_diagnostic()?;
        let time = Timestamp::now().max(after);
        let annotation = format!("{RESET_ANNOTATION}{}", experiment.label);
        let patch = json!({ "metadata": { "annotations": { annotation: format!("{time:.0}") } } });
        self.patch_map(&map, &found, patch).await?;
        Ok(time.as_second())
    }

    /// Changes the weights in the experiment's entry, and nothing else there. `weights` has every arm.
    pub(crate) async fn move_weights(
        &self,
        experiment: &Experiment,
        weights: &Weights,
        unit: &str,
    ) -> miette::Result<MovedWeights> {
        let (key, map) = self.key_and_map(experiment)?;
        let found = self.read_map(&map).await?;
        let old = found.data.as_ref().and_then(|data| data.get(&*key.name));
        let edit = |old: &String| {
            let new = text::with_weights(old, weights, unit)?;
            let (before, after) = (parse_experiment(&key, old)?, parse_experiment(&key, &new)?);
            match (Experiment { arms: after.arms.clone(), ..Experiment::clone(&before) }) == *after
            {
                true => Ok((new, after)),
                false => Err("its weights cannot be changed alone: edit it".to_owned()),
            }
        };
        let edited = old.ok_or_else(|| "it has just been removed".to_owned()).and_then(edit);
        let (new, experiment) =
            edited.map_err(|why| miette!("nothing was written: {} of {map}: {why}", key.name))?;
        self.patch_map(&map, &found, json!({ "data": { &*key.name: new } })).await?;
        Ok(MovedWeights {
            experiment,
            map,
            warnings: managers::warnings(&found.metadata).collect(),
        })
    }

    fn key_and_map(&self, experiment: &Experiment) -> miette::Result<(Key, Key)> {
        let (map, _) = self.cluster.map_of_experiment(experiment).ok_or_else(|| {
            miette!("no weights ConfigMap declares {}: it runs as it last was", experiment.name)
        })?;
        Ok((experiment_key(&map.key.namespace, &experiment.label), map.key))
    }

    async fn read_map(&self, map: &Key) -> miette::Result<ConfigMap> {
        let api = Api::namespaced(self.client.clone(), &map.namespace);
        ask(api.get(&map.name), "get", "configmaps").await
    }

    /// Fails if the ConfigMap has changed since it was `found`.
    async fn patch_map(
        &self,
        map: &Key,
        found: &ConfigMap,
        mut patch: Value,
    ) -> miette::Result<()> {
        patch["metadata"]["resourceVersion"] = json!(found.resource_version());
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &map.namespace);
        let (params, patch) = (patch_params(), Patch::Merge(patch));
        ask(api.patch(&map.name, &params, &patch), "patch", "configmaps").await.map(drop)
    }
}
