//! The object that holds an Ingress's weights: a ConfigMap, or else the Ingress itself.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use miette::{Report, miette};
use serde_json::json;

use super::TIMEOUT;
use crate::k8s::connect::{self, within};
use crate::k8s::objects::{Change, Key, key_of};

const ANNOTATION: &str = "splitway.io/split";

/// As it was read. In each method, `key` is the Ingress's.
pub(super) enum Holder {
    Map(Box<ConfigMap>),
    Ingress(Box<Ingress>),
}

impl Holder {
    pub(super) async fn read(
        client: &Client,
        key: &Key,
        map: Option<&Key>,
    ) -> miette::Result<Self> {
        let (client, namespace) = (client.clone(), &*key.namespace);
        let (holder, resource) = match map {
            Some(map) => {
                let map = within(TIMEOUT, Api::namespaced(client, namespace).get(&map.name)).await;
                (map.map(Box::new).map(Self::Map), "configmaps")
            }
            None => {
                let ingress =
                    within(TIMEOUT, Api::namespaced(client, namespace).get(&key.name)).await;
                (ingress.map(Box::new).map(Self::Ingress), "ingresses")
            }
        };
        holder.map_err(|error| Report::msg(connect::describe(&error, "get", resource)))
    }

    pub(super) fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Map(map) => &map.metadata,
            Self::Ingress(ingress) => &ingress.metadata,
        }
    }

    pub(super) fn place(&self) -> String {
        let key = key_of(self.meta());
        match self {
            Self::Map(_) => format!("the ConfigMap {key}"),
            Self::Ingress(_) => format!("the annotation {ANNOTATION} of the Ingress {key}"),
        }
    }

    /// The name under which its last good text is remembered.
    pub(super) fn setting(&self) -> &'static str {
        match self {
            Self::Map(_) => "configmap",
            Self::Ingress(_) => ANNOTATION,
        }
    }

    pub(super) fn text(&self, key: &Key) -> Option<&str> {
        let text = match self {
            Self::Map(map) => map.data.as_ref()?.get(&*key.name),
            Self::Ingress(ingress) => ingress.annotations().get(ANNOTATION),
        };
        text.map(String::as_str)
    }

    /// What a replica would see, with `text` written if there is one.
    pub(super) fn change(&self, key: &Key, text: Option<&str>) -> Change {
        let entry = |name: &str| text.map(|text| (name.to_owned(), text.to_owned()));
        match self {
            Self::Map(map) => {
                let mut map = ConfigMap::clone(map);
                map.data.get_or_insert_default().extend(entry(&key.name));
                Change::Weights(key_of(&map.metadata), Some(map.into()))
            }
            Self::Ingress(ingress) => {
                let mut ingress = Ingress::clone(ingress);
                ingress.annotations_mut().extend(entry(ANNOTATION));
                Change::Ingress(key.clone(), Some(ingress.into()))
            }
        }
    }

    /// Fails if the object has changed since it was read.
    pub(super) async fn write(&self, client: &Client, key: &Key, text: &str) -> miette::Result<()> {
        let (client, Key { namespace, name }) = (client.clone(), key_of(self.meta()));
        let params = PatchParams { field_manager: Some("splitway".into()), ..Default::default() };
        let mut patch = json!({ "metadata": { "resourceVersion": self.meta().resource_version } });
        let (outcome, resource) = match self {
            Self::Map(_) => {
                patch["data"] = json!({ &*key.name: text });
                let api = Api::<ConfigMap>::namespaced(client, &namespace);
                let patch = Patch::Merge(patch);
                (within(TIMEOUT, api.patch(&name, &params, &patch)).await.map(drop), "configmaps")
            }
            Self::Ingress(_) => {
                patch["metadata"]["annotations"] = json!({ ANNOTATION: text });
                let api = Api::<Ingress>::namespaced(client, &namespace);
                let patch = Patch::Merge(patch);
                (within(TIMEOUT, api.patch(&name, &params, &patch)).await.map(drop), "ingresses")
            }
        };
        outcome.map_err(|error| match error {
            kube::Error::Api(status) if status.is_conflict() => {
                miette!("nothing was written, since {namespace}/{name} has just changed: try again")
            }
            error => Report::msg(connect::describe(&error, "patch", resource)),
        })
    }
}
