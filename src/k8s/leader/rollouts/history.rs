//! Writes the history of rollouts, and deletes that of objects which are gone.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::sleep;

use crate::k8s::api::request::{send, send_if_present};
use crate::k8s::leader::mark_as_ours;
use crate::k8s::store::history::{DATA_KEY, LABEL, NAME_ANNOTATION, object_name, text_of};
use crate::model::Name;
use crate::rollout::{History, PastRelease};

const RESOURCE: &str = "configmaps";
/// A history is deleted once its object has been missing at two looks, this far apart.
const SWEEP_EVERY: Duration = Duration::from_secs(1800);

pub(super) struct HistoryWriter<'a> {
    api: Api<ConfigMap>,
    installation: &'a str,
}

impl<'a> HistoryWriter<'a> {
    pub(super) fn new(client: Client, namespace: &str, installation: &'a str) -> Self {
        Self { api: Api::namespaced(client, namespace), installation }
    }

    pub(super) async fn record(&self, rollout: &Name, runs: &[PastRelease]) -> Result<(), String> {
        let name = object_name(self.installation, rollout);
        let found = send("get", RESOURCE, self.api.get_opt(&name)).await?;
        let Some(text) = History::update(rollout, found.as_ref().and_then(text_of), runs)? else {
            return Ok(());
        };
        let (exists, mut map, params) =
            (found.is_some(), found.unwrap_or_default(), PostParams::default());
        mark_as_ours(&mut map.metadata, &name);
        map.labels_mut().insert(LABEL.to_owned(), self.installation.to_owned());
        map.annotations_mut().insert(NAME_ANNOTATION.to_owned(), rollout.to_string());
        map.data.get_or_insert_default().insert(DATA_KEY.to_owned(), text);
        match exists {
            true => {
                send("update", RESOURCE, self.api.replace(&name, &params, &map)).await.map(drop)
            }
            false => send("create", RESOURCE, self.api.create(&params, &map)).await.map(drop),
        }
    }

    /// Never returns. `exists` says whether a rollout's route or workload does.
    pub(super) async fn sweep(&self, exists: impl Fn(&Name) -> bool) {
        let labelled = ListParams::default().labels(&format!("{LABEL}={}", self.installation));
        let mut missing = BTreeSet::new();
        loop {
            sleep(SWEEP_EVERY).await;
            let Ok(maps) = send("list", RESOURCE, self.api.list_metadata(&labelled)).await else {
                continue;
            };
            let orphans = maps.iter().filter(|map| {
                map.annotations()
                    .get(NAME_ANNOTATION)
                    .is_some_and(|it| !exists(&Name::of_object(it)))
            });
            let before =
                std::mem::replace(&mut missing, orphans.map(ResourceExt::name_any).collect());
            for name in before.intersection(&missing) {
                // One that cannot be deleted is found again.
                let _ = send_if_present(
                    "delete",
                    RESOURCE,
                    self.api.delete(name, &DeleteParams::default()),
                )
                .await;
            }
        }
    }
}
