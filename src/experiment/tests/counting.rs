//! Who counts as a visitor, and as converted.

use std::collections::BTreeSet;
use std::iter::zip;

use super::rig::{EVEN, Replica, Store, experiment, table, totals};
use crate::experiment::counts::MOST_PERIODS;
use crate::experiment::{Proof, Status};
use crate::testing::Dice;

#[test]
fn six_arms_of_ten_thousand_visitors_are_counted_exactly_however_often_they_come() {
    let mut replica = Replica::new(&experiment("a = 1, b = 1, c = 1, d = 1, e = 1, f = 1", ""));
    let arms = [(10_500, 1), (10_400, 20), (10_300, 300), (10_200, 4000), (10_100, 0), (10_000, 7)];
    for _ in 0..2 {
        replica.fill(&arms);
        replica.settle();
    }
    let status = replica.status();
    assert_eq!(table(&status), arms.map(|(visitors, buyers)| (visitors as u64, buyers as u64)));
    assert!(status.exact);
}

/// With `SIMULATED_VISITORS=10000000` and `--nocapture`, this prints the figures of the reference.
#[test]
fn counts_past_the_exact_ones_are_within_one_percent() {
    let visitors = std::env::var("SIMULATED_VISITORS").map_or(400_000, |it| it.parse().unwrap());
    let (mut replica, mut dice) = (Replica::new(&experiment(EVEN, "")), Dice(1));
    let (mut truth, mut store) = ([(0, 0); 2], Store::default());
    for key in 0..visitors {
        let person = replica.person(key);
        replica.visit(person);
        truth[person.arm].0 += 1;
        if key % 10 == 0 {
            replica.reach(person, (0, 20.0), Proof::Cookie);
            truth[person.arm].1 += 1;
        }
        // An earlier buyer comes back, and orders again.
        if key % 5 == 0 {
            let regular = replica.person(dice.below(key as usize + 1) as u64 / 10 * 10);
            replica.visit(regular);
            replica.order(regular, 20.0);
        }
        if key % 20_000 == 0 {
            replica.write(&mut store);
        }
    }
    let status = replica.status();
    assert!(!status.exact && status.sample_ratio.ok && status.winner.is_none(), "{status:#?}");
    for (counted, truth) in zip(table(&status), truth) {
        let errors = [(counted.0, truth.0), (counted.1, truth.1)];
        let errors = errors.map(|(counted, truth)| counted as f64 / f64::from(truth) - 1.0);
        println!("counted {counted:?} of {truth:?}: off by {errors:.5?}");
        assert!(errors.iter().all(|error| error.abs() < 0.01));
    }
    println!("stored in {} bytes", store.0.unwrap().len());
}

#[test]
fn a_goal_counts_only_after_a_visit_and_once() {
    let mut replica = Replica::new(&experiment(EVEN, ""));
    let [stranger, late, buyer] = [0, 1, 2].map(|key| replica.person(key));
    replica.reach(stranger, (0, 1.0), Proof::None);
    replica.reach(late, (0, 1.0), Proof::None);
    replica.visit(late);
    replica.visit(buyer);
    replica.reach(buyer, (0, 10.0), Proof::None);
    replica.settle();
    replica.reach(buyer, (0, 5.5), Proof::None);
    let status = replica.status();
    assert_eq!(totals(&status), (2, 1));
    assert_eq!(status.variants[buyer.arm].goals["order"].value.as_ref().unwrap().total, 15.5);
}

/// The same visitors come under each split, and order by these chances for each arm. Returns the
/// results, and how many visitors each arm has served.
fn with_regulars(phases: &[(&str, &[f64])]) -> (Status, Vec<u64>) {
    let (mut replica, mut dice) = (Replica::new(&experiment(phases[0].0, "")), Dice(3));
    let mut served = vec![BTreeSet::new(); phases[phases.len() - 1].1.len()];
    for (split, chances) in phases {
        replica.tracker.declare(&experiment(split, ""), replica.now);
        for key in 0..3000 {
            let person = replica.person(key);
            replica.visit(person);
            served[person.arm].insert(key);
            dice.chance(chances[person.arm]).then(|| replica.order(person, 0.0));
        }
        replica.settle();
    }
    (replica.status(), served.iter().map(|keys| keys.len() as u64).collect())
}

