//! Canaries that are as good as their baselines.

use std::ops::Range;
use std::thread;

use super::world::{WELL, WORLD, World, failing, hanging};
use crate::rollout::tests::rig::{UP, release, sample};
use crate::rollout::{Cause, Facts, Machine, Measure, Report, Stage, State};
use crate::testing::Dice;

/// How the default ramp ends, for each seed. It draws each second's counts whole, which is quick.
fn ramps(seeds: Range<u64>) -> Vec<Stage> {
    let release = release("v1", "");
    let ramp = |seed| {
        let (mut dice, mut machine) = (Dice(seed), Machine::new(State::under(None, &release), 0));
        machine.declare(&release, 0);
        let mut facts = Facts {
            baseline: UP,
            canary: UP,
            replicas: vec![(String::new(), None)],
            ..Facts::default()
        };
        while machine.state().stage.is_open() {
            let State { run, epoch, .. } = *machine.state();
            let on_canary = u64::from(machine.state().weight().of(200));
            let requests = [200 - on_canary, on_canary];
            let sample = sample(requests, |measure, side| {
                let share = if measure == Measure::Errors { 0.005 } else { 0.01 };
                dice.binomial(requests[side as usize], share)
            });
            facts.replicas[0].1 = Some(Report { run, epoch, sample });
            machine.tick(&release.settings, &facts);
            machine.rise();
        }
        machine.state().stage
    };
    seeds.map(ramp).collect()
}

#[test]
fn equal_variants_are_rolled_back_in_under_1_percent_of_2000_ramps() {
    let halves = [0..1000, 1000..2000].map(|seeds| thread::spawn(|| ramps(seeds)));
    let ends = halves.map(|half| half.join().unwrap()).concat();
    let promoted = ends.iter().filter(|stage| **stage == Stage::Promoted).count();
    println!("equal variants: {promoted} promoted, {} rolled back", ends.len() - promoted);
    assert!(promoted > 1980);
}

#[test]
fn equal_variants_are_promoted_whoever_the_users_are() {
    for (users, replicas) in [(0, 1), (10_000, 3), (200, 3), (40, 1)] {
        World { users, replicas, ..WORLD }.simulate("equal", 3, |_| [WELL; 2]).are_promoted();
    }
}

#[test]
fn one_broken_user_seen_by_ten_replicas_rolls_nothing_back() {
    // The run outlasts `MUTED_FOR`, so the broken user counts a second time.
    let world = World { users: 10_000, replicas: 10, seconds: 330, ..WORLD };
    for broken_user in [0.02, 1.0, 200.0] {
        World { broken_user, ..world }
            .simulate(&format!("one broken user at {broken_user}/s"), 3, |_| [WELL; 2])
            .end(|stage| !matches!(stage, Stage::RolledBack(_)));
    }
}

#[test]
fn a_stall_of_one_second_does_not_decide() {
    for (name, stall) in [("errors", failing(1.0)), ("hangs", hanging(1.0))] {
        for (settings, from) in
            [("steps = [5]", 1.0), ("steps = [50]", 1.0), ("steps = [50]", 15.0)]
        {
            World { settings, seconds: 30, ..WORLD }
                .simulate(&format!("1 s of {name} at {from} s, {settings}"), 8, |now| {
                    [WELL, stall.during(from, from + 1.0, now)]
                })
                // At the very start, a stall and one chance error are enough for a rollback.
                .end_but_one_in(if from < 5.0 { 20 } else { 100 }, Stage::is_open);
        }
    }
}

#[test]
fn a_quiet_route_is_promoted_on_time_and_says_so_unless_it_must_wait() {
    let quiet = World { rate: 0.5, seconds: 3700, ..WORLD };
    for (rate, said) in [(0.5, "which rules out only that over"), (0.0, "nothing was ruled out")] {
        let runs = World { rate, ..quiet }.simulate("quiet", 3, |_| [failing(0.0); 2]);
        for run in &runs.are_promoted().all {
            assert!(
                run.ended < 240.0 && run.state.decisions.last().unwrap().sentence.contains(said)
            );
        }
    }
    let strict = World { settings: "advance_when_quiet = false", ..quiet };
    let runs = strict.simulate("quiet, strict", 3, |_| [failing(0.0); 2]);
    for run in &runs.are_rolled_back(Cause::Deadline).never_rise(1.0, f64::INFINITY).all {
        assert!(run.state.decisions.last().unwrap().sentence.contains("more traffic"));
    }
}
