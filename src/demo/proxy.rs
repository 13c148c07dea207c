//! Starts the same proxy as `splitway run` does.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::path::Path;
use std::thread;

use miette::{IntoDiagnostic, miette};
use tokio::sync::mpsc;

use crate::app::{self, Addresses};
use crate::config::Flags;
use crate::telemetry::log::Level;

/// Returns once it serves. Its thread ends with the process: simulated users need no drain.
pub(super) async fn start(file: &Path) -> miette::Result<Addresses> {
    let flags = Flags {
        http: Some(loopback(8080)),
        admin: Some(loopback(9900)),
        workers: Some(NonZeroU16::MIN),
        log_level: Some(Level::Off),
        ..Flags::default()
    };
    let (failed, mut outcome) = mpsc::unbounded_channel();
    let ready = failed.clone();
    let on_ready = Box::new(move |addresses| drop(ready.send(Ok(addresses))));
    let options = app::Options {
        config: Some(file.to_owned()),
        flags,
        kubernetes: None,
        on_ready: Some(on_ready),
    };
    let serve = move || app::run(options).map_err(|error| drop(failed.send(Err(error))));
    thread::Builder::new().name("control".to_owned()).spawn(serve).into_diagnostic()?;
    outcome.recv().await.unwrap_or_else(|| Err(miette!("the proxy stopped before it was ready")))
}

/// The usual port if it is free, or else any.
fn loopback(usual: u16) -> SocketAddr {
    let is_free = TcpListener::bind((Ipv4Addr::LOCALHOST, usual)).is_ok();
    (Ipv4Addr::LOCALHOST, if is_free { usual } else { 0 }).into()
}
