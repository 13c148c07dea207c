//! Which pods are stable, and which the canary's.

use super::*;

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
            assert_ne!(
                replica.apply([event.change()]).stable(),
                [0u8; 0],
                "{event:?} of {order:?}"
            );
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
    for stage in [Stage::Observing, Stage::Promoted] {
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
fn a_rollback_outlasts_the_annotation_until_the_template_changes() {
    let mut events = released(Stage::RolledBack(Cause::Errors));
    events.push(Event::Deployment("a", 2, json!({ PHASE: "rolled_back" })));
    let mut replica = Replica::after(&events);
    assert_eq!(replica.stable(), [1]);
    replica
        .hear(&[Event::Deployment("a", 3, json!({ PHASE: "rolled_back" })), Event::ReplicaSet(3)]);
    assert!(replica.cluster.workloads().next().unwrap().settings.is_none());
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
            ObjectRef { key: key("red", "a"), kind: Kind::StatefulSet },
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
    replica.cluster.count_second();
    replica.apply([Change::Ingress(key("red", "shop"), None)]);
    assert_eq!(replica.faults(), "", "its route may be on its way");
    while !replica.cluster.count_second() {}
    replica.apply([]);
    assert!(replica.faults().contains("deployment/red/a CannotJudge"), "{}", replica.faults());
    assert_eq!(replica.apply([shop(json!({}))]).faults(), "");

    let spec = json!({
        "strategy": { "type": "Recreate" },
        "template": { "metadata": { "labels": { "app": "a" } } },
    });
    let object =
        json!({ "metadata": metadata(&key("red", "a"), &json!({ ROLLOUT: "" })), "spec": spec });
    let manifest = Manifest::from(from_value::<wire::Deployment>(object).unwrap());
    let id = ObjectRef { key: key("red", "a"), kind: Kind::Deployment };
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
