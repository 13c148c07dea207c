//! The watches do not wait for each other, so a workload's objects come in every order.

mod faults;
mod sides;

use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::*;
use crate::k8s::objects::StoredRollout;
use crate::k8s::objects::workloads::{Manifest, PHASE, ROLLOUT, wire};
use crate::k8s::workloads::Inventory;
use crate::model::{FromFile, Kind, Name, ObjectRef, Port, ServiceRef, SocketAddress};
use crate::rollout::{Cause, Stage, State};

const NAME: &str = "deployment/red/a";

/// What happens, to be told to any number of replicas. Revision `N` has one pod, at `10.0.0.N`.
#[derive(Clone, Debug)]
enum Event {
    /// Its name, its template's revision and its annotations.
    Deployment(&'static str, u8, Value),
    ReplicaSet(u8),
    Pod(u8),
    /// The ready ones.
    Slice(&'static [u8]),
    Stored(Box<State>),
}

impl Event {
    fn change(&self) -> Change {
        let template = |revision: &u8| json!({ "metadata": { "labels": { "app": "a" } }, "spec": { "image": revision } });
        match self {
            Self::Deployment(name, revision, annotations) => {
                let spec = json!({ "replicas": 2, "template": template(revision) });
                let object =
                    json!({ "metadata": metadata(&key("red", name), annotations), "spec": spec });
                let manifest = Manifest::from(from_value::<wire::Deployment>(object).unwrap());
                let id = ObjectRef { key: key("red", name), kind: Kind::Deployment };
                Change::Workload(id, Some(manifest.into()))
            }
            Self::ReplicaSet(revision) => {
                let name = format!("a-{revision}");
                let metadata = owned(&name, "Deployment", "a", *revision);
                let object =
                    json!({ "metadata": metadata, "spec": { "template": template(revision) } });
                let set = from_value::<wire::ReplicaSet>(object).unwrap();
                Change::ReplicaSet(key("red", &name), Some(set.into()))
            }
            Self::Pod(revision) => {
                let (name, set) = (format!("pod-{revision}"), format!("a-{revision}"));
                pod(&name, owned(&name, "ReplicaSet", &set, *revision))
            }
            Self::Slice(pods) => slice(pods.iter().map(|n| (*n, format!("pod-{n}"), "uid"))),
            Self::Stored(state) => {
                let (rollout, state) = (Name::of_object(NAME), Ok(*state.clone()));
                let record = StoredRollout {
                    object: rollout.parse().ok(),
                    rollout,
                    uid: "".into(),
                    state,
                    digest: 0,
                    order: None,
                };
                Change::Rollout(key("own", "state"), Some(record.into()))
            }
        }
    }
}

fn owned(name: &str, kind: &str, owner: &str, revision: u8) -> Value {
    let uid = format!("red/{owner}");
    let owner = json!({ "apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": uid, "controller": true });
    let revision = revision.to_string();
    let labels = json!({ "pod-template-hash": revision, "controller-revision-hash": revision });
    json!({ "name": name, "uid": "uid", "labels": labels, "ownerReferences": [owner] })
}

fn pod(name: &str, metadata: Value) -> Change {
    let status = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
    let pod = from_value::<wire::Pod>(json!({ "metadata": metadata, "status": status })).unwrap();
    Change::Pod(key("red", name), Some(pod.into()))
}

/// The last byte of each address, and its pod's name and uid.
fn slice(pods: impl IntoIterator<Item = (u8, String, &'static str)>) -> Change {
    let endpoints = Vec::from_iter(pods.into_iter().map(|(n, name, uid)| {
        let pod = json!({ "kind": "Pod", "name": name, "uid": uid });
        json!({ "addresses": [format!("10.0.0.{n}")], "targetRef": pod })
    }));
    let slice: EndpointSlice = from_value(json!({
        "metadata": { "labels": { "kubernetes.io/service-name": "a" } },
        "addressType": "IPv4",
        "ports": [{ "port": 80 }],
        "endpoints": endpoints,
    }))
    .unwrap();
    Change::Slice(key("red", "a-slice"), Some(slice.into()))
}

fn annotated(revision: u8) -> Event {
    Event::Deployment("a", revision, json!({ ROLLOUT: "" }))
}

/// Revision 1 alone, behind a route.
fn running(annotations: Value) -> Vec<Event> {
    vec![
        Event::Deployment("a", 1, annotations),
        Event::ReplicaSet(1),
        Event::Pod(1),
        Event::Slice(&[1]),
    ]
}

fn adopted() -> Vec<Event> {
    staged(running(json!({ ROLLOUT: "" })), Stage::Promoted)
}

/// Revision 2 beside it.
fn released(stage: Stage) -> Vec<Event> {
    staged([adopted(), release()].concat(), stage)
}

fn release() -> Vec<Event> {
    vec![annotated(2), Event::ReplicaSet(2), Event::Pod(2), Event::Slice(&[1, 2])]
}

/// Adds the state that a leader would store.
fn staged(mut events: Vec<Event>, stage: Stage) -> Vec<Event> {
    let replica = Replica::after(&events);
    let snapshot = replica.cluster.workload(&NAME.parse().unwrap()).unwrap();
    let state = snapshot.state(&snapshot.declare().unwrap());
    let step = state.steps.first().copied().filter(|_| stage != Stage::Starting);
    events.push(Event::Stored(State { stage, step, run: 1, since: i64::MAX, ..state }.into()));
    events
}

fn orders(events: &[Event]) -> Vec<Vec<Event>> {
    if events.is_empty() {
        return vec![Vec::new()];
    }
    let starting_with = |first| {
        let mut rest = events.to_vec();
        let first = rest.remove(first);
        orders(&rest).into_iter().map(move |rest| [vec![first.clone()], rest].concat())
    };
    (0..events.len()).flat_map(starting_with).collect()
}

impl Replica {
    fn of(workloads: bool) -> Self {
        let mut replica = Self::new(false);
        replica.cluster = Cluster::new(Scope { workloads, ..Scope::default() });
        let spec = json!({ "spec": { "selector": { "app": "a" }, "ports": [{ "port": 80 }] } });
        let service = from_value::<core::Service>(spec).unwrap();
        replica.cluster.apply(Change::Service(key("red", "a"), Some(service.into())));
        replica.cluster.apply(shop(json!({})));
        replica
    }

    /// One that starts now.
    fn after(events: &[Event]) -> Self {
        let mut replica = Self::of(true);
        replica.hear(events);
        replica
    }

    fn hear(&mut self, events: &[Event]) -> &Self {
        self.apply(events.iter().map(Event::change))
    }

    /// The pods of the route's own backend.
    fn stable(&self) -> Vec<u8> {
        let table = self.table();
        let plan = table.find("one.test", "/").ok().unwrap().rule.plan.load();
        last_bytes(plan.variants[0].backend.endpoints().iter().map(|it| it.address))
    }

    fn canary(&self) -> Vec<u8> {
        let [_, backends] = self.control.workload_backends(&Name::of_object(NAME));
        last_bytes(backends[0].endpoints().iter().map(|it| it.address))
    }

    fn faults(&self) -> String {
        let problems = self.cluster.problems();
        problems
            .map(|it| format!("{} {}: {}\n", it.object, it.fault.reason.name(), it.fault))
            .collect()
    }
}

fn last_bytes(addresses: impl Iterator<Item = SocketAddress>) -> Vec<u8> {
    let last = |address: SocketAddress| address.ip().to_string().rsplit('.').next()?.parse().ok();
    let mut bytes = Vec::from_iter(addresses.filter_map(last));
    bytes.sort();
    bytes
}
