//! Turns a declared route into a live one, keeping what the last version had counted.

use std::iter::zip;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{guards, leftovers};
use crate::model::{self, Name};
use crate::rollout::RunCounters;
use crate::split::Splitter;
use crate::table::{GuardState, Membership, Plan, Route, Rule, Series, Variant};
use crate::upstream::Backend;

/// How many former variants of a route keep their counters: enough that a scrape sees their last
/// requests, and that one which comes back counts on.
const RETIRED_SERIES: usize = 4;

/// Changes `old` in place if its matches stay the same. Otherwise returns its successor.
pub(super) fn update(
    old: Option<&Route>,
    declared: &model::Route,
    last_policy: &mut Arc<model::Policy>,
    mut backend: impl FnMut(&Name) -> Arc<Backend>,
    counters: impl Fn(&Name) -> Option<Arc<RunCounters>>,
) -> Option<Route> {
    let mut series = SeriesList {
        current: Vec::new(),
        former: old.map(|old| old.series.load().to_vec()).unwrap_or_default(),
    };
    let old_plans: Vec<_> =
        old.iter().flat_map(|old| &old.rules).map(|rule| rule.plan.load_full()).collect();
    // The rules of a route differ in no guard but CORS, and share what the others have counted.
    let mut last_guards: Option<Arc<GuardState>> =
        old_plans.iter().find_map(|plan| plan.guard_state.clone());
    let mut are_guards_new = false;
    let mut plans = Vec::with_capacity(declared.rules.len());
    for (index, rule) in declared.rules.iter().enumerate() {
        let splitter = Splitter::new(rule);
        let total: f64 = rule.variants.iter().map(|variant| variant.weight).sum();
        let variants = zip(&rule.variants, splitter.shares(rule)).map(|(variant, share)| {
            let series = series.claim(rule.label(&variant.name));
            Variant {
                key: variant.name.clone(),
                treatment: rule.treatment(&variant.name).cloned(),
                share,
                declared: if total > 0.0 { variant.weight / total } else { 0.0 },
                backend: backend(&variant.backend),
                requests_before: series.stats.totals().requests(),
                series,
                tabs: leftovers::tabs(rule, &variant.name, share),
            }
        });
        let mut variants: Box<[Variant]> = variants.collect();
        if let Some(old) = old_plans.get(index) {
            keep_observing(&old.variants, &mut variants);
        }
        let same_rule =
            old.and_then(|old| old.rules.get(index)).filter(|old| old.matches == rule.matches);
        let former = same_rule
            .zip(old_plans.get(index))
            .map(|(_, old)| leftovers::keep_tabs(old, declared, rule, &mut variants));
        if *last_policy != rule.policy {
            *last_policy = rule.policy.clone();
        }
        let (route, policy) = (declared.name.clone(), last_policy.clone());
        let mirrors = rule.mirrors.iter().map(|it| (backend(&it.to), it.share)).collect();
        let guard_state = policy.guards.as_ref().map(|guards| {
            let same = last_guards
                .clone()
                .filter(|guard_state| are_guards_new && guard_state.guards == *guards);
            let guard_state = same.unwrap_or_else(|| {
                Arc::new(guards::build(guards, last_guards.as_deref(), &mut backend))
            });
            (last_guards, are_guards_new) = (Some(guard_state.clone()), true);
            guard_state
        });
        let answers_itself = policy.redirect.is_some()
            || policy.detours.is_some()
            || policy.nginx.is_some()
            || guard_state.is_some();
        let own_series = answers_itself.then(|| series.claim(&Name::none()));
        let counters =
            rule.divisions.iter().map(|it| counters(&it.rollout).zip(it.judged_by.clone()));
        plans.push(Plan {
            route,
            tenant: declared.tenant.clone(),
            namespace: declared.object.as_ref().map(|object| object.key.namespace.clone()),
            experiments: rule.experiments.iter().map(|it| membership(it, rule)).collect(),
            variants,
            former: former.unwrap_or_default(),
            splitter,
            counters: counters.collect(),
            policy,
            guard_state,
            mirrors,
            own_series,
            main: rule.main.as_ref().map(|main| rule.label(main).clone()),
        });
    }
    let series = series.finish();
    leftovers::end_streams(declared, &series, &old_plans, &plans);

    let matches = declared.rules.iter().map(|rule| &rule.matches);
    // The table also lists the hosts that ask for client certificates, and the paths with guards.
    let clients = |plan: &Plan| plan.clients().map(Arc::as_ptr);
    let asks_the_same = zip(&old_plans, &plans)
        .all(|(old, new)| clients(old) == clients(new) && old.is_guarded() == new.is_guarded());
    if let Some(old) = old.filter(|old| {
        asks_the_same
            && old.aliases == declared.aliases
            && old.rules.iter().map(|rule| &rule.matches).eq(matches.clone())
    }) {
        old.series.store(series);
        zip(&old.rules, plans).for_each(|(rule, plan)| rule.plan.store(Arc::new(plan)));
        return None;
    }
    let rules = zip(matches, plans).map(|(matches, plan)| {
        Arc::new(Rule { matches: matches.clone(), plan: ArcSwap::from_pointee(plan) })
    });
    Some(Route {
        name: declared.name.clone(),
        object: declared.object.clone(),
        tenant: declared.tenant.clone(),
        aliases: declared.aliases.clone(),
        rules: rules.collect(),
        series: ArcSwap::new(series),
    })
}

fn membership(declared: &model::Membership, rule: &model::Rule) -> Membership {
    let variants = zip(&declared.experiment.arms, &declared.variants).filter_map(|(arm, name)| {
        Some((arm.name.clone(), rule.variants.iter().position(|it| it.name == *name)?))
    });
    Membership { experiment: declared.experiment.name.clone(), variants: variants.collect() }
}

/// For each rule, the cookie that it asks the other routes of its hosts to give out.
pub(super) fn cookies_for_hosts(route: &Route) -> Vec<Option<(String, model::CookieSettings)>> {
    let of = |plan: &Plan| Some((plan.cookie_for_host()?.to_owned(), plan.policy.cookie.clone()));
    route.rules.iter().map(|rule| of(&rule.plan.load())).collect()
}

/// Observed shares start afresh only when the wanted ones change.
fn keep_observing(old: &[Variant], new: &mut [Variant]) {
    let same =
        |(old, new): (&Variant, &Variant)| old.name() == new.name() && old.share == new.share;
    if old.len() == new.len() && zip(old, &*new).all(same) {
        zip(old, new).for_each(|(old, new)| new.requests_before = old.requests_before);
    }
}

struct SeriesList {
    current: Vec<Arc<Series>>,
    /// The most recently used first.
    former: Vec<Arc<Series>>,
}

impl SeriesList {
    fn claim(&mut self, variant: &Name) -> Arc<Series> {
        if let Some(series) = self.current.iter().find(|series| series.variant == *variant) {
            return series.clone();
        }
        let series = match self.former.iter().position(|series| series.variant == *variant) {
            Some(index) => self.former.remove(index),
            None => Arc::new(Series::new(variant.clone())),
        };
        self.current.push(series.clone());
        series
    }

    fn finish(mut self) -> Arc<Vec<Arc<Series>>> {
        self.current.extend(self.former.into_iter().take(RETIRED_SERIES));
        self.current.shrink_to_fit();
        Arc::new(self.current)
    }
}
