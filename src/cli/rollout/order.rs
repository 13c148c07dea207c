//! `splitway rollout pause`, `resume`, `promote`, `abort` and `retry`

use std::time::Duration;

use miette::{WrapErr, bail, miette};
use tokio::time::{Instant, sleep};

use super::place::{self, Place};
use super::words;
use crate::cli::output::{print, print_json};
use crate::model::Period;
use crate::rollout::{Order, Phase, Status, Verb};

/// A promotion that waits for nothing takes a few ticks of the rollout.
const PROMOTION_TAKES: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The route; with --kubernetes an Ingress as NAMESPACE/NAME, an HTTPRoute or GRPCRoute as KIND/NAMESPACE/NAME, or a workload as KIND/[NAMESPACE/]NAME
    #[arg(value_name = "NAME")]
    rollout: String,
    /// How long to wait for the answer
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: Period,
    /// Print the rollout's status after the order, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: place::Args,
}

pub(super) async fn run(verb: Verb, args: &Args) -> miette::Result<()> {
    let mut place = Place::to_steer(&args.place).await?;
    let deadline = Instant::now() + args.timeout.0;
    let before =
        taken_up(&mut place, &args.rollout, deadline).await.wrap_err("no order was given")?;
    let order = before.order(verb);
    place.send(&before.name, order).await?;
    let mut after = answered(&mut place, &before.name, order, deadline).await?;
    if verb == Verb::Promote {
        let deadline = deadline.min(Instant::now() + PROMOTION_TAKES);
        after = promoted(&mut place, after, deadline).await;
    }
    if args.json { print_json(&after) } else { print(&words::summary(&after)) }
}

/// The status once it is over, or else at the deadline, when it says what is waited for.
async fn promoted(place: &mut Place, mut status: Status, deadline: Instant) -> Status {
    while !matches!(status.phase, Phase::Promoted | Phase::RolledBack) && Instant::now() < deadline
    {
        sleep(place.poll()).await;
        match place.find(&status.name).await {
            Ok(Some(now)) if now.run == status.run => status = now,
            _ => break,
        }
    }
    status
}

/// An order names a run, and one that follows an edit is not meant for the release before it.
async fn taken_up(place: &mut Place, name: &str, deadline: Instant) -> miette::Result<Status> {
    let declared = place.declared(name).map(str::to_owned);
    loop {
        let status = match declared {
            Some(_) => place.find(name).await?,
            None => Some(place.named(name).await?),
        };
        match status.filter(|status| declared.as_ref().is_none_or(|id| *id == status.id)) {
            Some(Status { phase: Phase::Blocked, reason, .. }) => {
                bail!("the rollout of {name} is blocked: {}", reason.unwrap_or_default())
            }
            Some(status) if status.run != 0 => return Ok(status),
            _ if Instant::now() >= deadline => {
                bail!("the proxy has not taken up the rollout that {name} declares")
            }
            _ => sleep(place.poll()).await,
        }
    }
}

async fn answered(
    place: &mut Place,
    name: &str,
    order: Order,
    deadline: Instant,
) -> miette::Result<Status> {
    loop {
        let failure = match place.find(name).await {
            Ok(None) => bail!("the rollout of {name} was removed before it answered"),
            Ok(Some(status)) if !status.has_revision() => None,
            Ok(Some(status)) => match &status.answer {
                Some(answer) if answer.order == order => match &answer.refusal {
                    Some(refusal) => bail!("{name} refused the order: {refusal}"),
                    None => return Ok(status),
                },
                Some(answer) if answer.order.serial >= order.serial => {
                    bail!("{name} has answered someone else's order: look at its status")
                }
                _ if status.run != order.run => {
                    bail!("the rollout of {name} started afresh before it answered")
                }
                _ => None,
            },
            Err(error) => Some(error),
        };
        if Instant::now() >= deadline {
            let help = failure.map_or_else(
                || "`splitway status` shows whether the state can be stored".to_owned(),
                |failure| failure.to_string(),
            );
            return Err(miette!(help = help, "{name} has not answered, and may yet obey"));
        }
        sleep(place.poll()).await;
    }
}
