//! Reads a workload's rollout as its template declares it now, whatever the replicas have seen.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1 as apps;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};
use miette::{bail, miette};
use serde_json::{from_value, json};
use tokio::time::sleep;

use super::rollouts::{Stored, status};
use super::{Remote, ask};
use crate::k8s::objects::workloads::{
    Dependent, Manifest, ROLLOUT, ReplicaSet, Workload, WorkloadSpec, wire,
};
use crate::k8s::translate::parse_workload_rollout;
use crate::k8s::workloads::plan::Snapshot;
use crate::model::{Key, Kind, Name, ObjectRef, Origin, Release, Rollout, Titles};
use crate::rollout::{Stage, State, Status};

/// Each step of a StatefulSet leaves it unobserved for a moment, which is no new release.
const TRIES_WHILE_UNOBSERVED: usize = 10;
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

/// What a workload's own objects say.
struct Declared {
    settings: Rollout,
    /// `None` until the workload's controller has given the template a revision.
    revision: Option<Name>,
    is_paused_by_user: bool,
    titles: Titles,
}

/// Reads `KIND/NAMESPACE/NAME` or `KIND/NAME`, with kubectl's words for the kinds.
pub(super) fn parse(name: &str, default_namespace: &str) -> Option<ObjectRef> {
    let (kind, rest) = name.trim().split_once('/')?;
    let kind = match kind.to_ascii_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => Kind::Deployment,
        "statefulset" | "statefulsets" | "sts" => Kind::StatefulSet,
        _ => return None,
    };
    let key = rest.parse().or_else(|_| format!("{default_namespace}/{rest}").parse());
    Some(ObjectRef { kind, key: key.ok()? })
}

impl Remote {
    pub(super) async fn workload_rollout(&self, id: &ObjectRef) -> miette::Result<Option<Status>> {
        // The state is read last, so that it is never older than the template.
        let declared = self.declared(id).await?;
        let stored = self.stored(&id.name()).await?;
        if declared.is_some() && !self.is_assumed {
            if !self.options.scope.workloads {
                bail!("Splitway runs without `--workloads`, so {} has no rollout", id.name());
            }
            if !self.options.watches(&id.key) {
                bail!("Splitway does not watch the namespace {}", id.key.namespace);
            }
        }
        Ok(standing(self.flags(), id, declared, &stored))
    }

    /// Reads a workload's declaration. `None` if the workload is gone, or has no annotation.
    async fn declared(&self, id: &ObjectRef) -> miette::Result<Option<Declared>> {
        let name = id.name();
        let mut tries = 0;
        loop {
            let Some(object) = self.get(id).await? else { return Ok(None) };
            let (workload, text) =
                read(id.kind, &object).ok_or_else(|| miette!("cannot read {name}"))?;
            let Some(text) = text else { return Ok(None) };
            let settings = parse_workload_rollout(&text)
                .map_err(|error| miette!("{name}: {ROLLOUT}: {error}"))?;
            let (sets, is_paused_by_user) = match &workload.spec {
                WorkloadSpec::Deployment(spec) => {
                    (self.replica_sets(&id.key, &object).await?, spec.paused_by_user)
                }
                WorkloadSpec::StatefulSet(_)
                    if !workload.is_observed && tries < TRIES_WHILE_UNOBSERVED =>
                {
                    tries += 1;
                    sleep(BETWEEN_TRIES).await;
                    continue;
                }
                WorkloadSpec::StatefulSet(_) => (Vec::new(), false),
            };
            let snapshot = Snapshot {
                object: id,
                name: &name,
                workload: &workload,
                sets: sets.iter().collect(),
                pods: Vec::new(),
                settings: None,
                is_annotated: true,
                stored: None,
                is_unreadable: false,
                is_routed: true,
                lacks_webhook: false,
            };
            // A StatefulSet's status names the revision of the previous template until it is observed.
            let is_current = workload.is_observed || id.kind == Kind::Deployment;
            let revision = snapshot.wanted_revision().filter(|_| is_current).cloned();
            let titles = revision.iter().flat_map(|it| snapshot.titles(it, it)).collect();
            return Ok(Some(Declared { settings, revision, is_paused_by_user, titles }));
        }
    }

