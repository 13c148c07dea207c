//! The counts of experiments in their ConfigMaps. Every replica adds its own, whichever leads.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use crate::control::experiments::Store;
use crate::k8s::api::request::{send, send_racing};
use crate::k8s::leader::mark_as_ours;
use crate::k8s::store::experiments::{
    DATA_KEY, LABEL, NAME_ANNOTATION, TIME_ANNOTATION, object_name, take_counts,
};
use crate::model::Name;

const RESOURCE: &str = "configmaps";

#[derive(Clone)]
pub(crate) struct CountsInCluster {
    api: Api<ConfigMap>,
    namespace: String,
    installation: String,
}

impl CountsInCluster {
    pub(super) fn new(client: Client, namespace: &str, installation: &str) -> Self {
        let api = Api::namespaced(client, namespace);
        Self { api, namespace: namespace.to_owned(), installation: installation.to_owned() }
    }
}

impl Store for CountsInCluster {
    /// The ConfigMap without its counts. Its resourceVersion makes a read and its write one step.
    type Version = ConfigMap;

    async fn read(&self, experiment: &Name) -> Result<Option<(Vec<u8>, ConfigMap)>, String> {
        let name = object_name(&self.installation, experiment);
        let found = send("get", RESOURCE, self.api.get_opt(&name)).await?;
        Ok(found.map(|mut map| (take_counts(&mut map), map)))
    }

    async fn write(
        &self,
        experiment: &Name,
        counts: Vec<u8>,
        over: Option<ConfigMap>,
    ) -> Result<bool, String> {
        let (name, params) = (object_name(&self.installation, experiment), PostParams::default());
        let (exists, mut map) = (over.is_some(), over.unwrap_or_default());
        mark_as_ours(&mut map.metadata, &name);
        map.labels_mut().insert(LABEL.to_owned(), self.installation.clone());
        map.annotations_mut().extend([
            (NAME_ANNOTATION.to_owned(), experiment.to_string()),
            (TIME_ANNOTATION.to_owned(), format!("{:.0}", jiff::Timestamp::now())),
        ]);
        map.binary_data.get_or_insert_default().insert(DATA_KEY.to_owned(), ByteString(counts));
        let written = match exists {
            true => send_racing("update", RESOURCE, self.api.replace(&name, &params, &map)).await?,
            false => send_racing("create", RESOURCE, self.api.create(&params, &map)).await?,
        };
        Ok(written.is_some())
    }

    fn place(&self, experiment: &Name) -> String {
        format!("the ConfigMap {}/{}", self.namespace, object_name(&self.installation, experiment))
    }
}