#[test]
fn a_visitor_whom_new_weights_move_counts_once_in_each_arm() {
    let (small, large) = (("a = 95, b = 5", &[0.02, 0.02][..]), (EVEN, &[0.1, 0.3][..]));
    let (status, served) = with_regulars(&[small, large]);
    assert_eq!(Vec::from_iter(status.variants.iter().map(|arm| arm.visitors)), served);
    // The even period has five sixths of the weight.
    for (arm, expected) in zip(&status.variants, [0.087, 0.255]) {
        assert!((arm.goals["order"].rate.unwrap() - expected).abs() < 0.025, "{arm:?}");
    }
    assert_eq!((status.winner.as_deref(), status.sample_ratio.ok), (Some("b"), true));

    let (status, served) = with_regulars(&[small, large, small, large]);
    assert_eq!(Vec::from_iter(status.variants.iter().map(|arm| arm.visitors)), served);
    assert_eq!(status.periods, 2);
}

#[test]
fn an_arm_that_is_added_is_measured_on_those_who_come_back() {
    let (status, served) =
        with_regulars(&[(EVEN, &[0.05, 0.05]), ("a = 1, b = 1, c = 1", &[0.05, 0.05, 0.6])]);
    assert_eq!((status.variants[2].visitors, status.winner.as_deref()), (served[2], Some("c")));
    assert!((status.variants[2].goals["order"].rate.unwrap() - 0.57).abs() < 0.05, "{status:?}");
}

#[test]
fn a_goal_that_is_added_or_given_another_meaning_counts_from_then() {
    let mut replica = Replica::new(&experiment(EVEN, ""));
    replica.fill(&[(1000, 100), (1000, 300)]);
    assert_eq!(replica.status().winner.as_deref(), Some("b"));

    replica.tracker.declare(&experiment(EVEN, "goals.order.path = '/new'"), replica.now);
    let status = replica.status();
    assert_eq!(status.verdict, "No visitors yet since its arms or its goal changed.");
    for person in Vec::from_iter((50_000..50_100).map(|key| replica.person(key))) {
        replica.visit(person);
        replica.order(person, 0.0);
    }
    assert!(replica.status().variants.iter().all(|arm| arm.goals["order"].rate == Some(1.0)));

    replica.tracker.declare(&experiment(EVEN, ""), replica.now);
    assert_eq!(replica.status().variants[1].goals["order"].rate, Some(0.3));
}

#[test]
fn no_visitor_is_lost_when_weights_have_changed_more_often_than_periods_are_kept() {
    let mut replica = Replica::new(&experiment(EVEN, ""));
    for round in 0..40 {
        let split = format!("a = 50, b = {}", 30 + round);
        replica.tracker.declare(&experiment(&split, ""), replica.now);
        (0..100).for_each(|key| replica.visit(replica.person(round * 100 + key)));
        replica.settle();
    }
    let status = replica.status();
    assert_eq!((status.visitors(), status.periods), (4000, MOST_PERIODS));
    assert!(status.sample_ratio.ok);
}

#[test]
fn visitors_from_before_there_was_a_second_arm_count_when_they_come_again() {
    let mut replica = Replica::new(&experiment("a = 100, b = 0", ""));
    (0..1000).for_each(|key| replica.visit(replica.person(key)));
    replica.settle();
    replica.tracker.declare(&experiment(EVEN, ""), replica.now);
    (0..600).for_each(|key| replica.visit(replica.person(key)));
    let status = replica.status();
    assert_eq!((status.visitors(), status.periods), (600, 1));
}

#[test]
fn a_new_salt_starts_again_and_a_new_goal_does_not() {
    let mut replica = Replica::new(&experiment(EVEN, ""));
    replica.fill(&[(50, 5), (50, 7)]);
    replica.settle();
    let goals = "goals = { signup = {}, order = {} }";
    replica.tracker.declare(&experiment(EVEN, goals), replica.now);
    replica.order(replica.people(0, 1)[0], 0.0);
    let status = replica.status();
    assert_eq!(table(&status), [(50, 5), (50, 7)]);
    assert_eq!(status.variants[0].goals["signup"].visitors, 1);

    replica.tracker.declare(&experiment(EVEN, "salt = 'again'"), replica.now);
    assert_eq!(totals(&replica.status()), (0, 0));
}
