//! The whole process: what is started, in which order, and how it ends.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::available_parallelism;

use miette::{IntoDiagnostic, Result, WrapErr};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::runtime::LocalRuntime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;

use crate::config::{Flags, Startup};
use crate::control::Control;
use crate::model::Shutdown;
use crate::proxy::{self, Listener, Proxy};
use crate::source::file::{self, Loaded};
use crate::telemetry::{Outlet, log};
use crate::{admin, table};

pub(crate) struct Options {
    pub(crate) config: PathBuf,
    pub(crate) flags: Flags,
    pub(crate) on_ready: Option<Box<dyn FnOnce(Addresses) + Send>>,
}

/// Where the process listens, with the ports that the system chose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Addresses {
    pub(crate) http: SocketAddr,
    pub(crate) https: Option<SocketAddr>,
    pub(crate) admin: SocketAddr,
    pub(crate) metrics: Option<SocketAddr>,
}

/// Serves until SIGINT or SIGTERM. The calling thread becomes the control thread.
pub(crate) fn run(options: Options) -> Result<()> {
    let loaded = file::load(&options.config)?;
    let startup = loaded.document.startup.clone().with(&options.flags);
    let state = admin::State {
        live: Arc::<table::Live>::default(),
        traffic: Arc::default(),
        registry: prometheus::Registry::new(),
        ready: Arc::new(AtomicBool::new(false)),
        log: log::install(startup.log_format, startup.log_level).into_diagnostic()?,
        access_log: Outlet::spawn("access-log", io::stdout(), 128).into_diagnostic()?,
    };
    raise_descriptor_limit();

    let runtime = LocalRuntime::new().into_diagnostic()?;
    let outcome = runtime.block_on(serve(options, loaded, &startup, &state));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    state.access_log.flush();
    state.log.flush();
    outcome
}

async fn serve(
    options: Options,
    loaded: Loaded,
    startup: &Startup,
    state: &admin::State,
) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt()).into_diagnostic()?;
    let mut terminate = signal(SignalKind::terminate()).into_diagnostic()?;

    let mut listeners = Vec::new();
    let mut listen = |name, address, tls| {
        let listener =
            Listener::bind(address, tls).and_then(|listener| Ok((listener.address()?, listener)));
        let (address, listener) = listener.map_err(|error| cannot_listen(name, address, &error))?;
        listeners.push(listener);
        Result::<_>::Ok(address)
    };
    let addresses = Addresses {
        http: listen("http", startup.http, false)?,
        https: startup.https.map(|address| listen("https", address, true)).transpose()?,
        admin: serve_admin("admin", startup.admin, state, admin::Scope::Full)?,
        metrics: (startup.metrics)
            .map(|address| serve_admin("metrics", address, state, admin::Scope::MetricsOnly))
            .transpose()?,
    };

    let control = Rc::new(Control::new(state.live.clone()).into());
    let source =
        file::Source::start(options.config, loaded, options.flags, control, &state.registry)
            .await?;
    spawn_local(source.run());

    let workers = startup.workers.map_or_else(usable_cpus, NonZeroU16::get);
    let proxy = proxy::Options {
        live: state.live.clone(),
        traffic: state.traffic.clone(),
        access_log: state.access_log.clone(),
        log_format: startup.log_format,
        workers,
    };
    let proxy =
        Proxy::start(proxy, listeners).into_diagnostic().wrap_err("cannot start the workers")?;
    state.ready.store(true, Ordering::Relaxed);
    let Addresses { http, https, admin, metrics } = addresses;
    tracing::info!(%http, https = https.map(display), %admin, metrics = metrics.map(display), workers, "ready");
    if let Some(on_ready) = options.on_ready {
        on_ready(addresses);
    }

    let mut next_signal = async || {
        tokio::select! {
            _ = interrupt.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        }
    };
    let signal = next_signal().await;
    state.ready.store(false, Ordering::Relaxed);
    let Shutdown { delay, deadline } = state.live.table.load().settings.shutdown;
    let stop = async {
        // Balancers go on sending for a while after readiness fails. A person at a terminal has none.
        if signal == SignalKind::terminate() {
            tracing::info!(delay = ?delay.0, "no longer ready");
            tokio::time::sleep(delay.0).await;
        }
        tracing::info!("draining");
        proxy.drain(deadline.0).await;
    };
    tokio::select! {
        () = stop => tracing::info!("stopped"),
        _ = next_signal() => tracing::warn!("stopped without waiting"),
    }
    Ok(())
}

fn serve_admin(
    name: &str,
    address: SocketAddr,
    state: &admin::State,
    scope: admin::Scope,
) -> Result<SocketAddr> {
    let serve = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        spawn_local(admin::serve(TcpListener::from_std(listener)?, state.clone(), scope));
        Ok(address)
    };
    serve().map_err(|error| cannot_listen(name, address, &error))
}

fn cannot_listen(name: &str, address: SocketAddr, error: &io::Error) -> miette::Report {
    let help = format!("choose another address, with `--{name}` or with `{name}` under `[listen]`");
    miette::miette!(help = help, "cannot listen on {address}: {error}")
}

/// The standard library takes both the CPU affinity and the cgroup's quota into account.
fn usable_cpus() -> u16 {
    available_parallelism().map_or(1, |cpus| cpus.get().try_into().unwrap_or(u16::MAX))
}

/// The usual soft limit of 1,024 is there for `select`, and is too low for a proxy.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
