//! `splitway rollout`

mod commit;
pub(crate) mod drawing;
mod edit;
mod history;
pub(crate) mod journal;
mod order;
mod place;
mod start;
mod watch;
pub(super) mod words;

use miette::IntoDiagnostic;
use serde_json::json;

use self::place::Place;
use super::frame::{Frame, Row};
use super::output::{note, print, print_json};
use super::target::block_on;
use crate::model::Period;
use crate::rollout::{Status, Verb};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Add a new version to a route of the file, wait for the verdict, and commit it to the file
    Start(start::Args),
    /// Show where rollouts stand, or follow one to its verdict
    Status(StatusArgs),
    /// Hold a rollout at its present weight; it is still judged
    Pause(order::Args),
    /// End a pause, or approve the step that waits
    Resume(order::Args),
    /// Send all traffic to the canary, skipping the steps that are left
    Promote(order::Args),
    /// Take everyone off the canary
    Abort(order::Args),
    /// Start a rollout afresh
    Retry(order::Args),
    /// Move everyone back to the version before the last promotion, at once
    Undo(order::Args),
    /// Show the last 20 releases, their verdicts, and who gave which order
    History(history::Args),
}

#[derive(Debug, clap::Args)]
pub(super) struct StatusArgs {
    /// The route; with --kubernetes an Ingress as NAMESPACE/NAME, an HTTPRoute or GRPCRoute as KIND/NAMESPACE/NAME, or a workload as KIND/[NAMESPACE/]NAME [default: all]
    #[arg(value_name = "NAME")]
    rollout: Option<String>,
    /// Follow it to its end, and exit with 0 only if it is promoted
    #[arg(short, long)]
    watch: bool,
    /// With --watch, go on through the bake, and exit with 0 only if the promotion is not undone
    #[arg(long, requires = "watch")]
    bake: bool,
    /// How long --watch bears with a proxy that is away, or has not taken the rollout up
    #[arg(long, value_name = "DURATION", default_value = "60s", requires = "watch")]
    patience: Period,
    /// Print JSON; with --watch, one line for each change
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: place::Args,
}

pub(super) fn run(command: &Command) -> miette::Result<()> {
    let (verb, args) = match command {
        Command::Start(args) => return block_on(start::run(args))?,
        Command::Status(args) => return block_on(status(args))?,
        Command::Pause(args) => (Verb::Pause, args),
        Command::Resume(args) => (Verb::Resume, args),
        Command::Promote(args) => (Verb::Promote, args),
        Command::Abort(args) => (Verb::Abort, args),
        Command::Retry(args) => (Verb::Retry, args),
        Command::Undo(args) => (Verb::Undo, args),
        Command::History(args) => return block_on(history::run(args))?,
    };
    block_on(order::run(verb, args))?
}

async fn status(args: &StatusArgs) -> miette::Result<()> {
    let name = args.rollout.as_deref();
    let mut place = Place::to_read(&args.place).await?;
    if args.watch {
        let options = watch::Options { bake: args.bake, patience: args.patience, json: args.json };
        return watch::run(&mut place, name, options, async |_, _| {}).await;
    }
    let rollouts = match name {
        Some(name) => vec![place.named(name).await?],
        None => place.all().await?,
    };
    for status in &rollouts {
        if let Some(id) = place.declared(&status.name).filter(|id| *id != status.id) {
            note(&format!("The file declares `{id}`, which the proxy has not taken up."));
        }
    }
    match (&rollouts[..], name) {
        ([status], Some(_)) if args.json => print_json(status),
        _ if args.json => print_json(&json!({ "rollouts": rollouts })),
        ([], _) => print(&["No rollouts."]),
        _ => show(&rollouts),
    }
}

fn show(rollouts: &[Status]) -> miette::Result<()> {
    let Some(frame) = Frame::open() else {
        let blocks: Vec<_> = rollouts.iter().map(words::report).collect();
        return print(&blocks.join(&String::new()));
    };
    let mut rows: Vec<Row> = Vec::new();
    for status in rollouts {
        rows.extend(if rollouts.len() == 1 {
            drawing::full(status)
        } else {
            drawing::brief(status)
        });
        rows.push(Row::blank());
    }
    frame.print(&rows).into_diagnostic()
}
