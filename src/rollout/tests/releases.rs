//! One release after another, and removal.

use super::rig::{Rig, name};
use crate::rollout::{Cause, Kind, Stage, Verb};

fn to(target: &str) -> String {
    format!("to = '{target}'\nmin_step = '1s'")
}

fn promoted() -> Rig {
    let mut rig = Rig::new(&to("v2"));
    rig.reach(Stage::Promoted);
    rig
}

#[test]
fn each_release_starts_from_the_last_promoted() {
    let mut rig = promoted();
    for (declared, target, baseline) in [("v1", "v3", "v2"), ("v1", "v4", "v3"), ("v2", "v5", "v4")]
    {
        rig.declare(declared, &to(target));
        assert_eq!((&*rig.state().baseline, rig.weight()), (baseline, 0.0));
        rig.reach(Stage::Promoted);
    }
}

#[test]
fn an_unpromoted_release_is_never_a_baseline() {
    let mut rig = promoted();
    rig.edit(&to("v3"));
    rig.reach(Stage::Observing);
    rig.edit(&to("v4"));
    assert_eq!(&*rig.state().baseline, "v2");
    for verb in [Verb::Abort, Verb::Retry, Verb::Abort] {
        rig.say(verb);
        assert_eq!(&**rig.state().serving(), "v2");
    }
    rig.edit(&to("v5"));
    assert_eq!(&*rig.state().baseline, "v2");
}

#[test]
fn a_route_that_declares_something_new_means_it() {
    let mut rig = promoted();
    rig.declare("other", &to("v3"));
    assert_eq!(&*rig.state().baseline, "other");
}

#[test]
fn committing_a_promotion_starts_nothing() {
    let mut rig = promoted();
    let kinds = rig.kinds();
    rig.declare("v2", &to("v2"));
    rig.wait(5);
    assert_eq!((rig.stage(), rig.kinds()), (Stage::Promoted, kinds));
}

#[test]
fn a_rollback_lasts_until_the_id_changes() {
    let mut rig = Rig::observing("");
    rig.say(Verb::Abort);
    rig.restart();
    rig.edit("steps = [50]\nskip_analysis = true");
    rig.wait(5);
    assert_eq!(rig.stage(), Stage::RolledBack(Cause::Aborted));
    rig.edit("revision = 'fixed'");
    assert_eq!((rig.stage(), &*rig.state().id), (Stage::Starting, "v2/fixed"));
}

#[test]
fn on_removal_what_served_stands_by_and_an_undone_promotion_is_a_warning() {
    let mut aborted = Rig::observing("");
    aborted.say(Verb::Abort);
    for (mut rig, declared, stands_by, kind) in [
        (Rig::new(""), "v1", "v1", Kind::Removed),
        (Rig::observing(""), "v1", "v2", Kind::Removed),
        (aborted, "v1", "v1", Kind::Removed),
        (promoted(), "v2", "v2", Kind::Removed),
        (promoted(), "v1", "v2", Kind::PromotionUndone),
    ] {
        rig.machine.take_decisions();
        rig.machine.remove(&name(declared), 0);
        rig.machine.remove(&name(declared), 1);
        let kinds: Vec<_> = rig.machine.take_decisions().iter().map(|it| it.kind).collect();
        assert_eq!(kinds, [kind]);
        assert_eq!((&*rig.state().from, &*rig.state().baseline), (declared, stands_by));
        assert_eq!((rig.stage(), rig.weight()), (Stage::Removing, 0.0));
    }
}

/// The canary that stands by during a removal has proved nothing.
#[test]
fn a_rollout_that_is_removed_and_declared_again_starts_from_the_route() {
    for target in ["v2", "v3"] {
        let mut rig = Rig::observing("");
        rig.machine.remove(&name("v1"), 0);
        rig.edit(&to(target));
        assert_eq!((rig.stage(), &*rig.state().baseline), (Stage::Starting, "v1"), "{target}");
    }
}

#[test]
fn reverting_a_failed_release_stays_on_the_last_promoted() {
    let mut rig = promoted();
    rig.edit(&to("v3"));
    rig.say(Verb::Abort);
    rig.edit(&to("v2"));
    assert_eq!((rig.stage(), &**rig.state().serving()), (Stage::Promoted, "v2"));
}
