//! The first view: what needs a person, then the rollouts, experiments and routes that a search finds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::detail::{Portion, Rollout, portions};
use super::listing::{Listing, Search};
use super::problems;
use super::standing::{Health, Standing, Urgency};
use super::traffic::{Reading, Window};
use crate::admin::api::{Match, Problem};
use crate::admin::routes;
use crate::experiment;
use crate::model::Name;
use crate::rollout::Phase;
use crate::table::{Live, Table};

/// The search, and how many of each list to give.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    search: String,
    routes: usize,
    rollouts: usize,
    experiments: usize,
    problems: usize,
}

#[derive(Serialize)]
pub(super) struct Overview {
    census: Census,
    problems: Listing<Problem>,
    rollouts: Listing<Rollout>,
    experiments: Listing<experiment::Status>,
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

    let has_problem = |standing: &Standing| !problems::of(standing, &problems).is_empty();

    // Only a rank is kept of each route, and the few that are shown are examined again.
    let (mut found, mut route_of, mut found_by_route) =
        (Vec::new(), HashMap::new(), HashSet::new());
    for route in &table.routes {
        let standing = Standing::new(route, &rollouts, window);
        *census.routes.entry(standing.health).or_default() += 1;
        census.rate += standing.recent.rate;
        let is_found = search.finds(|| searched_text(&standing));
        for status in &standing.rollouts {
            route_of.entry(&*status.name).or_insert(&route.name);
            found_by_route.extend(is_found.then_some(&*status.name));
        }
        if is_found {
            let rank = standing.rank(has_problem(&standing));
            found.push(((!search.is_exactly(&route.name), rank), route));
        }
    }
    found.sort_by_key(|(rank, _)| *rank);

    let mut listed = Vec::new();
    for status in rollouts.values() {
        *census.rollouts.entry(Urgency::of(status)).or_default() += 1;
        let is_found = found_by_route.contains(&*status.name)
            || search
                .finds(|| format!("{} {} {}", status.name, status.id, Urgency::of(status).tag()));
        listed.extend(is_found.then_some(status));
    }
    // Of those that have ended, the latest come first. The others keep their places.
    listed.sort_by_cached_key(|status| {
        let has_ended = matches!(status.phase, Phase::Promoted | Phase::RolledBack);
        (Urgency::of(status), Reverse(status.since.filter(|_| has_ended)))
    });

    let mut matching = routes::problems(live);
    matching.retain(|it| search.finds(|| format!("{} {}", it.source, it.message)));
    let experiments = live.experiments.load_full();
    let experiments = experiments
        .values()
        .filter(|it| search.finds(|| format!("experiment {} {}", it.name, it.routes.join(" "))));
    Overview {
        census,
        experiments: Listing::new(experiments, asked.experiments, |status| (**status).clone()),
        problems: Listing::new(matching, asked.problems, |problem| problem),
        rollouts: Listing::new(listed, asked.rollouts, |status| {
            Rollout::brief(status, route_of.get(&*status.name).copied())
        }),
        routes: Listing::new(found, asked.routes, |(_, route)| {
            let standing = Standing::new(route, &rollouts, window);
            row(&standing, has_problem(&standing), &table, window)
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

/// Its name, hosts, paths, variants, backends and status.
fn searched_text(Standing { route, health, rollouts, .. }: &Standing) -> String {
    let mut text = format!("{} {}", route.name, health.tag());
    for status in rollouts {
        let _ = write!(text, " {}", Urgency::of(status).tag());
    }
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
