//! The first view: what needs a person, then the rollouts and routes that a search finds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::detail::{Portion, Rollout, portions};
use super::listing::{Listing, Search};
use super::standing::{Health, Standing, Urgency};
use super::traffic::{Reading, Window};
use crate::admin::api::{Match, Problem};
use crate::admin::routes::problem;
use crate::model::Name;
use crate::table::{Live, Route, Table};

/// The search, and how many of each list to give.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    search: String,
    routes: usize,
    rollouts: usize,
    problems: usize,
}

#[derive(Serialize)]
pub(super) struct Overview {
    census: Census,
    problems: Listing<Problem>,
    rollouts: Listing<Rollout>,
    routes: Listing<Row>,
}

/// Of everything, whatever the search.
#[derive(Default, Serialize)]
struct Census {
    routes: BTreeMap<Health, usize>,
    rollouts: BTreeMap<Urgency, usize>,
    problems: usize,
    rate: f32,
}

#[derive(Serialize)]
struct Row {
    name: Name,
    matches: Listing<String>,
    health: Health,
    has_problem: bool,
    /// The most urgent one.
    rollout: Option<Rollout>,
    /// Of its first rule with a split, or else of its first.
    shares: Vec<Portion>,
    recent: Reading,
    rates: Vec<f32>,
}

pub(super) fn describe(live: &Live, window: &Window, asked: &Asked) -> Overview {
    let (table, problems) = (live.table.load_full(), live.problems.load_full());
    let (rollouts, search) = (live.rollouts.load_full(), Search::new(&asked.search));
    let mut census = Census { problems: problems.len(), ..Census::default() };

    // Only a rank is kept of each route, and the few that are shown are examined again.
    let (mut found, mut route_of, mut found_by_route) =
        (Vec::new(), HashMap::new(), HashSet::new());
    for route in &table.routes {
        let standing = Standing::new(route, &rollouts, window);
        *census.routes.entry(standing.health).or_default() += 1;
        census.rate += standing.recent.rate;
        let is_found = search.finds(|| searched_text(route));
        for status in &standing.rollouts {
            route_of.entry(&*status.name).or_insert(&route.name);
            found_by_route.extend(is_found.then_some(&*status.name));
        }
        if is_found {
            let rank = standing.rank(problems.contains_key(&*route.name));
            found.push(((!search.is_exactly(&route.name), rank), route));
        }
    }
    found.sort_by_key(|(rank, _)| *rank);

    let mut listed = Vec::new();
    for status in rollouts.values() {
        *census.rollouts.entry(Urgency::of(status)).or_default() += 1;
        let is_found = found_by_route.contains(&*status.name)
            || search.finds(|| format!("{} {}", status.name, status.id));
        listed.extend(is_found.then_some(status));
    }
    listed.sort_by_key(|status| Urgency::of(status));

    let matching =
        problems.iter().filter(|(at, message)| search.finds(|| format!("{at} {message}")));
    Overview {
        census,
        problems: Listing::new(matching, asked.problems, problem),
        rollouts: Listing::new(listed, asked.rollouts, |status| {
            Rollout::brief(status, route_of.get(&*status.name).copied())
        }),
        routes: Listing::new(found, asked.routes, |(_, route)| {
            let standing = Standing::new(route, &rollouts, window);
            row(&standing, problems.contains_key(&*route.name), &table, window)
        }),
    }
}

fn row(standing: &Standing, has_problem: bool, table: &Table, window: &Window) -> Row {
    let Standing { route, health, recent, rollouts, .. } = standing;
    let matches = route.rules.iter().flat_map(|rule| &rule.matches);
    let plans = || route.rules.iter().map(|rule| rule.plan.load_full());
    let plan = plans().find(|plan| plan.variants.len() > 1).or_else(|| plans().next());
    Row {
        name: route.name.clone(),
        matches: Listing::new(matches, 1, |matched| Match::new(matched, table).to_string()),
        health: *health,
        has_problem,
        rollout: rollouts.first().map(|status| Rollout::brief(status, None)),
        shares: plan.map(|plan| portions(&plan)).unwrap_or_default(),
        recent: *recent,
        rates: window.rates(&route.series.load()),
    }
}

/// Its name, hosts, paths, variants and backends.
fn searched_text(route: &Route) -> String {
    let mut text = route.name.to_string();
    for rule in &route.rules {
        for matched in &rule.matches {
            let _ = write!(text, " {}{}", matched.host, matched.path.written());
        }
        for variant in &rule.plan.load().variants {
            let _ = write!(text, " {} {}", variant.name(), variant.backend.name);
        }
    }
    text
}
