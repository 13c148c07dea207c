//! Finds the ConfigMaps and Secrets that changed with a workload's release. No rollback restores them.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::{Api, Client};

use crate::k8s::api::request::send;
use crate::k8s::objects::workloads::Input;
use crate::rollout::words::printable;

/// Names those that were written after `since`, in Unix seconds. Only their metadata is read.
pub(super) async fn changed(
    client: &Client,
    namespace: &str,
    inputs: &[Input],
    since: i64,
) -> Vec<String> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let mut changed = Vec::new();
    for input in inputs {
        let (kind, name, found) = match input {
            Input::ConfigMap(name) => {
                let found = send("get", "configmaps", maps.get_metadata(name)).await;
                ("ConfigMap", name, found.map(|it| it.metadata))
            }
            Input::Secret(name) => {
                let found = send("get", "secrets", secrets.get_metadata(name)).await;
                ("Secret", name, found.map(|it| it.metadata))
            }
        };
        if found.is_ok_and(|metadata| last_written(&metadata) > Some(since)) {
            changed.push(format!("the {kind} `{}`", printable(name)));
        }
    }
    changed
}

fn last_written(metadata: &ObjectMeta) -> Option<i64> {
    let writes = metadata.managed_fields.iter().flatten().filter_map(|entry| entry.time.as_ref());
    writes.chain(&metadata.creation_timestamp).map(|time| time.0.as_second()).max()
}
