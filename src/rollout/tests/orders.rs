//! What people tell a rollout.

use super::rig::{DOWN, Rig, Traffic, UP};
use crate::rollout::{Cause, Kind, Phase, Stage, Verb};

const GATED: &str =
    "min_step = '1s'\ndeadline = '10s'\nsteps = [{ weight = 5, approve = true }, 50]";

#[test]
fn a_pause_outlasts_the_deadline_and_a_restart() {
    let mut rig = Rig::observing("min_step = '1s'\ndeadline = '10s'");
    assert_eq!(rig.say(Verb::Pause), None);
    rig.restart();
    rig.wait(30);
    rig.assert_waits(5.0, "a person to resume");
    assert_eq!((rig.status().phase, rig.status().stuck), (Phase::Paused, false));
    assert_eq!(rig.say(Verb::Resume), None);
    rig.reach(Stage::Promoted);
}

#[test]
fn a_canary_is_judged_while_it_waits_for_a_person() {
    let (mut paused, mut gated) = (Rig::observing(""), Rig::new(GATED));
    paused.say(Verb::Pause);
    gated.reach(Stage::AwaitingApproval);
    for mut rig in [paused, gated] {
        rig.traffic = Traffic::CanaryFails;
        rig.reach(Stage::RolledBack(Cause::Errors));
        assert!(!rig.state().paused);
    }
}

#[test]
fn resume_approves_the_step_that_waits() {
    let mut rig = Rig::observing(GATED);
    assert!(rig.say(Verb::Resume).unwrap().contains("waits for no approval"));
    rig.wait(30);
    rig.assert_waits(5.0, "a person to approve 5%");
    assert_eq!(rig.say(Verb::Resume), None);
    rig.reach(Stage::Promoted);
}

#[test]
fn an_edit_approves_only_the_release_and_step_that_it_names() {
    let mut rig = Rig::new(GATED);
    for approval in ["v1@5", "v2/old@5", "v2@4"] {
        rig.edit(&format!("{GATED}\napproved = '{approval}'"));
        rig.wait(10);
        assert_eq!(rig.stage(), Stage::AwaitingApproval, "{approval}");
    }
    rig.edit(&format!("{GATED}\napproved = 'v2@5'"));
    rig.reach(Stage::Promoted);
    assert!(rig.kinds().contains(&Kind::Approved));
}

#[test]
fn promote_skips_everything_but_ready_endpoints() {
    let mut rig = Rig::new("webhooks = [{ url = 'http://hook' }]");
    (rig.canary, rig.traffic) = (DOWN, Traffic::None);
    assert_eq!(rig.say(Verb::Promote), None);
    rig.wait(10);
    rig.assert_waits(0.0, "ready endpoints");
    rig.canary = UP;
    rig.wait(2);
    assert_eq!(rig.kinds(), [Kind::Started, Kind::Promoting, Kind::Promoted]);
    for verb in [Verb::Pause, Verb::Resume, Verb::Abort, Verb::Retry] {
        assert!(rig.say(verb).unwrap().contains("has been promoted"));
    }
}

#[test]
fn only_retry_follows_an_abort() {
    let mut rig = Rig::observing("");
    let run = rig.state().run;
    assert_eq!(rig.say(Verb::Abort), None);
    assert_eq!((rig.stage(), rig.weight()), (Stage::RolledBack(Cause::Aborted), 0.0));
    for verb in [Verb::Pause, Verb::Resume, Verb::Promote] {
        assert!(rig.say(verb).unwrap().contains("has been rolled back"));
    }
    assert_eq!(rig.say(Verb::Retry), None);
    assert_ne!(rig.state().run, run);
    rig.reach(Stage::Promoted);
}

#[test]
fn a_retry_forgets_the_case_against_the_canary() {
    let mut rig = Rig::new("");
    rig.traffic = Traffic::CanaryFails;
    rig.reach(Stage::RolledBack(Cause::Errors));
    rig.say(Verb::Retry);
    rig.traffic = Traffic::Good;
    rig.reach(Stage::Promoted);
}

#[test]
fn an_order_is_obeyed_once_and_only_by_its_run() {
    let mut rig = Rig::observing("");
    let pause = rig.status().order(Verb::Pause);
    rig.machine.obey(&pause, &rig.release);
    rig.say(Verb::Resume);
    rig.restart();
    rig.machine.obey(&pause, &rig.release);
    assert!(!rig.state().paused);

    let abort = rig.status().order(Verb::Abort);
    rig.edit("revision = 2");
    rig.machine.obey(&abort, &rig.release);
    assert_eq!(rig.stage(), Stage::Starting);
}
