//! Finds the proxy that a command asks.

use std::net::SocketAddr;
use std::path::PathBuf;

use miette::IntoDiagnostic;

use crate::admin::Client;
use crate::config::parse_listen;
use crate::source::file::{self, Loaded};

#[derive(Debug, clap::Args)]
pub(super) struct Target {
    /// The proxy's admin address
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, default_value = "127.0.0.1:9900")]
    admin: SocketAddr,
    /// Take the admin address from this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "admin")]
    config: Option<PathBuf>,
}

impl Target {
    /// A client for the proxy, and the file if one was named.
    pub(super) fn locate(&self) -> miette::Result<(Client, Option<Loaded>)> {
        let loaded = self.config.as_deref().map(file::load).transpose()?;
        let address = loaded.as_ref().map_or(self.admin, |loaded| loaded.document.startup.admin);
        Ok((Client::new(address), loaded))
    }
}

pub(super) fn block_on<T>(future: impl Future<Output = T>) -> miette::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Ok(runtime.into_diagnostic()?.block_on(future))
}
