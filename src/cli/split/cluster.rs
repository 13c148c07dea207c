//! `splitway split --kubernetes`

use std::time::Duration;

use miette::miette;
use tokio::time::{Instant, sleep};

use super::{Split, experiment};
use crate::admin;
use crate::cli::cluster::Cluster;
use crate::cli::output::{note, print};
use crate::cli::overview::list;
use crate::inspect::remote::{Remote, Scrapes};

pub(super) const POLL: Duration = Duration::from_millis(250);

pub(super) async fn run(
    cluster: &Cluster,
    route: &str,
    split: &Split,
    wait: Option<Duration>,
) -> miette::Result<()> {
    let mut remote =
        cluster.read_experiments(Some(experiment::prefixed(route).unwrap_or(route))).await?;
    if let Some(experiment) = experiment::in_cluster(&remote, route)? {
        return experiment::split_cluster(&remote, &experiment, split, wait).await;
    }
    let mut written = remote.split(route, &split.weights, &split.line()).await?;
    print(&[split.summary(&written.route), format!("Written to {}.", written.place)])?;
    written.warnings.iter().for_each(|warning| note(&format!("Warning: {warning}.")));

    let Some(wait) = wait else { return Ok(()) };
    let start = Instant::now();
    loop {
        let Scrapes { running, by_pod, failure } = remote.scrape_all().await;
        if by_pod.is_empty() {
            let cause = failure.unwrap_or_default();
            note(&format!("The weights were written, and could not be confirmed: {cause}"));
            return Ok(());
        }
        if by_pod.values().any(|it| it.has_unknown_workload(&written.route, &written.shares)) {
            note(
                "The weights were written, and could not be confirmed: a workload's rollout divides the route, and you may not list the workloads, their ReplicaSets and their pods.",
            );
            return Ok(());
        }
        let behind =
            by_pod.iter().filter(|(_, it)| !it.has_shares(&written.route, &written.shares));
        let behind = list(behind.map(|(pod, _)| pod));
        if behind.is_empty() {
            failure.inspect(|cause| note(&format!("Not every replica could be asked: {cause}")));
            let rollout = remote.live().rollouts.load().get(&*written.route).cloned();
            let divided = split.as_served(&written.shares, rollout.as_deref(), remote.flags())?;
            return print(&[format!("Live on {} of {running} replicas{divided}.", by_pod.len())]);
        }
        if start.elapsed() >= wait {
            return Err(miette!(
                help = format!(
                    "`splitway status {}` shows whether another edit has replaced them",
                    remote.flags()
                ),
                "the weights were written, and after {wait:?} are not live on {behind}"
            ));
        }
        sleep(POLL).await;
        if has_moved(&remote, &written.route).await {
            remote = cluster.read(Some(route)).await?;
            written.shares = remote.shares(&written.route);
        }
    }
}

/// The replicas report shares as a rollout divides them, so its next step changes what to wait for.
async fn has_moved(remote: &Remote, route: &str) -> bool {
    let routes = admin::describe(remote.live()).routes.into_iter().filter(|it| it.name == route);
    for name in routes.flat_map(|route| route.workloads).chain([route.to_owned()]) {
        let Some(known) = remote.live().rollouts.load().get(&*name).cloned() else { continue };
        let Ok(now) = remote.rollout(&name).await else { continue };
        if now.is_none_or(|now| (now.run, now.weight) != (known.run, known.weight)) {
            return true;
        }
    }
    false
}
