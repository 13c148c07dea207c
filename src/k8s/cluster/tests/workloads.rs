//! The watches do not wait for each other, so a workload's objects come in every order.

use std::net::SocketAddr;

use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::*;
use crate::k8s::objects::Kind;
use crate::k8s::objects::workloads::{HELD, Id, Manifest, ROLLOUT, wire};
use crate::k8s::store::rollouts::Record;
use crate::model::{FromFile, Name, Port, ServiceRef};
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
                let id = Id { key: key("red", name), kind: Kind::Deployment };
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
                let record = Record { rollout, uid: "".into(), state, digest: 0, order: None };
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
    let pod = from_value::<wire::Pod>(json!({ "metadata": metadata })).unwrap();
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
    let snapshot = replica.cluster.workload(NAME).unwrap();
    let state = snapshot.state(&snapshot.declare().unwrap());
    let step = state.steps.first().copied().filter(|_| stage != Stage::Starting);
    events.push(Event::Stored(State { stage, step, run: 1, ..state }.into()));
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
        problems.map(|it| format!("{} {}: {}\n", it.object(), it.reason, it.message)).collect()
    }
}

fn last_bytes(addresses: impl Iterator<Item = SocketAddr>) -> Vec<u8> {
    let last = |address: SocketAddr| address.ip().to_string().rsplit('.').next()?.parse().ok();
    let mut bytes = Vec::from_iter(addresses.filter_map(last));
    bytes.sort();
    bytes
}

#[test]
fn a_new_revision_is_never_stable_whatever_is_seen_first() {
    let mut events = release();
    events.extend(released(Stage::Observing).pop());
    for order in orders(&events) {
        let mut replica = Replica::after(&adopted());
        for event in &order {
            assert_eq!(replica.apply([event.change()]).stable(), [1], "{event:?} of {order:?}");
        }
        assert_eq!(replica.canary(), [2]);
        assert_eq!(
            replica.serves("one.test", "/").unwrap(),
            "red/shop red/a:80=0.95 red/a:80@canary=0.05"
        );
    }
}

#[test]
fn a_replica_that_starts_in_any_phase_has_the_same_sides() {
    for (stage, stable, canary) in [
        (Stage::Starting, 1, &[2][..]),
        (Stage::Observing, 1, &[2]),
        (Stage::RolledBack(Cause::Errors), 1, &[2]),
        (Stage::Promoting, 2, &[]),
        (Stage::Promoted, 2, &[]),
    ] {
        let mut events = released(stage);
        let state = events.pop().unwrap();
        for order in orders(&[release(), vec![state]].concat()) {
            let replica =
                Replica::after(&[vec![Event::Pod(1), Event::ReplicaSet(1)], order].concat());
            assert_eq!((&replica.stable()[..], &replica.canary()[..]), (&[stable][..], canary));
        }
    }
}

#[test]
fn a_promotion_that_overtakes_its_pods_leaves_the_old_ones_serving() {
    let mut events = release();
    events.extend(released(Stage::Promoted).pop());
    for order in orders(&events) {
        let mut replica = Replica::after(&adopted());
        for event in &order {
            assert_eq!(replica.apply([event.change()]).stable().len(), 1, "{event:?} of {order:?}");
        }
        assert_eq!(replica.stable(), [2]);
    }
}

#[test]
fn a_revision_that_was_rolled_back_never_stands_by() {
    let mut replica = Replica::after(&released(Stage::RolledBack(Cause::Errors)));
    assert_eq!(replica.hear(&[Event::Slice(&[2])]).stable(), [0u8; 0]);
}

#[test]
fn adding_the_annotation_takes_no_endpoint_away() {
    let mut replica = Replica::after(&running(json!({})));
    assert_eq!(replica.cluster.workloads().count(), 0);
    assert_eq!(replica.hear(&[annotated(1)]).stable(), [1]);

    // In an ordinary update, whose old pod is not ready.
    let update = [Event::ReplicaSet(2), Event::Pod(2), Event::Slice(&[2])];
    let mut replica = Replica::after(&[&running(json!({}))[..], &update].concat());
    assert_eq!(replica.hear(&[annotated(2)]).stable(), [2]);
}

#[test]
fn removing_the_annotation_gives_the_service_all_its_pods() {
    for stage in [Stage::Observing, Stage::RolledBack(Cause::Errors), Stage::Promoted] {
        let mut replica = Replica::after(&released(stage));
        let canary =
            Arc::downgrade(&replica.control.workload_backends(&Name::of_object(NAME))[1][0]);
        assert_eq!(replica.hear(&[Event::Deployment("a", 2, json!({}))]).stable(), [1, 2]);
        assert_eq!(replica.serves("one.test", "/").unwrap(), "red/shop red/a:80=1");
        assert!(canary.upgrade().is_none());
        assert!(replica.cluster.workloads().next().unwrap().settings.is_none());
    }
}

#[test]
fn a_pod_of_something_else_is_stable_once_it_is_seen() {
    let mut replica = Replica::after(&adopted());
    assert_eq!(replica.hear(&[Event::Slice(&[1, 9])]).stable(), [1]);
    assert_eq!(replica.apply([pod("pod-9", json!({}))]).stable(), [1, 9]);
}

