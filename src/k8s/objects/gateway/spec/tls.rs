//! The parts of the specs that say whom to trust.

use serde::Deserialize;

use super::{Reference, Text};
use crate::model::Key;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct GatewayTls {
    frontend: Frontend,
    backend: Backend,
}

impl GatewayTls {
    /// How the clients of a port's HTTPS listeners are verified, if they are.
    pub(crate) fn validation(&self, port: u16) -> Option<&FrontendValidation> {
        let own = self.frontend.per_port.iter().find(|it| it.port == port);
        own.map_or(&self.frontend.default, |it| &it.tls).validation.as_ref()
    }

    pub(crate) fn has_insecure_fallback(&self) -> bool {
        let all = self.frontend.per_port.iter().map(|it| &it.tls).chain([&self.frontend.default]);
        all.flat_map(|it| &it.validation).any(FrontendValidation::is_insecure)
    }

    /// The certificate that the Gateway shows to backends.
    pub(crate) fn client_certificate(&self) -> Option<&Reference> {
        self.backend.client_certificate_ref.as_ref()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Backend {
    client_certificate_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Frontend {
    default: FrontendTls,
    per_port: Vec<PortTls>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PortTls {
    port: u16,
    tls: FrontendTls,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct FrontendTls {
    validation: Option<FrontendValidation>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FrontendValidation {
    pub(crate) ca_certificate_refs: Vec<Reference>,
    mode: Text,
}

impl FrontendValidation {
    /// Any client is let in, and the backend decides.
    pub(crate) fn is_insecure(&self) -> bool {
        &*self.mode == "AllowInsecureFallback"
    }
}

/// The spec of a BackendTLSPolicy.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TlsPolicy {
    pub(crate) target_refs: Vec<Reference>,
    pub(crate) validation: BackendValidation,
}

impl TlsPolicy {
    /// Each Service that the policy `own` is for, with the name of the port if it is for only one.
    pub(crate) fn targets(&self, own: &Key) -> impl Iterator<Item = (Key, Option<&str>)> {
        let services = self.target_refs.iter().filter(|target| target.is("", "Service"));
        services.map(|target| (own.sibling(&target.name), target.section_name.as_deref()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BackendValidation {
    pub(crate) ca_certificate_refs: Vec<Reference>,
    #[serde(rename = "wellKnownCACertificates")]
    pub(crate) well_known: Option<Text>,
    pub(crate) hostname: Text,
    pub(crate) subject_alt_names: Vec<SubjectAltName>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum SubjectAltName {
    Hostname {
        hostname: Text,
    },
    #[serde(rename = "URI")]
    Uri {
        uri: Text,
    },
    /// It matches nothing. An unreadable policy would leave its Service without TLS.
    #[serde(other)]
    Unknown,
}
