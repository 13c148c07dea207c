//! Situations in which the plain rules would release a canary, or leave nothing to serve.

use super::world::World;
use super::{Case, Outcome, Strategy};
use crate::k8s::workloads::plan::{Action, Snapshot};
use crate::model::{Name, Origin};
use crate::rollout::{Facts, Fleet, Machine, Pods, Stage, Verb};

fn at_v1() -> World {
    let mut world = World::new(Case {
        seed: 0,
        replicas: 8,
        strategy: Strategy::Deployment { surge: 1, unavailable: None, shrinks: false },
        steps: "[{ weight = 75, approve = true }]",
        outcome: Outcome::Good,
        meddles_from: 0.0,
        hesitates: 0,
    });
    world.until("adoption", |world| world.is_ordinary_at("v1"));
    world
}

fn at_three_quarters() -> World {
    let mut world = at_v1();
    world.apply_template("v2");
    world.until("75%", |world| world.state().stage == Stage::AwaitingApproval);
    world
}

#[test]
fn unreadable_state_releases_nothing() {
    let world = at_three_quarters();
    let snapshot = Snapshot { stored: None, is_unreadable: true, ..world.snapshot() };
    assert_eq!(&*snapshot.declare().unwrap().release.from, "v1");
    assert_eq!(snapshot.actions(0), []);
}

#[test]
fn an_update_that_is_nearly_over_is_left_to_end() {
    let mut world = at_v1();
    world.apply_template("v2");
    world.cluster.create_set(7);
    world.cluster.pods[1..].iter_mut().for_each(|pod| pod.revision = Name::of_object("v2"));
    let release = world.snapshot().declare().unwrap().release;
    assert!(release.from == release.to && matches!(release.origin, Origin::Unjudged(_)));
}

#[test]
fn a_pod_that_got_past_the_webhook_is_replaced_while_the_others_serve() {
    let mut world = at_three_quarters();
    world.wait(1);
    let slipped = world.cluster.pods.iter_mut().filter(|pod| *pod.revision == *"v2").take(2);
    slipped.for_each(|pod| (pod.gate, pod.was_gated) = (None, false));
    let actions = world.snapshot().actions(0);
    assert!(matches!(actions[..], [Action::CheckWebhook, Action::DeletePod { .. }]), "{actions:?}");
}

#[test]
fn a_release_is_named_by_the_image_that_it_changes() {
    let mut world = at_three_quarters();
    let mut titles = |images: [&str; 2]| {
        world
            .cluster
            .sets
            .iter_mut()
            .zip(images)
            .for_each(|(set, images)| set.images = images.into());
        Vec::from_iter(world.snapshot().declare().unwrap().release.titles.into_values())
    };
    assert_eq!(
        titles(["mesh:1 a.test:5000/b/shop:v1", "mesh:1 a.test:5000/b/shop:v2"]),
        ["shop:v1", "shop:v2"]
    );
    assert_eq!(titles(["shop:v1", "shop:v1"]), ["shop:v1 (revision v1)", "shop:v1 (revision v2)"]);
    assert_eq!(titles(["shop:v1", "shop@sha256:0123456789abcdef"])[1], "shop@sha256:0123456789ab");
}

#[test]
fn the_revision_that_was_left_by_going_back_is_judged_again() {
    let mut world = at_three_quarters();
    world.say(Verb::Resume);
    world.until("v2", |world| world.is_ordinary_at("v2"));
    world.apply_template("v1");
    world.until("v1, with no approval", |world| world.is_ordinary_at("v1"));
    world.apply_template("v2");
    world.until("an approval", |world| world.state().stage == Stage::AwaitingApproval);
}

#[test]
fn going_back_past_several_revisions_is_not_judged_and_discredits_them() {
    let mut world = at_v1();
    for revision in ["v2", "v3"] {
        world.apply_template(revision);
        world.until("an approval", |world| world.state().stage == Stage::AwaitingApproval);
        world.say(Verb::Resume);
        world.until(revision, |world| world.is_ordinary_at(revision));
    }
    world.apply_template("v1");
    world.until("v1, with no approval", |world| world.is_ordinary_at("v1"));
    world.apply_template("v2");
    world.until("an approval", |world| world.state().stage == Stage::AwaitingApproval);
}

#[test]
fn a_superseded_canary_that_alone_serves_becomes_the_baseline() {
    let world = at_three_quarters();
    let declaration = world.snapshot().declare().unwrap();
    let fleet = Some(Fleet { is_superseded: true, ..declaration.fleet });
    let facts = Facts { fleet, canary: Pods { total: 6, ready: 6, usable: 6 }, ..Facts::default() };
    let mut machine = Machine::new(world.state().clone(), 1);
    machine.tick(&declaration.release.settings, &facts);
    assert_eq!(&**machine.state().serving(), "v2");
}
