//! Finds out whether the API server reaches the webhook, which it gives up on without a word.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use crate::k8s::api::request::send;

/// The webhook is sent the ConfigMaps that have the installation's name in this label, and removes it.
pub(crate) const LABEL: &str = "splitway.io/probe";

#[derive(Clone)]
pub(crate) struct Probe {
    api: Api<ConfigMap>,
    installation: String,
}

impl Probe {
    pub(crate) fn new(client: Client, namespace: &str, installation: &str) -> Self {
        Self { api: Api::namespaced(client, namespace), installation: installation.to_owned() }
    }

    /// Creates such a ConfigMap as a dry run. An error says nothing of the webhook.
    pub(crate) async fn is_reached(&self) -> Result<bool, String> {
        let metadata = ObjectMeta {
            name: Some(format!("{}-probe", self.installation)),
            labels: Some([(LABEL.to_owned(), self.installation.clone())].into()),
            ..ObjectMeta::default()
        };
        let map = ConfigMap { metadata, ..ConfigMap::default() };
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let made = send("create", "configmaps", self.api.create(&dry_run, &map)).await?;
        Ok(!made.labels().contains_key(LABEL))
    }
}