    async fn replica_sets(
        &self,
        key: &Key,
        deployment: &DynamicObject,
    ) -> miette::Result<Vec<ReplicaSet>> {
        let labels = deployment.data["spec"]["selector"]["matchLabels"].as_object();
        let labels = labels.into_iter().flatten();
        let labels = labels.filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?)));
        let selected = ListParams::default().labels(&Vec::from_iter(labels).join(","));
        let kind = ApiResource::erase::<apps::ReplicaSet>(&());
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &key.namespace, &kind);
        let sets = ask(api.list(&selected), "list", "replicasets").await?;
        let own = sets.into_iter().filter(|set| {
            let mut owners = set.metadata.owner_references.iter().flatten();
            owners.any(|owner| Some(&owner.uid) == deployment.metadata.uid.as_ref())
        });
        let own = own.filter_map(|set| from_value::<wire::ReplicaSet>(json!(set)).ok());
        Ok(own.filter_map(|set| Some(Dependent::from(set).owned()?.1.clone())).collect())
    }
}

/// The stored state counts only if it is the template's. Any other release is still pending.
fn standing(
    flags: &str,
    id: &ObjectRef,
    declared: Option<Declared>,
    stored: &Stored,
) -> Option<Status> {
    let name = id.name();
    let Some(Declared { settings, revision, is_paused_by_user, mut titles }) = declared else {
        // A rollback lasts without the annotation.
        let in_force =
            |it: &State| if it.stage.is_rolled_back() { it.clone() } else { it.removed(&it.from) };
        return status(flags, &name, stored, |state| state.map(in_force));
    };
    let state = stored.as_ref().and_then(|stored| stored.as_ref().ok());
    let state = state.filter(|state| state.stage != Stage::Removing);
    let release_id =
        settings.id(&format!("{}/{}", id.key.name, revision.as_deref().unwrap_or("?")));
    let (own, other) =
        (state.filter(|it| it.id == release_id), state.filter(|it| it.id != release_id));
    let waiting = match (other.filter(|other| other.is_moving()), &revision) {
        (Some(other), _) => Some(format!("the release before it, `{}`, to end", other.titles()[1])),
        (None, None) if is_paused_by_user => {
            Some("the end of the pause in the workload's own spec".to_owned())
        }
        (None, None) => Some("the workload's controller to take up its template".to_owned()),
        (None, Some(_)) => None,
    };
    let to = revision.unwrap_or_else(Name::none);
    let from = own.map(|own| &own.baseline).or(other.map(State::serving)).unwrap_or(&to).clone();
    titles.extend(state.and_then(|it| Some((from.clone(), it.titles.get(&from)?.clone()))));
    let settings = Arc::new(settings);
    let release = Release { settings, id: release_id, from, to, origin: Origin::Workload, titles };
    status(flags, &name, stored, |state| {
        let mut state = State::under(state, &release);
        state.progress.waiting = waiting.or(state.progress.waiting);
        Some(state)
    })
}

/// A workload as the replicas keep it, and the text of its annotation.
fn read(kind: Kind, object: &DynamicObject) -> Option<(Workload, Option<String>)> {
    let manifest: Manifest = match kind {
        Kind::Deployment => from_value::<wire::Deployment>(json!(object)).ok()?.into(),
        _ => from_value::<wire::StatefulSet>(json!(object)).ok()?.into(),
    };
    let annotation = manifest.annotations.get(ROLLOUT).map(str::to_owned);
    Some((manifest.workload?, annotation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rollout::Phase;

    #[test]
    fn a_workload_is_named_as_for_kubectl() {
        let name = |text| parse(text, "own").map(|id| id.name().to_string());
        assert_eq!(name("deploy/shop").unwrap(), "deployment/own/shop");
        assert_eq!(name("Deployment.apps/a/shop").unwrap(), "deployment/a/shop");
        assert_eq!(name("sts/db").unwrap(), "statefulset/own/db");
        assert_eq!([name("default/shop"), name("deploy"), name("sts/a/b/c")], [None, None, None]);
    }

    #[test]
    fn the_release_before_is_never_taken_for_the_templates() {
        let v1 = Name::of_object("v1");
        let (settings, id, from) = (Arc::default(), "shop/v1".to_owned(), v1.clone());
        let release =
            Release { settings, id, from, to: v1, origin: Origin::Workload, titles: Titles::new() };
        let stored =
            Some(Ok(State { run: 1, stage: Stage::Promoted, ..State::under(None, &release) }));
        let read = |revision: Option<&str>| {
            let (settings, revision) = (Rollout::default(), revision.map(Name::of_object));
            let declared =
                Declared { settings, revision, is_paused_by_user: false, titles: Titles::new() };
            let status =
                standing("", &parse("deploy/shop", "a").unwrap(), Some(declared), &stored).unwrap();
            (status.phase, status.has_revision())
        };
        assert_eq!(read(Some("v1")), (Phase::Promoted, true));
        assert_eq!(read(Some("v2")), (Phase::Pending, true));
        assert_eq!(read(None), (Phase::Pending, false));
    }
}
