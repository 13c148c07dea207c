//! `splitway demo`: the real proxy, between built-in backends and simulated users, on loopback.
//!
//! It sees the proxy as any operator would, through its file and its admin port.

mod backend;
mod proxy;
mod screen;
mod users;
mod view;

use std::future::pending;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use miette::{IntoDiagnostic, WrapErr};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use self::screen::Screen;
use crate::admin::Client;

/// Runs until it is interrupted, or for `limit`.
pub(crate) fn run(limit: Option<Duration>) -> miette::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.into_diagnostic()?.block_on(async {
        // Before the directory exists, so that no signal leaves it behind.
        let mut interrupt = signal(SignalKind::interrupt()).into_diagnostic()?;
        let mut terminate = signal(SignalKind::terminate()).into_diagnostic()?;
        let directory = temporary_directory()
            .into_diagnostic()
            .wrap_err("cannot make a temporary directory")?;
        let file = directory.path().join("splitway.toml");
        tokio::select! {
            outcome = perform(&file, limit) => outcome,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })
}

/// A container with a read-only root can still write to its shared memory.
fn temporary_directory() -> io::Result<TempDir> {
    const PREFIX: &str = "splitway-demo-";
    TempDir::with_prefix(PREFIX).or_else(|error| match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => TempDir::with_prefix_in(PREFIX, "/dev/shm"),
        _ => Err(error),
    })
}

async fn perform(file: &Path, limit: Option<Duration>) -> miette::Result<()> {
    prepare(file).await.into_diagnostic().wrap_err("cannot set up the demo")?;
    let addresses = proxy::start(file).await?;
    let seen = users::spawn(addresses.http);
    let time_is_up = async {
        match limit {
            Some(limit) => sleep(limit).await,
            None => pending().await,
        }
    };
    tokio::select! {
        outcome = watch(Client::new(addresses.admin), view::welcome(file, &addresses), &seen) => outcome,
        () = time_is_up => Ok(()),
    }
}

/// Starts the backends, and writes the file that names them.
async fn prepare(file: &Path) -> io::Result<()> {
    let (v1, v2) = (backend::spawn("v1", 0.0).await?, backend::spawn("v2", 0.0).await?);
    let buggy = backend::spawn("buggy", 0.3).await?;
    fs::write(file, format!(include_str!("demo/splitway.toml.in"), v1 = v1, v2 = v2, buggy = buggy))
}

/// Shows the split, the rollouts and the experiment until nobody reads it any more.
async fn watch(admin: Client, welcome: Vec<String>, seen: &users::Seen) -> miette::Result<()> {
    let mut screen = Screen::new();
    let mut shown = screen.print(&welcome);
    while shown.is_ok() {
        sleep(Duration::from_millis(200)).await;
        let (rollouts, experiments) = (admin.rollouts().await?, admin.experiments().await?);
        shown = screen.show(admin.status().await?, &rollouts, &experiments, view::harm(seen));
    }
    Ok(())
}
