//! Describes the live table, for `/api/v1/routes`.

use std::collections::BTreeSet;
use std::iter::zip;

use super::api::{self, Share};
use super::guards::{guards, redirects};
use crate::table::{Live, Plan, Route, Rule, Table};
use crate::upstream::Backend;

pub(crate) fn describe(live: &Live) -> api::Status {
    let (table, problems) = (live.table.load_full(), live.problems.load_full());
    let routes = table.routes.iter().map(|route| api::Route {
        name: route.name.to_string(),
        rules: route.rules.iter().map(|each| rule(&table, each)).collect(),
        workloads: workloads(route),
    });
    let problems = problems
        .iter()
        .map(|(source, message)| api::Problem { source: source.clone(), message: message.clone() });
    api::Status { routes: routes.collect(), problems: problems.collect() }
}

fn workloads(route: &Route) -> Vec<String> {
    let mut names = BTreeSet::new();
    for plan in route.rules.iter().map(|rule| rule.plan.load()) {
        let of_workloads = plan.splitter.divisions().iter().filter(|it| it.rollout != route.name);
        names.extend(of_workloads.map(|division| division.rollout.to_string()));
    }
    names.into_iter().collect()
}

fn rule(table: &Table, rule: &Rule) -> api::Rule {
    let plan = rule.plan.load();
    let overrides = plan.splitter.overrides().iter().map(|(when, to)| api::Override {
        when: when.to_string(),
        to: plan.variants[*to].name().to_string(),
    });
    api::Rule {
        matches: rule.matches.iter().map(|matched| api::Match::new(matched, table)).collect(),
        redirects: redirects(&plan.policy),
        guards: guards(table, &plan.policy, &rule.matches),
        sticky: plan.splitter.sticky().0.iter().map(ToString::to_string).collect(),
        overrides: overrides.collect(),
        variants: variants(&plan),
    }
}

fn variants(plan: &Plan) -> Vec<api::Variant> {
    let totals: Vec<_> =
        plan.variants.iter().map(|variant| variant.series.stats.totals()).collect();
    let counted = zip(&plan.variants, &totals).map(|(variant, totals)| {
        (variant, totals, totals.requests().saturating_sub(variant.requests_before))
    });
    let all_recent: u64 = counted.clone().map(|(.., recent)| recent).sum();
    let variants = counted.map(|(variant, totals, recent)| api::Variant {
        name: variant.name().to_string(),
        backend: variant.backend.name.to_string(),
        wanted: Share(variant.share),
        declared: (variant.declared != variant.share).then_some(Share(variant.declared)),
        observed: (all_recent > 0).then(|| Share(recent as f64 / all_recent as f64)),
        requests: totals.requests(),
        errors: totals.server_errors(),
        in_flight: totals.in_flight,
        endpoints: endpoints(&variant.backend),
        health: None,
        external: false,
    });
    variants.collect()
}

fn endpoints(backend: &Backend) -> Vec<api::Endpoint> {
    let endpoints = backend.endpoints();
    let described = endpoints.iter().map(|endpoint| api::Endpoint {
        address: endpoint.address,
        usable: endpoint.is_healthy(),
        in_flight: endpoint.in_flight(),
    });
    described.collect()
}
