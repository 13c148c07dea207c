//! Invariants of the machine under arbitrary sequences of events.

use proptest::prelude::*;
use proptest::sample::select;

use super::rig::{DOWN, Peer, Rig, Traffic, UP};
use crate::rollout::{Pods, Stage, State, Verb};
use crate::testing::seeded;

#[derive(Clone, Debug)]
enum Event {
    Second,
    Traffic(Traffic),
    Peer(Peer),
    Canary(Pods),
    Baseline(Pods),
    Say(Verb),
    Edit(&'static str, &'static str),
    Restart,
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    use Traffic::{BothFail, CanaryFails, Good};
    let traffic = &[Good, Good, Good, Traffic::None, CanaryFails, BothFail];
    let peers = &[Peer::Current, Peer::Current, Peer::Lagging, Peer::Silent, Peer::OnAnotherRun];
    let verbs = &[
        Verb::Pause,
        Verb::Resume,
        Verb::Resume,
        Verb::Promote,
        Verb::Abort,
        Verb::Retry,
        Verb::Undo,
    ];
    let edits = &[
        "steps = [1, 2, 5, 10, 25, 50]",
        "steps = [0, 100]",
        "steps = [{ weight = 10, approve = true }, 30]",
        "skip_analysis = true",
        "advance_when_quiet = true",
    ];
    let event = prop_oneof![
        30 => Just(Event::Second),
        3 => select(traffic).prop_map(Event::Traffic),
        4 => select(peers).prop_map(Event::Peer),
        3 => select(&[UP, UP, DOWN]).prop_map(Event::Canary),
        1 => select(&[UP, UP, DOWN]).prop_map(Event::Baseline),
        3 => select(verbs).prop_map(Event::Say),
        2 => (select(&["v2", "v3", "v4"]), select(edits)).prop_map(|(to, edit)| Event::Edit(to, edit)),
        1 => Just(Event::Restart),
    ];
    prop::collection::vec(event, 120)
}

fn happen(rig: &mut Rig, event: &Event) {
    match *event {
        Event::Second => rig.wait(1),
        Event::Traffic(traffic) => rig.traffic = traffic,
        Event::Peer(peer) => rig.peer = peer,
        Event::Canary(pods) => rig.canary = pods,
        Event::Baseline(pods) => rig.baseline = pods,
        Event::Say(verb) => _ = rig.say(verb),
        Event::Edit(to, edit) => {
            rig.edit(&format!("to = '{to}'\nmin_step = '1s'\ndeadline = '15s'\n{edit}"));
        }
        Event::Restart => rig.restart(),
    }
}

fn check(before: &State, event: &Event, rig: &Rig) -> Result<(), TestCaseError> {
    let after = rig.state();
    if after.run != before.run {
        prop_assert!(after.id != before.id || matches!(event, Event::Say(Verb::Retry)));
        let is_serving_already =
            after.canary == after.baseline && after.canary == *before.serving();
        prop_assert!(is_serving_already || (after.stage, rig.weight()) == (Stage::Starting, 0.0));
        return Ok(());
    }
    let may_be_undone = before.is_judged() || matches!(event, Event::Say(Verb::Undo));
    if !(before.stage.is_open() || may_be_undone && after.stage.is_rolled_back()) {
        prop_assert_eq!(after.stage, before.stage, "an outcome is final");
    }
    if after.weight() != before.weight() {
        prop_assert_ne!(after.epoch, before.epoch, "replicas can say that they have applied it");
        prop_assert_ne!(after.decisions.last(), before.decisions.last(), "it has a reason");
    }
    if after.weight() > before.weight() && !before.is_comparing() {
        prop_assert!(rig.canary.ready > 0 && !before.paused);
        // A person's `promote` waits for no replica.
        prop_assert!(rig.peer == Peer::Current || before.step.is_none() || before.forced);
    }
    prop_assert!(after.progress.waited < 15);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn the_weight_rises_only_when_it_may_and_an_outcome_is_final(events in events()) {
        let mut rig = Rig::new("min_step = '1s'\ndeadline = '15s'");
        for event in &events {
            let before = rig.state().clone();
            happen(&mut rig, event);
            check(&before, event, &rig)?;
        }
    }
}
