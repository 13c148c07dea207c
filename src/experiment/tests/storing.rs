//! Several replicas with one store.

use std::collections::BTreeSet;

use super::rig::{EVEN, Replica, Store, experiment, totals};
use crate::experiment::{Proof, SECOND};
use crate::testing::Dice;

fn replicas<const N: usize>() -> ([Replica; N], Store) {
    let experiment = experiment(EVEN, "");
    (std::array::from_fn(|index| Replica::numbered(&experiment, index as u64)), Store::default())
}

#[test]
fn every_event_counts_once_in_any_order_of_reads_writes_and_lost_answers() {
    for seed in 0..20 {
        let ((mut replicas, mut store), mut dice) = (replicas::<3>(), Dice(seed));
        let (mut visitors, mut buyers, mut orders) = (BTreeSet::new(), BTreeSet::new(), 0);
        let start = replicas[0].now;
        for step in 0..600 {
            let (replica, key) = (&mut replicas[dice.below(3)], dice.below(150) as u64);
            replica.now = start + step * 1000;
            match dice.below(40) {
                0 => replica.read(&store),
                1 => _ = replica.write(&mut store),
                2 => _ = replica.write_blindly(&mut store),
                3..25 => {
                    replica.visit(replica.person(key));
                    visitors.insert(key);
                }
                // On a route outside the experiment, by a client that keeps no cookie.
                _ => {
                    replica.reach(replica.person(key), (0, 1.0), Proof::None);
                    if visitors.contains(&key) {
                        buyers.insert(key);
                        orders += 1;
                    }
                }
            }
        }
        replicas.iter_mut().for_each(|replica| _ = replica.write(&mut store));
        for replica in &mut replicas {
            replica.read(&store);
            let status = replica.status();
            assert_eq!(totals(&status), (visitors.len() as u64, buyers.len() as u64), "{seed}");
            let values = status.variants.iter().flat_map(|arm| &arm.goals["order"].value);
            assert_eq!(values.map(|it| it.total).sum::<f64>(), f64::from(orders), "{seed}");
        }
    }
}

#[test]
fn a_reset_by_one_replica_drops_what_the_others_saw_before_it_and_only_that() {
    let ([mut one, mut other], mut store) = replicas();
    one.fill(&[(10, 1), (10, 1)]);
    one.write(&mut store);
    (100..105).for_each(|key| other.visit(other.person(key)));
    other.tracker.collect();

    one.now += SECOND;
    one.tracker.reset_now(one.now);
    one.write(&mut store);
    other.now += 2 * SECOND;
    (0..3).for_each(|key| other.visit(other.person(key)));
    other.write(&mut store);
    one.read(&store);
    assert_eq!([totals(&one.status()), totals(&other.status())], [(3, 0); 2]);
}

#[test]
fn an_order_to_reset_is_obeyed_once_however_many_replicas_get_it() {
    let ([mut one, mut other, mut restarted], mut store) = replicas();
    let order = one.now;
    one.tracker.reset(order, one.now);
    one.fill(&[(10, 1), (10, 1)]);
    one.write(&mut store);
    for replica in [&mut other, &mut restarted] {
        replica.now += 60 * SECOND;
        replica.tracker.reset(order, replica.now);
        replica.write(&mut store);
        assert_eq!(totals(&replica.status()), (20, 2));
    }
}

#[test]
fn the_exposure_log_has_one_line_for_a_visitor_whom_two_replicas_saw() {
    let ([mut one, mut other], mut store) = replicas();
    let person = one.people(1, 1)[0];
    one.visit_with(person, |it| it.id = Some("v\"1"));
    other.visit_with(person, |it| it.id = Some("v\"1"));
    other.tracker.collect();
    let line: serde_json::Value = one.write(&mut store).parse().unwrap();
    let expected = serde_json::json!({
        "timestamp": "2027-01-15T08:00:00.000Z",
        "experiment_id": "checkout",
        "variation_id": "b",
        "anonymous_id": "v\"1",
        "user_id": null,
    });
    assert_eq!((line, other.write(&mut store)), (expected, String::new()));
}
