//! An installation as a command sees it from outside, under the user's own RBAC.
//!
//! The admin port is on the pods' loopback. So the table is worked out again here, from the same
//! objects and by the same code, and only the counters come from the replicas.

mod edit;
mod experiments;
mod locate;
mod managers;
mod replicas;
mod rollouts;
mod route;
mod scrape;
mod text;
mod weights_source;
mod workloads;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;

use self::locate::Assumption;
pub(crate) use self::replicas::Scrapes;
pub(crate) use self::scrape::Scrape;
use crate::control::Control;
use crate::k8s::api::{connect, watch};
use crate::k8s::cluster::Cluster;
use crate::k8s::objects::Change;
use crate::k8s::options::Options;
use crate::model::{Key, ObjectRef};
use crate::table::Live;

/// The limit on one request. Someone is waiting at a terminal.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How much of that time may go on retrying a request that the server turns away.
const PATIENCE: Duration = Duration::from_secs(12);

pub(crate) struct Remote {
    client: Client,
    options: Options,
    /// No Lease gave the options, so they are the defaults.
    is_assumed: bool,
    cluster: Cluster,
    control: Control,
    live: Arc<Live>,
    /// Checking a rollout's declaration takes several lists, so a command that polls does it once.
    has_checked_declaration: Cell<bool>,
}

impl Remote {
    /// Finds the installation and reads no route, which is enough for rollouts. `namespace` and
    /// `name` are Splitway's own. `note` is told what had to be assumed.
    pub(crate) async fn find(
        namespace: Option<&str>,
        name: Option<&str>,
        note: impl Fn(&str),
    ) -> miette::Result<Self> {
        // Rollouts do not depend on the installation's flags.
        let note = |it: Assumption| _ = (!it.is_for_lack_of_rights).then(|| note(&it.text));
        Self::locate(namespace, name, note).await
    }

    async fn locate(
        namespace: Option<&str>,
        name: Option<&str>,
        note: impl Fn(Assumption),
    ) -> miette::Result<Self> {
        let client = connect::client_with_patience(PATIENCE).await?;
        let is_assumed = Cell::new(false);
        let assume = |assumption| {
            is_assumed.set(true);
            note(assumption);
        };
        let options = locate::installation(&client, namespace, name, assume).await?;
        Ok(Self { is_assumed: is_assumed.get(), ..Self::new(client, options) })
    }

    /// As [`Self::find`], and reads the routes too. `route` is the one that the command is about.
    pub(crate) async fn read(
        namespace: Option<&str>,
        name: Option<&str>,
        route: Option<&str>,
        note: impl Fn(&str),
    ) -> miette::Result<Self> {
        let mut remote = Self::locate(namespace, name, |it| note(&it.text)).await?;
        let Self { client, options, .. } = &remote;
        let changes = match watch::snapshot(client, options).await {
            Ok(changes) => changes,
            // A tenant may be allowed to read one namespace only.
            Err(error) => {
                let named = route.and_then(|route| Some(route::parse(route).ok()?.key));
                let own = named.as_ref().map_or(client.default_namespace(), |key| &key.namespace);
                if !options.watches(&Key { namespace: own.into(), ..Key::default() }) {
                    return Err(error);
                }
                let narrow = Options { watch_namespaces: vec![own.to_owned()], ..options.clone() };
                let changes = watch::snapshot(client, &narrow).await?;
                note(&format!("Only the namespace {own} was read: {error}"));
                remote.cluster.see_only(&narrow.watch_namespaces[0]);
                changes
            }
        };
        remote.load(changes);
        Ok(remote)
    }

    /// The flags with which another command finds this installation.
    pub(crate) fn flags(&self) -> &str {
        if self.is_assumed { "--kubernetes" } else { self.control.command_flags() }
    }

    pub(crate) fn live(&self) -> &Live {
        &self.live
    }

    /// Whether this is the backend of an ExternalName or of a host, whose endpoints only the replicas know.
    pub(crate) fn is_external(&self, backend: &str) -> bool {
        self.cluster.external_backends().contains_key(backend)
            || self.cluster.lookups().contains_key(backend)
    }

    /// Reads the metrics of every running replica.
    pub(crate) async fn scrape_all(&self) -> Scrapes {
        let namespace = self.options.own_namespace(&self.client);
        replicas::scrape_all(&self.client, &namespace, &self.options.name).await
    }

    /// The objects with a Secret that cannot be used, each with the command that says why.
    ///
    /// No Secret is read here, so these are the objects with a problem that only the replicas report.
    pub(crate) fn bad_secrets(&self, scrapes: &Scrapes) -> BTreeMap<String, String> {
        let known: BTreeSet<_> =
            self.cluster.problems().map(|it| (&it.object, it.fault.reason)).collect();
        let suspects = scrapes.by_pod.values().flat_map(|scrape| &scrape.suspects);
        let unknown = suspects.filter(|(object, reason)| !known.contains(&(object, *reason)));
        let describe = |(object, _): &(ObjectRef, _)| {
            let (Key { namespace, name }, resource) = (&object.key, object.kind.lowercase());
            (object.to_string(), format!("kubectl -n {namespace} describe {resource} {name}"))
        };
        unknown.map(describe).collect()
    }

    fn new(client: Client, options: Options) -> Self {
        let live = Arc::new(Live::default());
        let (cluster, mut control) =
            (Cluster::without_secrets(options.scope.clone()), Control::new(live.clone()));
        control.set_command_flags(options.command_flags(&options.own_namespace(&client)));
        let (is_assumed, has_checked_declaration) = Default::default();
        Self { client, options, is_assumed, cluster, control, live, has_checked_declaration }
    }

    fn load(&mut self, changes: Vec<Change>) {
        changes.into_iter().for_each(|change| self.cluster.apply(change));
        self.reconcile();
    }

    fn reconcile(&mut self) {
        self.cluster.reconcile(&mut self.control);
        // Backends found by DNS are taken to be up, or their shares would seem to fail over.
        for backend in self.cluster.external_backends().keys().chain(self.cluster.lookups().keys())
        {
            self.control.set_endpoints(backend, &[(Ipv4Addr::UNSPECIFIED, 0).into()]);
        }
    }
}

async fn ask<T>(
    call: impl Future<Output = kube::Result<T>>,
    verb: &str,
    resource: &str,
) -> miette::Result<T> {
    let answer = connect::within(TIMEOUT, call).await;
    answer.map_err(|error| miette::Report::msg(connect::describe(&error, verb, resource)))
}
