//! `splitway split --kubernetes`

use std::time::Duration;

use miette::miette;
use tokio::time::{Instant, sleep};

use super::Split;
use crate::cli::cluster::Cluster;
use crate::cli::output::{note, print};
use crate::cli::overview::list;
use crate::k8s::Survey;

const POLL: Duration = Duration::from_millis(250);

pub(super) async fn run(
    cluster: &Cluster,
    route: &str,
    split: &Split,
    wait: Option<Duration>,
) -> miette::Result<()> {
    let mut remote = cluster.read(Some(route)).await?;
    let written = remote.split(route, &split.weights, &split.line()).await?;
    print(&[split.summary(&written.route), format!("Written to {}.", written.place)])?;
    written.warnings.iter().for_each(|warning| note(&format!("Warning: {warning}.")));

    let Some(wait) = wait else { return Ok(()) };
    let start = Instant::now();
    loop {
        let Survey { running, readings, failure } = remote.survey().await;
        if readings.is_empty() {
            let cause = failure.unwrap_or_default();
            note(&format!("The weights were written, and could not be confirmed: {cause}"));
            return Ok(());
        }
        let behind =
            readings.iter().filter(|(_, it)| !it.has_shares(&written.route, &written.shares));
        let behind = list(behind.map(|(pod, _)| pod));
        if behind.is_empty() {
            failure.inspect(|cause| note(&format!("Not every replica could be asked: {cause}")));
            return print(&[format!("Live on {} of {running} replicas.", readings.len())]);
        }
        if start.elapsed() >= wait {
            return Err(miette!(
                help =
                    "`splitway status --kubernetes` shows whether another edit has replaced them",
                "the weights were written, and after {wait:?} are not live on {behind}"
            ));
        }
        sleep(POLL).await;
    }
}
