//! `splitway rollout history`

use jiff::Timestamp;

use super::place::{self, Place};
use crate::cli::output::{print, print_json};
use crate::rollout::{Fate, Given, PastRelease};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The route; with --kubernetes an Ingress as NAMESPACE/NAME, an HTTPRoute or GRPCRoute as KIND/NAMESPACE/NAME, or a workload as KIND/[NAMESPACE/]NAME
    #[arg(value_name = "NAME")]
    rollout: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: place::Args,
}

pub(super) async fn run(args: &Args) -> miette::Result<()> {
    let history = Place::history(&args.place, &args.rollout).await?;
    match &history.releases[..] {
        _ if args.json => print_json(&history),
        [] => print(&[format!("No release of {} is on record.", history.rollout)]),
        releases => print(&Vec::from_iter(releases.iter().flat_map(lines))),
    }
}

fn lines(release: &PastRelease) -> Vec<String> {
    let PastRelease { id, baseline, canary, started, ended, verdict, reason, orders, .. } = release;
    let verdict = match verdict {
        Fate::Open => "under way",
        Fate::Promoted => "promoted",
        Fate::RolledBack => "rolled back",
        Fate::Undone => "promoted, then undone",
        Fate::Removed => "removed",
        Fate::Superseded => "superseded",
    };
    let orders = orders.iter().map(|Given { at, verb, by }| {
        (*at, format!("`{}` by {}", verb.word(), by.as_deref().unwrap_or("someone unknown")))
    });
    let mut events = Vec::from_iter(orders.chain(ended.zip(reason.clone())));
    events.sort_by_key(|(at, _)| *at);
    let events = events.into_iter().map(|(at, text)| format!("  {}  {text}", time(at)));
    // A route's id adds its revision to the canary's name, and a workload's is a hash.
    let id = if id.starts_with(canary) { id } else { canary };
    [format!("{}  {baseline} to {id}: {verdict}", time(*started))]
        .into_iter()
        .chain(events)
        .collect()
}

fn time(unix_seconds: i64) -> Timestamp {
    Timestamp::from_second(unix_seconds).unwrap_or_default()
}
