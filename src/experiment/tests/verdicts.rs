//! The sentence, and the guardrails that can keep an arm from winning.

use std::time::Duration;

use super::rig::{EVEN, Replica, Request, experiment};
use crate::experiment::{Guardrail, Status};

fn verdict(split: &str, arms: &[(usize, usize)]) -> Status {
    let mut replica = Replica::new(&experiment(split, ""));
    replica.fill(arms);
    replica.status()
}

#[test]
fn each_state_has_its_sentence() {
    let three = "a = 1, b = 1, c = 1";
    let cases: [(&str, &[(usize, usize)]); 11] = [
        (EVEN, &[]),
        (EVEN, &[(40, 3), (42, 6)]),
        (EVEN, &[(1000, 100), (1000, 120)]),
        (EVEN, &[(1000, 100), (1000, 100)]),
        (EVEN, &[(10_000, 1000), (10_000, 1200)]),
        (EVEN, &[(10_000, 1200), (10_000, 1000)]),
        (EVEN, &[(1000, 100), (1000, 0)]),
        (EVEN, &[(5300, 530), (4700, 900)]),
        (three, &[(4000, 400), (4000, 560), (4000, 700)]),
        (three, &[(4000, 400), (4000, 200), (4000, 410)]),
        ("a = 100, b = 0", &[(100, 10)]),
    ];
    let lines = cases.map(|(split, arms)| {
        let Status { winner, visitors_needed, verdict, .. } = verdict(split, arms);
        format!("{arms:?}: {winner:?}, {visitors_needed:?}\n{verdict}\n")
    });
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn the_visitors_that_a_forecast_asks_for_bring_the_verdict_if_the_rates_hold() {
    let more = verdict(EVEN, &[(1000, 100), (1000, 120)]).visitors_needed.unwrap() as usize;
    let with = |more: usize| {
        let each = 1000 + more / 2;
        verdict(EVEN, &[(each, each / 10), (each, each * 12 / 100)]).winner
    };
    assert_eq!([with(more * 8 / 10), with(more * 11 / 10)], [None, Some("b".to_owned())]);
}

/// Arm `b` converts twice as well, and `change` says how each visitor's request goes.
fn with_harm(change: impl Fn(usize, &mut Request)) -> Status {
    let mut replica = Replica::new(&experiment(EVEN, ""));
    for (arm, buyers) in [(0, 200), (1, 400)] {
        for (index, person) in replica.people(arm, 2000).into_iter().enumerate() {
            replica.visit_with(person, |seen| change(index, seen));
            (index < buyers).then(|| replica.order(person, 0.0));
        }
    }
    replica.status()
}

#[test]
fn an_arm_that_converts_better_does_not_win_while_it_fails_or_is_slow() {
    let failing = with_harm(|index, seen| seen.has_failed = index % [100, 20][seen.arm] == 0);
    assert_eq!(
        (failing.winner, &failing.variants[1].guardrails.breached[..]),
        (None, &[Guardrail::Errors][..])
    );
    assert!(failing.verdict.ends_with("but it fails 5% of its requests, against 1% on `a`."));

    let slow = with_harm(|_, seen| seen.took = Duration::from_millis([40, 200][seen.arm]));
    assert_eq!(
        (slow.winner, &slow.variants[1].guardrails.breached[..]),
        (None, &[Guardrail::Latency][..])
    );

    // Both fail alike, and three times a short time is still short.
    let harmless = with_harm(|index, seen| {
        (seen.has_failed, seen.took) = (index % 20 == 0, Duration::from_millis([5, 15][seen.arm]));
    });
    assert_eq!(harmless.winner.as_deref(), Some("b"));
}

#[test]
fn more_orders_for_less_money_are_no_win() {
    let mut replica = Replica::new(&experiment(EVEN, ""));
    replica.fill(&[(4000, 0), (4000, 0)]);
    for (arm, buyers, price) in [(0, 400, 50.0), (1, 600, 20.0)] {
        replica.people(arm, buyers).into_iter().for_each(|person| replica.order(person, price));
    }
    let status = replica.status();
    assert_eq!(status.winner, None);
    assert!(status.verdict.ends_with("but it brings less value per visitor than `a`."));
}
