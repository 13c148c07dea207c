//! What the workers read: immutable, and replaced whole.
//!
//! Things change at three speeds, so there are three cells. The [`Table`] is rebuilt when a host
//! or path comes or goes. Each [`Rule`] holds its weights and settings in a cell of its own, and
//! each backend its endpoints, so those changes cost the same however many routes there are.

mod index;
mod route;

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

pub(crate) use route::{Plan, Route, Rule, Series, Variant};

use self::index::Index;
use crate::model::{Match, Settings};
use crate::tls::CertificateStore;

/// The state that `control` publishes and everything else reads.
#[derive(Debug, Default)]
pub(crate) struct Live {
    pub(crate) table: ArcSwap<Table>,
    /// What is wrong at the moment, by the file or name at fault.
    pub(crate) problems: ArcSwap<BTreeMap<String, String>>,
}

#[derive(Debug, Default)]
pub(crate) struct Table {
    /// Sorted by name.
    pub(crate) routes: Vec<Arc<Route>>,
    pub(crate) certificates: Arc<CertificateStore>,
    pub(crate) settings: Arc<Settings>,
    index: Index,
}

/// The rule that takes a request, and which of its matches did.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found<'a> {
    pub(crate) rule: &'a Rule,
    pub(crate) matched: &'a Match,
}

impl Table {
    pub(crate) fn new(
        routes: Vec<Arc<Route>>,
        certificates: Arc<CertificateStore>,
        settings: Arc<Settings>,
    ) -> Self {
        let index = Index::new(routes.iter().flat_map(|route| &route.rules));
        Self { routes, certificates, settings, index }
    }

    /// Matches a request by its `Host`, in any case and with any port, and by its path.
    pub(crate) fn find(&self, authority: &str, path: &str) -> Option<Found<'_>> {
        self.index.find(authority, path)
    }
}
