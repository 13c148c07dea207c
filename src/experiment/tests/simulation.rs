//! Whole experiments on the real draw, counts and verdict, each looked at 200 times. With
//! `--nocapture` these print the figures of `docs/experiments-reference.md`.

use std::{env, thread};

use super::rig::{EVEN, Replica, experiment};
use crate::experiment::Proof;
use crate::testing::Dice;

const LOOKS: u64 = 200;

#[derive(Clone, Copy)]
struct World {
    visitors: u64,
    /// The weights of each equal part of the time, and what conversion is multiplied by in it.
    phases: &'static [(&'static str, f64)],
    /// Each arm's conversion.
    rates: &'static [f64],
    /// The share of requests that are by earlier visitors, who may convert then.
    regulars: f64,
    /// Each arm's share of clients that come back with their cookie, if only those count.
    returning: Option<[f64; 2]>,
    /// Values have a long tail, and decide.
    by_value: bool,
}

const EQUAL: World = World {
    visitors: 20_000,
    phases: &[(EVEN, 1.0)],
    rates: &[0.1, 0.1],
    regulars: 0.0,
    returning: None,
    by_value: false,
};

/// What any look of one run has shown.
#[derive(Default)]
struct Run {
    first_winner: Option<String>,
    mismatched: bool,
}

impl World {
    fn run(&self, seed: u64) -> Run {
        let primary = if self.by_value { "primary = 'order.value'" } else { "" };
        let phases = Vec::from_iter(self.phases.iter().map(|it| (experiment(it.0, primary), it.1)));
        let (mut replica, mut dice) = (Replica::new(&phases[0].0), Dice(seed));
        let (mut run, first_key, mut seen) = (Run::default(), dice.bits() >> 1, 0);
        for look in 0..LOOKS {
            let (experiment, season) = &phases[look as usize * phases.len() / LOOKS as usize];
            replica.tracker.declare(experiment, replica.now);
            while seen < self.visitors * (look + 1) / LOOKS {
                let is_regular = seen > 0 && dice.chance(self.regulars);
                let number = if is_regular { dice.bits() % seen } else { seen };
                seen += u64::from(!is_regular);
                let person = replica.person(first_key + number);
                let converts = dice.chance(self.rates[person.arm] * season);
                if converts || self.returning.is_none_or(|it| dice.chance(it[person.arm])) {
                    replica.visit_with(person, |it| it.is_sure = self.returning.is_none());
                }
                if converts {
                    let value = if self.by_value { 40.0 * dice.spread(1.0) } else { 0.0 };
                    replica.reach(person, (0, value), Proof::Cookie);
                }
            }
            replica.settle();
            let status = replica.status();
            run.mismatched |= !status.sample_ratio.ok;
            if status.winner.is_some() {
                return Run { first_winner: status.winner, ..run };
            }
        }
        run
    }

    /// `SIMULATED_RUNS` replaces the number of runs, which is small enough for every test run.
    fn runs(&self, runs: u64) -> Vec<Run> {
        let runs = env::var("SIMULATED_RUNS").map_or(runs, |runs| runs.parse().unwrap());
        let half = |first| Vec::from_iter((first..runs).step_by(2).map(|seed| self.run(seed)));
        thread::scope(|scope| {
            let other = scope.spawn(|| half(1));
            half(0).into_iter().chain(other.join().unwrap()).collect()
        })
    }

    #[track_caller]
    fn names_no_winner(&self, title: &str, runs: u64) -> Vec<Run> {
        let runs = self.runs(runs);
        // So few runs cannot show 5%, and one more of them may well be unlucky.
        let most = if (10..=20).contains(&runs.len()) { 0.1 } else { 0.05 };
        assert!(share(title, &runs, |run| run.first_winner.is_some()) <= most, "{title}");
        runs
    }
}

fn share(title: &str, runs: &[Run], test: impl Fn(&Run) -> bool) -> f64 {
    let share = runs.iter().filter(|run| test(run)).count() as f64 / runs.len() as f64;
    println!("{title}: {:.1}% of {}", share * 100.0, runs.len());
    share
}

#[test]
fn equal_arms_seldom_have_a_winner_or_a_mismatch() {
    let runs = EQUAL.names_no_winner("10% against 10%", 60);
    assert!(share("a fair split is called uneven", &runs, |run| run.mismatched) <= 0.005);
}

#[test]
fn ten_against_twelve_percent_is_found_with_twenty_thousand_visitors() {
    let runs = World { rates: &[0.1, 0.12], ..EQUAL }.runs(60);
    let is_found = |run: &Run| run.first_winner.as_deref() == Some("b");
    assert!(share("10% against 12%", &runs, is_found) >= 0.9);
}

#[test]
fn a_change_of_weights_invents_no_winner_although_conversion_changes_with_it() {
    let ramp = World { phases: &[("a = 90, b = 10", 0.5), (EVEN, 1.5)], ..EQUAL };
    ramp.names_no_winner("90/10 and then 50/50, with three times the conversion", 20);
    let phases = &[("a = 95, b = 5", 0.3), (EVEN, 1.0), ("a = 20, b = 80", 0.2), (EVEN, 0.5)];
    let swings = World { phases, regulars: 0.5, visitors: 10_000, ..EQUAL };
    let runs = swings.names_no_winner("four splits, and visitors who come back and change arm", 20);
    assert!(share("those splits are called uneven", &runs, |run| run.mismatched) <= 0.005);
}

#[test]
fn nor_does_a_change_of_weights_after_which_nearly_all_visits_are_by_regulars() {
    let phases = &[("a = 95, b = 5", 0.2), (EVEN, 0.2), ("a = 10, b = 90", 0.2), (EVEN, 0.2)];
    let world = World { phases, regulars: 0.9, visitors: 2000, ..EQUAL };
    world.names_no_winner("four splits, and 2,000 visitors who come ten times", 10);
}

#[test]
fn nor_do_more_arms_a_small_arm_or_values_with_a_long_tail() {
    let (phases, rates) = (&[("a = 1, b = 1, c = 1, d = 1", 1.0)], &[0.1; 4]);
    World { phases, rates, ..EQUAL }.names_no_winner("four equal arms", 10);
    let (phases, rates) = (&[("a = 99, b = 1", 1.0)], &[0.02; 2]);
    World { phases, rates, ..EQUAL }.names_no_winner("99/1, and 2% against 2%", 10);
    World { by_value: true, ..EQUAL }.names_no_winner("equal values, with a long tail", 10);
}

#[test]
fn nor_does_an_arm_that_only_makes_more_clients_return_the_cookie() {
    let world = World { returning: Some([0.8, 0.85]), ..EQUAL };
    world.names_no_winner("80% against 85% of clients return the cookie", 10);
}

#[test]
fn nor_do_the_errors_of_the_sketches() {
    World { visitors: 200_000, ..EQUAL }.names_no_winner("10% against 10%, 200,000 visitors", 2);
}
