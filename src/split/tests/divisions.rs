//! How a rollout divides one variant's users.

use std::sync::Arc;

use http::HeaderMap;

use super::is_about;
use crate::model::{Division, Percent, Policy, Rule, StandIn, Variant};
use crate::split::{Choice, RequestView, Side, Splitter};

const USERS: usize = 1000;
const BYSTANDER: usize = 0;
const NEW: usize = 1;
const OLD: usize = 2;

/// `old` has 70% of the users, and gives `percent` of them to `new`.
fn rule(percent: u16) -> Rule {
    let name = |text: &str| text.parse().unwrap();
    let variant = |(it, weight)| Variant { name: name(it), backend: name(it), weight };
    let division = Division {
        rollout: name("shop"),
        id: "new".to_owned(),
        of: name("old"),
        baseline: name("old"),
        canary: name("new"),
        weight: Percent::whole(percent),
        audience: Default::default(),
        stand_in: StandIn::ByFailover,
        labels: None,
        judged_by: None,
        ending: None,
        has_open_tabs: false,
    };
    Rule {
        variants: [("bystander", 30.0), ("new", 0.0), ("old", 70.0)].map(variant).into(),
        divisions: vec![division],
        policy: Arc::new(Policy { sticky: Some(parse("'query:user'")), ..Policy::default() }),
        ..Rule::default()
    }
}

fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    serde_saphyr::from_str(yaml).unwrap()
}

/// Each user's choice, with this added to the query.
fn choices(rule: &Rule, more: &str) -> Vec<Choice> {
    let (splitter, headers) = (Splitter::new(rule), HeaderMap::new());
    let choose = |user| {
        let query = format!("user={user}&{more}");
        let client = [127, 0, 0, 1].into();
        splitter
            .choose(&RequestView { headers: &headers, query: Some(&query), client }, None)
            .unwrap()
    };
    (0..USERS).map(choose).collect()
}

fn variants(rule: &Rule, more: &str) -> Vec<usize> {
    choices(rule, more).iter().map(|choice| choice.variant).collect()
}

fn side(choice: &Choice) -> Option<Side> {
    choice.parts[0].map(|part| part.side)
}

#[test]
fn a_raise_ejects_nobody_and_moves_no_bystander() {
    let mut before = variants(&Rule { divisions: Vec::new(), ..rule(0) }, "");
    for percent in [0, 5, 25, 50, 100] {
        let rule = rule(percent);
        let after = variants(&rule, "");
        assert!(
            before.iter().zip(&after).all(|(from, to)| from == to || (*from, *to) == (OLD, NEW))
        );
        let share = Splitter::new(&rule).shares(&rule)[NEW];
        assert!((share - 0.007 * f64::from(percent)).abs() < 1e-9);
        assert!(is_about(after.iter().filter(|it| **it == NEW).count(), share, USERS));
        before = after;
    }
    assert!(!before.contains(&OLD));
}

#[test]
fn only_the_divided_variant_takes_part() {
    for choice in choices(&rule(50), "") {
        assert_eq!(side(&choice), [None, Some(Side::Canary), Some(Side::Baseline)][choice.variant]);
    }
}

#[test]
fn users_outside_the_audience_stay_on_the_baseline_and_are_not_judged() {
    let mut limited = rule(50);
    limited.divisions[0].audience = parse("[{query: beta}, {query: team, equals: qa}]");
    for inside in ["beta=1", "team=qa"] {
        assert_eq!(variants(&limited, inside), variants(&rule(50), ""));
    }
    assert_eq!(variants(&limited, "team=sales"), variants(&rule(0), ""));
    let splitter = Splitter::new(&limited);
    for choice in choices(&limited, "") {
        assert_eq!(side(&choice), None);
        assert!(splitter.fail_over(&choice, |variant| variant == NEW).is_none());
    }
}

#[test]
fn an_override_reaches_a_canary_of_no_weight_and_is_not_judged() {
    let rule = Rule { overrides: parse("[{query: preview, to: new}]"), ..rule(0) };
    assert!(choices(&rule, "preview=1").iter().all(|it| it.variant == NEW && side(it).is_none()));
}

/// Where the users of `from` go when these alone are usable. They must all agree.
fn refuge(rule: &Rule, from: usize, usable: &[usize]) -> Option<(usize, Option<Side>)> {
    let (splitter, choices) = (Splitter::new(rule), choices(rule, ""));
    let moved = choices.iter().filter(|choice| choice.variant == from).map(|choice| {
        let other = splitter.fail_over(choice, |variant| usable.contains(&variant))?;
        Some((other.variant, side(&other)))
    });
    let mut refuges: Vec<_> = moved.collect();
    refuges.dedup();
    assert_eq!(refuges.len(), 1);
    refuges[0]
}

#[test]
fn a_side_fails_over_to_the_other_before_a_bystander() {
    let rule = rule(50);
    assert_eq!(refuge(&rule, NEW, &[OLD, BYSTANDER]), Some((OLD, Some(Side::Baseline))));
    assert_eq!(refuge(&rule, OLD, &[NEW, BYSTANDER]), Some((NEW, Some(Side::Canary))));
    assert_eq!(refuge(&rule, NEW, &[BYSTANDER]), Some((BYSTANDER, None)));
    assert_eq!(refuge(&rule, NEW, &[]), None);
}

#[test]
fn a_canary_stands_in_only_where_it_may() {
    for (stand_in, no_failover, expected) in [
        (StandIn::Never, false, Some(BYSTANDER)),
        (StandIn::ByFailover, false, Some(NEW)),
        (StandIn::ByFailover, true, None),
        (StandIn::Always, true, Some(NEW)),
    ] {
        let mut rule = rule(5);
        rule.divisions[0].stand_in = stand_in;
        Arc::make_mut(&mut rule.policy).no_failover = no_failover;
        assert_eq!(refuge(&rule, OLD, &[NEW, BYSTANDER]).map(|(variant, _)| variant), expected);
        assert_eq!(refuge(&rule, NEW, &[OLD]).is_none(), no_failover);
    }
}
