//! The Gateway API's kinds as they arrive. A spec is read later, so that a bad one fails no list.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::Resource;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::k8s::objects::gateway::spec::GROUP;
use crate::k8s::objects::gateway::{Object, digest_of};
use crate::k8s::objects::{Annotations, PREFIX};

/// An object whose spec is not parsed yet. `KIND` only makes each kind a type of its own.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct RawObject<const KIND: u8> {
    #[serde(deserialize_with = "essential_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl<const KIND: u8> RawObject<KIND> {
    pub(super) fn spec<S: DeserializeOwned>(self) -> Result<S, String> {
        serde_json::from_value(self.spec).map_err(|error| error.to_string())
    }

    pub(super) fn object<S: DeserializeOwned>(self) -> Result<Object<S>, String> {
        self.read(None)
    }

    /// For a route or a policy, whose status has entries of several controllers.
    pub(super) fn shared<S: DeserializeOwned>(self, controller: &str) -> Result<Object<S>, String> {
        self.read(Some(controller))
    }

    fn read<S: DeserializeOwned>(mut self, controller: Option<&str>) -> Result<Object<S>, String> {
        let metadata = std::mem::take(&mut self.metadata);
        Ok(Object {
            uid: metadata.uid.unwrap_or_default().into(),
            created: metadata.creation_timestamp.map_or(0, |time| time.0.as_second()),
            generation: metadata.generation.unwrap_or_default(),
            annotations: Annotations::under(&[PREFIX], metadata.annotations.iter().flatten()),
            reported: digest_of(controller, &self.status),
            spec: self.spec()?,
        })
    }
}

/// Skips `managedFields`, which can be larger than all the rest.
fn essential_metadata<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        annotations: Option<BTreeMap<String, String>>,
    }
    let read = Metadata::deserialize(from)?;
    Ok(ObjectMeta {
        name: read.name,
        namespace: read.namespace,
        uid: read.uid,
        resource_version: read.resource_version,
        generation: read.generation,
        creation_timestamp: read.creation_timestamp,
        annotations: read.annotations,
        ..ObjectMeta::default()
    })
}

macro_rules! kinds {
    ($($name:ident = $number:literal: $kind:literal, $plural:literal, $version:literal, $scope:ty;)*) => {$(
        pub(super) type $name = RawObject<$number>;

        impl Resource for $name {
            type DynamicType = ();
            type Scope = $scope;

            fn kind((): &()) -> Cow<'_, str> {
                $kind.into()
            }

            fn group((): &()) -> Cow<'_, str> {
                GROUP.into()
            }

            fn version((): &()) -> Cow<'_, str> {
                $version.into()
            }

            fn plural((): &()) -> Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    )*};
}

kinds! {
    Class = 0: "GatewayClass", "gatewayclasses", "v1", ClusterResourceScope;
    Gateway = 1: "Gateway", "gateways", "v1", NamespaceResourceScope;
    HttpRoute = 2: "HTTPRoute", "httproutes", "v1", NamespaceResourceScope;
    GrpcRoute = 3: "GRPCRoute", "grpcroutes", "v1", NamespaceResourceScope;
    Grant = 4: "ReferenceGrant", "referencegrants", "v1", NamespaceResourceScope;
    BetaGrant = 5: "ReferenceGrant", "referencegrants", "v1beta1", NamespaceResourceScope;
    TlsPolicy = 6: "BackendTLSPolicy", "backendtlspolicies", "v1", NamespaceResourceScope;
    TlsRoute = 7: "TLSRoute", "tlsroutes", "v1", NamespaceResourceScope;
    ListenerSet = 8: "ListenerSet", "listenersets", "v1", NamespaceResourceScope;
}
