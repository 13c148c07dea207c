//! The figures here are those of other libraries.
//!
//! An interval's ends are the ratios `r` at which the interval of gbstats 0.8.0's
//! `SequentialTwoSidedTTest`, for the absolute difference between the arm and `r` times the control,
//! touches 0. A p-value is SciPy 1.17's `multinomial.pmf` over its `dirichlet_multinomial.pmf`.

use std::iter::zip;

use super::rig::{EVEN, Replica, experiment};
use crate::experiment::Lift;

#[track_caller]
fn assert_close(lift: Option<Lift>, expected: [f64; 3]) {
    let Lift { estimate, low, high } = lift.unwrap();
    let own = [estimate.unwrap(), low, high.unwrap()];
    // gbstats divides a variance by one visitor fewer.
    assert!(zip(own, expected).all(|(a, b)| (a - b).abs() < 5e-4), "{own:?}, not {expected:?}");
}

#[test]
fn the_lift_in_conversion_is_growthbooks() {
    let cases: [(&str, &[_], _); 5] = [
        (EVEN, &[(10_000, 1000), (10_000, 1200)], [0.2, 0.0579, 0.3634]),
        (EVEN, &[(1000, 100), (1000, 100)], [0.0, -0.3531, 0.5459]),
        ("a = 90, b = 10", &[(18_000, 540), (2000, 90)], [0.5, -0.0011, 1.0548]),
        (EVEN, &[(3000, 1500), (3000, 1380)], [-0.08, -0.1525, -0.0018]),
        // Two comparisons have half of the 5% each.
        ("a = 1, b = 1, c = 1", &[(4000, 400), (4000, 480), (4000, 400)], [0.2, -0.0273, 0.4873]),
    ];
    for (split, arms, expected) in cases {
        let mut replica = Replica::new(&experiment(split, ""));
        replica.fill(arms);
        assert_close(replica.status().variants[1].lift, expected);
    }
}

#[test]
fn the_lift_in_value_is_growthbooks_with_each_visitors_orders_summed() {
    let mut replica = Replica::new(&experiment(EVEN, "primary = 'order.value'"));
    replica.fill(&[(5000, 0), (5000, 0)]);
    for (arm, buyers, step) in [(0, 500, 5), (1, 520, 8)] {
        for (index, person) in replica.people(arm, buyers).into_iter().enumerate() {
            (0..=index % 3).for_each(|_| replica.order(person, (10 + index % 7 * step) as f64));
        }
    }
    assert_close(replica.status().variants[1].lift, [0.4146, 0.1353, 0.7620]);
}

#[test]
fn the_sample_ratios_p_value_is_scipys() {
    let cases: [(&str, &[usize], f64); 5] = [
        (EVEN, &[5000, 5000], 1.0),
        (EVEN, &[5200, 4800], 3.647_864e-3),
        (EVEN, &[5300, 4700], 1.811_371e-7),
        ("a = 90, b = 10", &[8870, 1130], 1.369_030e-3),
        ("a = 2, b = 1, c = 1", &[1900, 1130, 970], 8.265_571e-4),
    ];
    for (split, visitors, expected) in cases {
        let mut replica = Replica::new(&experiment(split, ""));
        replica.fill(&Vec::from_iter(visitors.iter().map(|count| (*count, 0))));
        let ratio = replica.status().sample_ratio;
        assert!((ratio.p_value / expected - 1.0).abs() < 1e-5, "{visitors:?}: {ratio:?}");
        assert_eq!(ratio.ok, expected > 0.001);
    }
}
