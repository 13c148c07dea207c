//! Every metric family, read from the live table at each scrape.
//!
//! Routes are not in a registry's labelled vectors: those cost a lock on each lookup, confuse
//! ("api", "v12") with ("apiv", "12"), and keep series after their route has gone.

mod exposition;
mod rollouts;

use std::collections::BTreeMap;
use std::sync::Arc;

use prometheus::Result;

use self::exposition::{Exposition, histogram, sample};
use super::State;
use crate::table::{Plan, Table};
use crate::telemetry::RequestTotals;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Gives the text to `deliver` in chunks, for as long as that returns true.
pub(super) fn scrape(state: &State, deliver: &mut dyn FnMut(String) -> bool) -> Result<()> {
    let table = state.live.table.load_full();
    let rules = table.routes.iter().flat_map(|route| &route.rules);
    let plans: Vec<_> = rules.map(|rule| rule.plan.load_full()).collect();

    let mut out = Exposition::new(deliver);
    requests(&mut out, &table, state)?;
    weights(&mut out, &plans)?;
    rollouts::write(&mut out, &state.live)?;
    backends(&mut out, &plans)?;
    traffic(&mut out, state)?;
    process(&mut out, state)?;
    out.families(&state.registry.gather())?;
    out.flush()
}

fn requests(out: &mut Exposition, table: &Table, state: &State) -> Result<()> {
    // Read once, so that the families agree with each other.
    let (mut all, idle) = (Vec::new(), RequestTotals::default());
    for route in &table.routes {
        for series in route.series.load().iter() {
            let totals = Some(series.stats.totals()).filter(|totals| *totals != idle);
            all.push((&*route.name, series.variant.clone(), totals.map(Box::new)));
        }
    }
    let all = all.iter().map(|(route, variant, totals)| {
        ([("route", *route), ("variant", &**variant)], totals.as_deref().unwrap_or(&idle))
    });
    out.counter(
        "splitway_requests_total",
        "Requests that have ended, by status code.",
        all.clone().flat_map(|([route, variant], totals)| {
            let codes = totals.by_code.iter();
            codes.map(move |(code, &n)| sample([route, variant, ("code", &code.to_string())], n))
        }),
    )?;
    out.histogram(
        "splitway_request_duration_seconds",
        "Time from the head of a request to the end of its answer.",
        all.clone()
            .filter(|(_, totals)| totals.requests() > 0)
            .map(|(labels, totals)| histogram(labels, totals)),
    )?;
    let mut unrouted = BTreeMap::new();
    state.traffic.iter().for_each(|shard| shard.errors.add_to(&mut unrouted));
    let errors = all.clone().map(|(labels, totals)| (labels, &totals.errors));
    out.counter(
        "splitway_proxy_errors_total",
        "Requests that the proxy refused, failed or cut short itself, by reason.",
        errors.chain([([("route", ""), ("variant", "")], &unrouted)]).flat_map(
            |([route, variant], errors)| {
                errors.iter().map(move |(reason, &n)| {
                    sample([route, variant, ("reason", reason.label())], n)
                })
            },
        ),
    )?;
    out.counter(
        "splitway_failovers_total",
        "Requests that went to another variant, because this one had no usable endpoint.",
        all.clone().map(|(labels, totals)| sample(labels, totals.failovers)),
    )?;
    out.gauge(
        "splitway_requests_in_flight",
        "Requests that have begun and not ended.",
        all.map(|(labels, totals)| sample(labels, totals.in_flight)),
    )
}

fn weights(out: &mut Exposition, plans: &[Arc<Plan>]) -> Result<()> {
    // A variant in several rules of a route has one series: its share in the first.
    let mut shares = BTreeMap::new();
    for plan in plans {
        for variant in &plan.variants {
            shares.entry((&*plan.route, &**variant.name())).or_insert(variant.share);
        }
    }
    out.gauge(
        "splitway_weight_ratio",
        "The share of its route's traffic that a variant should get, from 0 to 1.",
        shares.into_iter().map(|((route, variant), share)| {
            sample([("route", route), ("variant", variant)], share)
        }),
    )
}

