//! How a route or a rollout is doing, in an order that puts first what needs a person.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::traffic::{Reading, Window};
use crate::admin::routes::workloads;
use crate::model::Name;
use crate::rollout::{Phase, Status};
use crate::table::{Plan, Route, Series};

/// The share of errors in the last minute from which a route is called failing.
const FAILING: f32 = 0.01;
/// For how many seconds a rollback is news, as for the alert. Its phase lasts until the next release.
const NEWS: i64 = 3600;

pub(super) type Rollouts = BTreeMap<Name, Arc<Status>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Urgency {
    Stuck,
    /// For a person.
    Waiting,
    /// Lately.
    RolledBack,
    Running,
    Settled,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Health {
    /// A variant that has weight has no usable endpoint.
    Down,
    Failing,
    /// Some endpoint is not usable.
    Degraded,
    Fine,
}

pub(super) struct Standing<'a> {
    pub(super) route: &'a Route,
    pub(super) health: Health,
    is_failing: bool,
    pub(super) recent: Reading,
    /// Its own and its workloads', the most urgent first.
    pub(super) rollouts: Vec<&'a Status>,
}

impl Urgency {
    pub(super) fn of(status: &Status) -> Self {
        let is_old = |since| since < Timestamp::now().as_second() - NEWS;
        match status.phase {
            Phase::RolledBack if status.since.is_some_and(is_old) => Self::Settled,
            Phase::RolledBack => Self::RolledBack,
            Phase::Blocked => Self::Stuck,
            _ if status.stuck => Self::Stuck,
            Phase::AwaitingApproval | Phase::Paused => Self::Waiting,
            Phase::Pending | Phase::Progressing => Self::Running,
            Phase::Promoted | Phase::Removing => Self::Settled,
        }
    }

    /// What a search finds it by.
    pub(super) fn tag(self) -> &'static str {
        match self {
            Self::Stuck => "is:stuck",
            Self::Waiting => "is:waiting",
            Self::RolledBack => "is:rolled-back",
            Self::Running => "is:in-progress",
            Self::Settled => "",
        }
    }
}

impl Health {
    /// What a search finds it by.
    pub(super) fn tag(self) -> &'static str {
        match self {
            Self::Down => "is:no-endpoint",
            Self::Failing => "is:failing",
            Self::Degraded => "is:endpoint-down",
            Self::Fine => "",
        }
    }
}

impl<'a> Standing<'a> {
    pub(super) fn new(route: &'a Route, all: &'a Rollouts, window: &Window) -> Self {
        let of_workloads = workloads(route).into_iter().map(|name| all.get(&*name));
        let rollouts = of_workloads.chain([all.get(&route.name)]).flatten();
        let mut rollouts = Vec::from_iter(rollouts.map(Arc::as_ref));
        rollouts.sort_by_key(|status| Urgency::of(status));
        let plans = Vec::from_iter(route.rules.iter().map(|rule| rule.plan.load_full()));
        let series = route.series.load();
        let has_rollback = rollouts.iter().any(|status| status.phase == Phase::RolledBack);
        let serving = series.iter().filter(|series| serves(&plans, series, has_rollback));
        let is_failing = window.recent(serving).errors >= Some(FAILING);
        let of_answers = if is_failing { Health::Failing } else { Health::Fine };
        let (health, recent) = (of_endpoints(&plans).min(of_answers), window.recent(series.iter()));
        Self { route, health, is_failing, recent, rollouts }
    }

    /// Routes that are equal in this stay in the order of their names, so that rows seldom move.
    pub(super) fn rank(&self, has_problem: bool) -> u8 {
        match (self.rollouts.first().map(|status| Urgency::of(status)), self.health) {
            // Errors are happening, while a route without endpoints may have no users.
            _ if self.is_failing => 0,
            (Some(Urgency::Stuck | Urgency::Waiting | Urgency::RolledBack), _) => 1,
            (Some(Urgency::Running), _) => 2,
            (_, Health::Down) => 3,
            _ if has_problem || self.health == Health::Degraded => 4,
            _ if self.recent.rate > 0.0 => 5,
            _ => 6,
        }
    }
}

/// A canary that was rolled back stays in the rules without a share, and its errors are over.
fn serves(plans: &[Arc<Plan>], series: &Arc<Series>, has_rollback: bool) -> bool {
    let variants = plans.iter().flat_map(|plan| &plan.variants);
    let of_variants = variants.filter(|it| it.share > 0.0 || !has_rollback).map(|it| &it.series);
    let own = plans.iter().flat_map(|plan| &plan.own_series);
    of_variants.chain(own).any(|other| Arc::ptr_eq(other, series))
}

fn of_endpoints(plans: &[Arc<Plan>]) -> Health {
    let mut health = Health::Fine;
    // One that redirects need not have a backend.
    for plan in plans.iter().filter(|plan| plan.policy.redirect.is_none()) {
        for variant in plan.variants.iter().filter(|variant| variant.share > 0.0) {
            let endpoints = variant.backend.endpoints();
            match endpoints.iter().filter(|endpoint| endpoint.is_healthy()).count() {
                0 => return Health::Down,
                usable if usable < endpoints.len() => health = Health::Degraded,
                _ => {}
            }
        }
    }
    health
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollback_is_news_for_an_hour() {
        let urgency = |minutes: i64| {
            let since = Some(Timestamp::now().as_second() - 60 * minutes);
            Urgency::of(&Status { phase: Phase::RolledBack, since, ..Status::example() })
        };
        assert!([urgency(59), urgency(61)] == [Urgency::RolledBack, Urgency::Settled]);
    }
}