#[test]
fn a_stateful_sets_new_pod_is_not_taken_for_the_one_whose_name_it_has() {
    let stateful_set = |revision: &str| {
        let object = json!({
            "metadata": metadata(&key("red", "a"), &json!({ ROLLOUT: "" })),
            "spec": { "replicas": 2, "template": { "metadata": { "labels": { "app": "a" } } } },
            "status": { "updateRevision": revision },
        });
        let manifest = Manifest::from(from_value::<wire::StatefulSet>(object).unwrap());
        Change::Workload(
            Id { key: key("red", "a"), kind: Kind::StatefulSet },
            Some(manifest.into()),
        )
    };
    let pods = |second| slice([(1, "a-0".to_owned(), "uid"), (2, "a-1".to_owned(), second)]);
    let old = ["a-0", "a-1"].map(|name| pod(name, owned(name, "StatefulSet", "a", 1)));
    let mut replica = Replica::of(true);
    assert_eq!(
        replica.apply(old.into_iter().chain([stateful_set("1"), pods("uid")])).stable(),
        [1, 2]
    );
    assert_eq!(replica.apply([stateful_set("2"), pods("new")]).stable(), [1]);
}

#[test]
fn a_workload_that_cannot_be_judged_is_not_divided() {
    let mut replica = Replica::after(&adopted());
    replica.apply([Change::Ingress(key("red", "shop"), None)]);
    assert!(replica.faults().contains("deployment/red/a CannotJudge"), "{}", replica.faults());
    assert_eq!(replica.apply([shop(json!({}))]).faults(), "");

    let spec = json!({
        "strategy": { "type": "Recreate" },
        "template": { "metadata": { "labels": { "app": "a" } } },
    });
    let object =
        json!({ "metadata": metadata(&key("red", "a"), &json!({ ROLLOUT: "" })), "spec": spec });
    let manifest = Manifest::from(from_value::<wire::Deployment>(object).unwrap());
    let id = Id { key: key("red", "a"), kind: Kind::Deployment };
    replica.apply([Change::Workload(id, Some(manifest.into()))]);
    assert_eq!(replica.hear(&[Event::Slice(&[1, 2])]).stable(), [1, 2]);
}

#[test]
fn a_backend_of_the_file_is_divided_too() {
    let mut replica = Replica::after(&released(Stage::Observing));
    let service =
        ServiceRef { namespace: "red".into(), service: "a".into(), port: Port::Number(80) };
    let services = vec![(Name::of_object("of-file"), service)];
    replica.cluster.set_file(&FromFile { services, matches: Default::default() });
    replica.apply([Change::Ingress(key("red", "shop"), None)]);
    let [stable, canary] = replica.control.workload_backends(&Name::of_object(NAME));
    assert_eq!([&*stable[0].name, &*canary[0].name], ["of-file", "of-file@canary"]);
    assert_eq!(replica.canary(), [2]);
}

#[test]
fn a_broken_annotation_keeps_its_last_good_value_across_a_restart() {
    let with = |name: &str, text: &str| Event::Deployment("a", 1, json!({ name: text }));
    let keeps = |replica: &Replica| {
        replica.cluster.workload(NAME).unwrap().settings.unwrap().keep_oldest_pods
    };
    for broken in
        [with(ROLLOUT, "{steps"), with(ROLLOUT, "{to: b}"), with("splitway.io/rolout", "")]
    {
        let mut leader = Replica::after(&running(json!({ ROLLOUT: "{keep_oldest_pods: true}" })));
        assert!(keeps(leader.apply([broken.change()])));
        assert!(leader.faults().starts_with("deployment/red/a InvalidSetting"));
        let (key, last_good) = leader.cluster.last_good().next().unwrap();
        let stored = Change::Stored(key.clone(), Some(last_good.clone()));
        assert!(keeps(Replica::of(true).apply([broken.change(), stored])));
    }
    let fresh = Replica::after(&[with(ROLLOUT, "{steps")]);
    assert!(!keeps(&fresh) && fresh.faults().contains("the defaults apply"));
    let misplaced = Replica::after(&[with(ROLLOUT, "{max_unavailable: 2}")]);
    assert!(misplaced.faults().contains("is for a StatefulSet"));
}

#[test]
fn the_older_of_two_workloads_divides_their_service() {
    let mut replica = Replica::after(&released(Stage::Observing));
    replica.hear(&[Event::Deployment("younger", 7, json!({ ROLLOUT: "" }))]);
    assert_eq!((replica.stable(), replica.canary()), (vec![1], vec![2]));
    assert_eq!(replica.faults().matches(" Conflict: ").count(), 2, "{}", replica.faults());
    assert_eq!(replica.hear(&[Event::Deployment("younger", 7, json!({}))]).faults(), "");
}

#[test]
fn without_the_flag_the_annotation_only_warns() {
    let mut replica = Replica::of(false);
    replica.hear(&released(Stage::Observing));
    replica.hear(&[Event::Deployment("a", 2, json!({ ROLLOUT: "", HELD: "true" }))]);
    assert_eq!(replica.stable(), [1, 2]);
    let faults = replica.faults();
    assert!(faults.contains("WorkloadsOff") && faults.contains("patch deployment a"), "{faults}");
}