fn backends(out: &mut Exposition, plans: &[Arc<Plan>]) -> Result<()> {
    let variants = plans.iter().flat_map(|plan| &plan.variants);
    let mirrors =
        plans.iter().flat_map(|plan| &plan.mirror).map(|(backend, _)| (&*backend.name, &**backend));
    let mirrors: BTreeMap<_, _> = mirrors.collect();
    let mut backends = mirrors.clone();
    backends.extend(variants.map(|variant| (&*variant.backend.name, &*variant.backend)));
    let all = || backends.iter().map(|(&name, &backend)| (("backend", name), backend));
    out.gauge(
        "splitway_backend_endpoints",
        "Endpoints of a backend, by whether they can be sent requests.",
        all().flat_map(|(name, backend)| {
            let endpoints = backend.endpoints();
            let usable = endpoints.iter().filter(|endpoint| endpoint.is_healthy()).count();
            [("usable", usable), ("unusable", endpoints.len() - usable)]
                .map(|(state, count)| sample([name, ("state", state)], count as u64))
        }),
    )?;
    out.gauge(
        "splitway_backend_requests_in_flight",
        "Requests that a backend's endpoints are serving.",
        all().map(|(name, backend)| {
            let in_flight: u64 = backend.endpoints().iter().map(|e| u64::from(e.in_flight())).sum();
            sample([name], in_flight)
        }),
    )?;
    out.counter(
        "splitway_backend_requests_total",
        "Requests for a backend.",
        all().map(|(name, backend)| sample([name], backend.stats.sum(|s| &s.requests))),
    )?;
    out.counter(
        "splitway_backend_connections_opened_total",
        "Connections opened to a backend.",
        all().map(|(name, backend)| sample([name], backend.stats.sum(|s| &s.connections_opened))),
    )?;
    out.counter(
        "splitway_backend_retries_total",
        "Requests that were tried again on another connection to a backend.",
        all().map(|(name, backend)| sample([name], backend.stats.sum(|s| &s.retries))),
    )?;
    out.counter(
        "splitway_backend_retries_denied_total",
        "Retries that were not made, because the budget was spent.",
        all().map(|(name, backend)| sample([name], backend.stats.sum(|s| &s.retries_denied))),
    )?;
    out.counter(
        "splitway_backend_ejections_total",
        "Times that an endpoint of a backend was ejected.",
        all().map(|(name, backend)| sample([name], backend.stats.sum(|s| &s.ejections))),
    )?;
    out.counter(
        "splitway_mirrored_requests_total",
        "Copies of requests for a mirror, by what became of them.",
        mirrors.iter().flat_map(|(name, backend)| {
            let stats = &backend.stats;
            [
                ("answered", stats.sum(|s| &s.mirrors_answered)),
                ("failed", stats.sum(|s| &s.mirrors_failed)),
                ("dropped", stats.sum(|s| &s.mirrors_dropped)),
            ]
            .map(|(result, count)| sample([("backend", name), ("result", result)], count))
        }),
    )?;
    out.counter(
        "splitway_backend_failures_total",
        "Failures to get an answer from a backend.",
        all().map(|(name, backend)| sample([name], backend.stats.sum(|s| &s.failures))),
    )
}

fn traffic(out: &mut Exposition, State { traffic, .. }: &State) -> Result<()> {
    out.counter(
        "splitway_unmatched_requests_total",
        "Requests that matched no route.",
        [sample([], traffic.sum(|s| &s.unmatched))],
    )?;
    out.counter(
        "splitway_connections_accepted_total",
        "Connections accepted from clients.",
        [sample([], traffic.sum(|s| &s.connections_accepted))],
    )?;
    out.gauge(
        "splitway_connections_open",
        "Connections from clients that are open.",
        [sample([], traffic.sum(|s| &s.connections_open))],
    )?;
    out.gauge(
        "splitway_tunnels_open",
        "Upgraded connections, such as WebSockets, that are open.",
        [sample([], traffic.sum(|s| &s.tunnels_open))],
    )?;
    out.counter(
        "splitway_handshake_failures_total",
        "TLS handshakes and PROXY headers of clients that failed or timed out.",
        [sample([], traffic.sum(|s| &s.handshake_failures))],
    )
}

fn process(out: &mut Exposition, state: &State) -> Result<()> {
    out.counter(
        "splitway_log_lines_dropped_total",
        "Log lines dropped because their reader was slow or gone.",
        [("main", &state.log), ("access", &state.access_log)]
            .map(|(log, outlet)| sample([("log", log)], outlet.dropped())),
    )?;
    out.gauge(
        "splitway_config_problems",
        "Problems that `splitway status` lists at the moment.",
        [sample([], state.live.problems.load().len() as u64)],
    )?;
    out.gauge(
        "splitway_build_info",
        "Always 1; the label gives the version.",
        [sample([("version", env!("CARGO_PKG_VERSION"))], 1.0)],
    )?;
    #[cfg(target_os = "linux")]
    {
        use prometheus::core::Collector;
        out.families(&prometheus::process_collector::ProcessCollector::for_self().collect())?;
    }
    Ok(())
}
