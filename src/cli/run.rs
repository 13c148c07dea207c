//! `splitway run`

mod kubernetes;

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{self, PathBuf};

use miette::IntoDiagnostic;

use super::target::USUAL_FILE;
use crate::app;
use crate::config::{Flags, parse_listen};
use crate::telemetry::log;

#[derive(Debug, clap::Args)]
#[command(after_help = "A flag beats the same setting in the file.")]
pub(super) struct Args {
    /// The file to serve [default: splitway.toml, or none with --kubernetes]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to listen for HTTP
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    http: Option<SocketAddr>,
    /// Where to listen for HTTPS
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    https: Option<SocketAddr>,
    /// Where to serve metrics, probes and the JSON API
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    admin: Option<SocketAddr>,
    /// Where to serve metrics and probes alone
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    metrics: Option<SocketAddr>,
    /// Threads that serve requests [default: the CPUs that the process may use]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroU16>,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<log::Format>,
    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<log::Level>,
    /// Where rollouts keep their state [default: state, beside the file]
    #[arg(long, value_name = "DIR", conflicts_with = "kubernetes")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    kubernetes: kubernetes::Args,
}

pub(super) fn run(args: Args) -> miette::Result<()> {
    let Args {
        config,
        http,
        https,
        admin,
        metrics,
        workers,
        log_format,
        log_level,
        state_dir,
        kubernetes,
    } = args;
    // A relative one would be taken as relative to the file.
    let state_dir = state_dir.map(path::absolute).transpose().into_diagnostic()?;
    let flags = Flags { http, https, admin, metrics, workers, log_format, log_level, state_dir };
    let kubernetes = kubernetes.options();
    let config = config.or_else(|| kubernetes.is_none().then(|| USUAL_FILE.into()));
    app::run(app::Options { config, flags, kubernetes, on_ready: None })
}
