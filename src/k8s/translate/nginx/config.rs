//! The settings of ingress-nginx's own ConfigMap, which hold for every Ingress of its class.

mod compression;
mod inherit;
mod keys;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;

use crate::k8s::objects::NginxKeys;
use crate::model::snippet::Block;
use crate::model::{Cidr, Compression, Hsts, NginxPolicy};

/// How messages speak of it.
pub(crate) const CONFIG_MAP: &str = "ingress-nginx's ConfigMap";

pub(crate) struct Config {
    /// The values of annotations for the Ingresses that lack them, by the annotations' short names.
    defaults: BTreeMap<&'static str, String>,
    /// The `global-auth-*` keys, in the same form.
    auth: BTreeMap<&'static str, String>,
    /// What each rule starts from.
    pub(super) policy: NginxPolicy,
    pub(super) location_snippet: Option<Arc<Block>>,
    pub(super) hsts: Option<Hsts>,
    pub(super) compression: Option<Compression>,
    pub(super) blocked: Vec<Cidr>,
    pub(super) limit_status: StatusCode,
    pub(super) paths_without_auth: Vec<String>,
    pub(super) paths_without_redirect: Vec<String>,
    /// The balancers whose connections start with a PROXY header.
    pub(crate) balancers: Vec<Cidr>,
    /// `allow-snippet-annotations`. Left out, snippets are served within their own namespace.
    pub(crate) allows_snippets: Option<bool>,
    /// A client that names no host with a certificate is shown none.
    pub(crate) rejects_handshakes: bool,
    /// What has become of each key.
    pub(crate) fates: BTreeMap<String, Fate>,
}

/// Each text says why, or how.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fate {
    Served(&'static str),
    /// Users or operators can see that it has no effect, or another.
    Differs(String),
    /// It is not served, and a client could get what it should not.
    Unsupported(String),
    /// It is a guard that cannot be served, so every route of the class answers 503.
    Closes(String),
}

/// ingress-nginx's defaults.
impl Default for Config {
    fn default() -> Self {
        Self::read(&NginxKeys::new())
    }
}

impl Config {
    pub(crate) fn read(keys: &NginxKeys) -> Self {
        keys::read(keys)
    }

    pub(crate) fn of_class(mut self, class: &Arc<str>) -> Self {
        self.policy.class = class.clone();
        self
    }

    /// The keys without which a client could get what it should not, each with why it is not served.
    pub(crate) fn unserved(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fates.iter().filter_map(|(key, fate)| match fate {
            Fate::Unsupported(why) => Some((&**key, &**why)),
            _ => None,
        })
    }

    pub(super) fn broken_guards(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fates.iter().filter_map(|(key, fate)| match fate {
            Fate::Closes(why) => Some((&**key, &**why)),
            _ => None,
        })
    }
}
