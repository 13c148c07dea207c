//! The words and bars of the demo.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::users::{REQUESTS_PER_SECOND, Seen};
use crate::admin::api::{Problem, Share, Status, Variant};
use crate::app::Addresses;
use crate::cli::frame::{self, Row};
use crate::cli::rollout::drawing;
use crate::{experiment, rollout};

const BAR_WIDTH: usize = 40;

pub(super) fn welcome(file: &Path, addresses: &Addresses) -> Vec<String> {
    let Addresses { http, admin, .. } = addresses;
    vec![
        format!(
            "Splitway is splitting {REQUESTS_PER_SECOND} requests a second between two backends."
        ),
        "On two more routes it rolls out a good release and a bad one, and judges both.".to_owned(),
        "On a fourth it runs an A/B test, and finds out which version sells more.".to_owned(),
        "Change the weights in the file and save it. Ctrl-C ends the demo.".to_owned(),
        String::new(),
        format!("Edit: {}", file.display()),
        format!("Try:  curl -H 'x-user-id: alice' http://{http}/"),
        format!("See:  http://{admin}/"),
    ]
}

/// As the simulated users count it.
pub(super) fn harm(Seen { requests, failures }: &Seen) -> String {
    let [requests, failures] = [requests, failures].map(|count| count.load(Relaxed));
    format!("Users of `bad` saw {failures} of {requests} requests fail.")
}

pub(super) fn drawing(
    status: &Status,
    rollouts: &[rollout::Status],
    experiments: &[experiment::Status],
    harm: String,
) -> Vec<Row> {
    let mut rows = Vec::from_iter(bars(status).into_iter().map(Row::Cut));
    rows.extend(problems(status).into_iter().map(Row::Folded));
    for rollout in rollouts {
        rows.push(Row::blank());
        rows.extend(drawing::brief(rollout));
    }
    rows.push(Row::Folded(harm));
    rows.extend(experiments.iter().flat_map(|it| [Row::blank(), Row::Folded(verdict(it))]));
    rows
}

pub(super) fn verdict(experiment: &experiment::Status) -> String {
    let visitors = experiment::count(experiment.visitors());
    format!("{}, after {visitors} visitors: {}", experiment.name, experiment.verdict)
}

/// Two bars for each variant.
fn bars(status: &Status) -> Vec<String> {
    let width = variants(status).map(|(name, _)| name.len()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (name, variant) in variants(status) {
        let Variant { wanted, requests, errors, .. } = *variant;
        let observed = variant.observed.unwrap_or(Share(0.0));
        let errors = if errors > 0 { format!("{errors} errors") } else { String::new() };
        lines.push(format!("{name:width$}  wanted   {} {wanted:>7}  {errors}", bar(wanted, "▒")));
        lines.push(format!(
            "{:width$}  observed {} {observed:>7}  {requests} requests",
            "",
            bar(observed, "█")
        ));
    }
    lines
}

/// The shares on one line, for a log.
pub(super) fn summary(status: &Status) -> String {
    let parts = variants(status).map(|(name, variant)| {
        let observed = variant.observed.map_or("-".to_owned(), |share| share.to_string());
        format!("{name}: wanted {}, observed {observed}", variant.wanted)
    });
    parts.collect::<Vec<_>>().join(" | ")
}

pub(super) fn problems(status: &Status) -> Vec<String> {
    let lines = status.problems.iter().map(|Problem { source, message }| {
        // An error in the file starts with its place.
        if message.starts_with(source) {
            format!("Problem: {message}")
        } else {
            format!("Problem: {source}: {message}")
        }
    });
    lines.collect()
}

/// Each variant with its name, which includes its route's once an edit has added another.
fn variants(status: &Status) -> impl Iterator<Item = (String, &Variant)> {
    status.routes.iter().flat_map(move |route| {
        route.rules.iter().flat_map(|rule| &rule.variants).map(move |variant| {
            match status.routes.len() {
                1 => (variant.name.clone(), variant),
                _ => (format!("{}/{}", route.name, variant.name), variant),
            }
        })
    })
}

fn bar(Share(share): Share, fill: &str) -> String {
    frame::bar(share, fill, BAR_WIDTH)
}
