//! What is read from the API server. Each object becomes a [`Change`] at once, and none is kept.

mod feed;
mod gateway;
mod health;
mod heartbeat;
mod poll;
mod reflector;
mod state;
mod workloads;

use std::collections::BTreeSet;

use futures_util::future::{LocalBoxFuture, try_join_all, try_join3};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::api::ListParams;
use kube::{Api, Client};
use miette::miette;
use tokio::sync::mpsc;

pub(crate) use self::feed::{Object, Sink, feed, is_forbidden};
pub(crate) use self::gateway::service;
pub(crate) use self::health::{Health, Monitor};
pub(crate) use self::poll::{get, list_one, poll};
use self::reflector::Reflector;
use self::state::State;
use super::connect::describe;
use crate::k8s::objects::{Change, StoredRollout, WEIGHTS_LABEL};
use crate::k8s::options::Options;
use crate::k8s::store::{self, nginx_config, rollouts};

/// Objects in a page of a list. A page is in memory twice, as text and as objects.
const PAGE: u32 = 100;
/// The page size for kinds of which one object can be a megabyte.
const SMALL_PAGE: u32 = 20;
/// The page size for state ConfigMaps, each of which holds a sixteenth of all routes.
const STATE_PAGE: u32 = 2;

/// What a watch tells the controller.
#[expect(clippy::large_enum_variant, reason = "nearly every message is a change")]
pub(crate) enum Message {
    Change(Change),
    /// The watch's first list is complete, or is not worth waiting for. Each watch says so once.
    Listed,
}

#[derive(Clone)]
pub(crate) struct ListError {
    is_forbidden: bool,
    message: String,
}

impl ListError {
    fn new(error: &kube::Error, resource: &str) -> Self {
        Self { is_forbidden: feed::is_forbidden(error), message: describe(error, "list", resource) }
    }
}

/// The objects of one kind, in one namespace or in all.
pub(crate) trait Watch {
    /// Lists once.
    fn snapshot(self: Box<Self>) -> LocalBoxFuture<'static, Result<Vec<Change>, ListError>>;

    /// Lists and watches for as long as the controller listens.
    fn follow(
        self: Box<Self>,
        messages: mpsc::Sender<Message>,
        monitor: &Monitor,
    ) -> LocalBoxFuture<'static, ()>;
}

/// The watches of everything but Secrets. Unreadable stored state is reported to `monitor`.
pub(crate) fn all(
    client: &Client,
    options: &Options,
    monitor: Option<&Monitor>,
) -> Vec<Box<dyn Watch>> {
    let mut watches = vec![heartbeat::watch(client)];
    watches.extend(of_routes(client, options, monitor));
    watches.extend(workloads::all(client, options));
    watches.extend(gateway::all(client, options, monitor));
    watches
}

fn of_routes(client: &Client, options: &Options, monitor: Option<&Monitor>) -> Vec<Box<dyn Watch>> {
    let page = ListParams::default().limit(PAGE);
    let labelled = |selector: &str| ListParams::default().limit(SMALL_PAGE).labels(selector);
    let state = labelled(&store::selector(&options.name)).limit(STATE_PAGE);
    let of_rollouts = labelled(&rollouts::selector(&options.name));
    let record = |key, map: Option<ConfigMap>| {
        Change::Rollout(key, map.as_ref().and_then(StoredRollout::read).map(Box::new))
    };
    let own = Api::namespaced(client.clone(), &options.own_namespace(client));
    let classes = Api::<IngressClass>::all(client.clone());
    let mut watches = vec![
        feed(classes, &page, Reflector::new(Change::Class)),
        feed::<ConfigMap>(own.clone(), &of_rollouts, Reflector::new(record)),
        feed(own, &state, State::new(&options.name, monitor.cloned())),
    ];
    for namespace in namespaces(options) {
        watches.extend([
            feed(api::<Ingress>(client, namespace), &page, Reflector::new(Change::Ingress)),
            feed(api::<Service>(client, namespace), &page, Reflector::new(Change::Service)),
            feed(api::<EndpointSlice>(client, namespace), &page, Reflector::new(Change::Slice)),
            of_weights(client, namespace),
        ]);
    }
    watches
}

fn of_weights(client: &Client, namespace: Option<&str>) -> Box<dyn Watch> {
    let labelled = ListParams::default().limit(SMALL_PAGE).labels(&format!("{WEIGHTS_LABEL}=true"));
    feed(api::<ConfigMap>(client, namespace), &labelled, Reflector::new(Change::Weights))
}

/// What the replicas have read of ingress-nginx's ConfigMaps, which a command may not be allowed to read.
fn of_nginx_copies(client: &Client, options: &Options) -> Box<dyn Watch> {
    let own = Api::<ConfigMap>::namespaced(client.clone(), &options.own_namespace(client));
    let selector = format!("{}={}", nginx_config::LABEL, options.name);
    let copy = |_, map: Option<ConfigMap>| {
        let map = map.unwrap_or_default();
        let class = map.metadata.annotations.as_ref();
        let class = class.and_then(|all| all.get(nginx_config::CLASS_ANNOTATION));
        Change::NginxConfig(class.map_or("", String::as_str).into(), nginx_config::decode(&map))
    };
    feed(own, &ListParams::default().limit(SMALL_PAGE).labels(&selector), Reflector::new(copy))
}

/// Lists one namespace's weights ConfigMaps once, and nothing else.
pub(crate) async fn weights(client: &Client, namespace: &str) -> Option<Vec<Change>> {
    of_weights(client, Some(namespace)).snapshot().await.ok()
}

/// Lists everything but Secrets once. Workloads are left out unless all they own may be listed too.
pub(crate) async fn snapshot(client: &Client, options: &Options) -> miette::Result<Vec<Change>> {
    let list = |watches: Vec<_>| try_join_all(watches.into_iter().map(Watch::snapshot));
    let of_workloads = async {
        match list(workloads::all(client, options)).await {
            Err(error) if error.is_forbidden || !options.scope.workloads => Ok(Vec::new()),
            listed => listed,
        }
    };
    let of_gateways = list(gateway::all(client, options, None));
    let mut of_routes = of_routes(client, options, None);
    of_routes.extend(options.scope.ingress_nginx.then(|| of_nginx_copies(client, options)));
    let lists = try_join3(list(of_routes), of_workloads, of_gateways).await;
    let (of_routes, of_workloads, of_gateways) =
        lists.map_err(|error| miette!("{}", error.message))?;
    Ok(of_routes.into_iter().chain(of_workloads).chain(of_gateways).flatten().collect())
}

/// Each watched namespace, or one `None` for all of them.
pub(crate) fn namespaces(options: &Options) -> BTreeSet<Option<&str>> {
    match &*options.watch_namespaces {
        [] => BTreeSet::from([None]),
        some => some.iter().map(|namespace| Some(&**namespace)).collect(),
    }
}

pub(crate) fn api<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Object<Scope = NamespaceResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    }
}
