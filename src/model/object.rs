//! How a Kubernetes object is referred to, and how users name it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Name;

/// An object of any kind. Those of one namespace sort together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectRef {
    pub(crate) key: Key,
    pub(crate) kind: Kind,
}

impl ObjectRef {
    pub(crate) fn new(kind: Kind, key: &Key) -> Self {
        Self { key: key.clone(), kind }
    }

    pub(crate) fn ingress(key: &Key) -> Self {
        Self::new(Kind::Ingress, key)
    }

    /// The name of the object's route or rollout, in commands, metrics and stored state.
    pub(crate) fn name(&self) -> Name {
        Name::of_object(self)
    }
}

/// An Ingress is `namespace/name`. Any other kind comes first, as in `deployment/namespace/name`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            Kind::Ingress => self.key.fmt(f),
            Kind::GatewayClass => write!(f, "gatewayclass/{}", self.key.name),
            kind => write!(f, "{}/{}", kind.lowercase(), self.key),
        }
    }
}

/// Reads a name that comes from outside: from a command line, or from stored state.
impl FromStr for ObjectRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_kind = text.trim().split_once('/').and_then(|(kind, key)| {
            Some(Self { kind: Kind::named(kind)?, key: key.parse().ok()? })
        });
        with_kind.map_or_else(|| Ok(Self { key: text.parse()?, kind: Kind::Ingress }), Ok)
    }
}

/// An object whose kind is known from the context. The namespace is empty if the kind has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) namespace: Arc<str>,
    pub(crate) name: Arc<str>,
}

impl Key {
    /// Another object of the same namespace, which is all that a tenant's settings may name.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |part: &str| part.parse::<Name>().is_ok() && !part.contains(':');
        match text.trim().to_ascii_lowercase().split_once('/') {
            Some((namespace, name)) if is_name(namespace) && is_name(name) => {
                Ok(Self { namespace: namespace.into(), name: name.into() })
            }
            _ => Err(format!("{text:?} is not `namespace/name`")),
        }
    }
}

/// The kinds that can declare a route or a rollout, or have a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Ingress,
    ConfigMap,
    Deployment,
    StatefulSet,
    GatewayClass,
    Gateway,
    ListenerSet,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    BackendTlsPolicy,
}

impl Kind {
    const ALL: [Self; 11] = [
        Self::Ingress,
        Self::ConfigMap,
        Self::Deployment,
        Self::StatefulSet,
        Self::GatewayClass,
        Self::Gateway,
        Self::ListenerSet,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::TlsRoute,
        Self::BackendTlsPolicy,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ingress => "Ingress",
            Self::ConfigMap => "ConfigMap",
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::GatewayClass => "GatewayClass",
            Self::Gateway => "Gateway",
            Self::ListenerSet => "ListenerSet",
            Self::HttpRoute => "HTTPRoute",
            Self::GrpcRoute => "GRPCRoute",
            Self::TlsRoute => "TLSRoute",
            Self::BackendTlsPolicy => "BackendTLSPolicy",
        }
    }

    /// In any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// As kubectl takes it.
    pub(crate) fn lowercase(self) -> String {
        self.name().to_ascii_lowercase()
    }

    pub(crate) fn api_version(self) -> &'static str {
        match self {
            Self::Ingress => "networking.k8s.io/v1",
            Self::ConfigMap => "v1",
            Self::Deployment | Self::StatefulSet => "apps/v1",
            Self::GatewayClass
            | Self::Gateway
            | Self::HttpRoute
            | Self::GrpcRoute
            | Self::TlsRoute
            | Self::ListenerSet
            | Self::BackendTlsPolicy => "gateway.networking.k8s.io/v1",
        }
    }

    pub(crate) fn is_workload(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet)
    }

    pub(crate) fn has_listeners(self) -> bool {
        matches!(self, Self::Gateway | Self::ListenerSet)
    }

    pub(crate) fn is_gateway_route(self) -> bool {
        matches!(self, Self::HttpRoute | Self::GrpcRoute | Self::TlsRoute)
    }
}
