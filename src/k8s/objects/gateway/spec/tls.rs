//! The parts of the specs that say whom to trust.

use serde::Deserialize;

use super::{Reference, Text};
use crate::model::Key;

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
