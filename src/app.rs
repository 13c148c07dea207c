//! The whole process: what is started, in which order, and how it ends.

mod counting;
mod signals;

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{self, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::available_parallelism;

use miette::{IntoDiagnostic, Result, WrapErr};
use tokio::runtime::LocalRuntime;
use tokio::task::spawn_local;

use self::counting::Counting;
use self::signals::{Signal, Signals};
use crate::config::{Flags, Startup, command_flags};
use crate::control::{Control, SharedControl, watch_canaries, watch_expiry};
use crate::dns;
use crate::k8s::{self, Controller};
use crate::model::{FromFile, Shutdown};
use crate::net::{self, descriptors};
use crate::proxy::{self, Listener, Proxy};
use crate::source::external::ExternalNames;
use crate::source::file::{self, Loaded, TellCluster};
use crate::source::rollouts::Rollouts;
use crate::telemetry::{Collectors, Outlet, log};
use crate::{admin, table};

pub(crate) struct Options {
    pub(crate) config: Option<PathBuf>,
    pub(crate) flags: Flags,
    pub(crate) kubernetes: Option<k8s::options::Options>,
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
    let load =
        if options.kubernetes.is_some() { file::load_beside_cluster } else { file::load_alone };
    let loaded = options.config.as_deref().map(load).transpose()?;
    let startup = loaded.as_ref().map(|loaded| loaded.document.startup.clone());
    let startup = startup.unwrap_or_default().with(&options.flags);
    let state = admin::State {
        live: Arc::<table::Live>::default(),
        traffic: Arc::default(),
        registry: Collectors::default(),
        ready: Arc::new(AtomicBool::new(false)),
        replica: options.kubernetes.is_some().then(k8s::leader::pod_name),
        log: log::install(startup.log_format, startup.log_level).into_diagnostic()?,
        access_log: Outlet::spawn("access-log", io::stdout(), 128).into_diagnostic()?,
    };
    descriptors::raise_limit();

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
    loaded: Option<Loaded>,
    startup: &Startup,
    state: &admin::State,
) -> Result<()> {
    let mut signals = Signals::new().into_diagnostic()?;
    let (listeners, addresses) = listen(startup, state)?;
    let Addresses { http, https, admin, metrics } = addresses;

    let control: SharedControl = Rc::new(Control::new(state.live.clone()).into());
    spawn_local(watch_canaries(control.clone()));
    spawn_local(watch_expiry(control.clone()));
    if let Some(file) = &options.config {
        let flags = command_flags(
            Some(&path::absolute(file).into_diagnostic()?),
            options.flags.state_dir.as_deref(),
        );
        control.borrow_mut().set_command_flags(flags);
    }
    let mut controller = None;
    if let Some(mut options) = options.kubernetes {
        options.scope.gateway_listen.get_or_insert(http.ip());
        tracing::info!(%http, https = https.map(display), %admin, metrics = metrics.map(display), "listening");
        if options.scope.ingress_nginx {
            k8s::nginx_metrics::register(&state.registry, state.live.clone());
        }
        controller = Some(Controller::start(options, control.clone(), &state.registry).await?);
    }
    let controller = controller.as_ref();

    // No worker runs yet, so early connections wait in the backlog and never meet half a table.
    let counting = tokio::select! {
        filled = fill_table(loaded, options.flags, controller, control, state) => filled?,
        _ = signals.next() => {
            stop(async {}, controller, signals).await;
            return Ok(());
        }
    };

    let workers = startup.workers.map_or_else(usable_cpus, NonZeroU16::get);
    descriptors::reserve(workers);
    let proxy = proxy::Options {
        live: state.live.clone(),
        traffic: state.traffic.clone(),
        access_log: state.access_log.clone(),
        log_format: startup.log_format,
        workers,
    };
    let proxy =
        Proxy::start(proxy, listeners).into_diagnostic().wrap_err("cannot start the workers")?;
    if let Some(controller) = controller {
        controller.ports_opened().await;
    }
    state.ready.store(true, Ordering::Relaxed);
    tracing::info!(%http, https = https.map(display), %admin, metrics = metrics.map(display), workers, "ready");
    if let Some(on_ready) = options.on_ready {
        on_ready(addresses);
    }

    let signal = signals.next().await;
    state.ready.store(false, Ordering::Relaxed);
    let Shutdown { delay, deadline } = state.live.table.load().settings.shutdown;
    let drain = async {
        // Balancers go on sending for a while after readiness fails. A person at a terminal has none.
        if signal == Signal::Terminate {
            tracing::info!(delay = ?delay.0, "no longer ready");
            tokio::time::sleep(delay.0).await;
        }
        tracing::info!("draining");
        proxy.drain(deadline.0).await;
        if let Some(counting) = counting {
            counting.finish().await;
        }
    };
    stop(drain, controller, signals).await;
    Ok(())
}

/// Starts the sources, and returns once the table holds all that they declare.
async fn fill_table(
    loaded: Option<Loaded>,
    flags: Flags,
    controller: Option<&Controller>,
    control: SharedControl,
    admin::State { registry, live, access_log, .. }: &admin::State,
) -> Result<Option<Counting>> {
    let mut counting = None;
    let registry = &registry.fixed;
    let dns_failures = dns::count_failures(registry).into_diagnostic()?;
    let cluster = controller.map(|controller| {
        let backends = controller.external_backends();
        (controller.clone(), ExternalNames::new(backends, control.clone(), dns_failures.clone()))
    });
    if let Some(loaded) = loaded {
        let tell_cluster = cluster.clone().map(|(controller, external_names)| -> TellCluster {
            Box::new(move |file: &FromFile| {
                controller.set_file(file);
                external_names.apply_transports();
            })
        });
        // In a cluster the file's rollouts are the leader's too.
        let rollouts = match controller {
            Some(_) => None,
            None => Some(Rollouts::load(&loaded, &flags, control.clone(), live.clone()).await),
        };
        let awaiting_state =
            controller.map(|controller| (controller, loaded.document.routes.clone()));
        let source = file::Source::start(
            loaded,
            flags,
            control.clone(),
            tell_cluster,
            registry,
            dns_failures,
        )
        .await?;
        if let Some((controller, routes)) = awaiting_state {
            // A route whose rollout was removed finds its state only if it is set after that.
            controller.synced().await;
            routes.iter().for_each(|route| control.borrow_mut().set_route(route));
            control.borrow_mut().publish();
        }
        if let Some(rollouts) = rollouts {
            let counts = rollouts.counts();
            rollouts.start(source.reloaded()).await;
            counting = Some(Counting::start(counts, control.clone(), access_log).await);
        }
        source.acme.start();
        spawn_local(source.run());
    }
    if let Some((controller, external_names)) = cluster {
        controller.synced().await;
        external_names.start().await;
        let (counts, enlisting) = (controller.counts(), controller.enlist());
        counting = Some(tokio::join!(Counting::start(counts, control, access_log), enlisting).0);
    }
    Ok(counting)
}

/// Hands the Lease over while `drain` runs. Another signal cuts both short.
async fn stop(
    drain: impl Future<Output = ()>,
    controller: Option<&Controller>,
    mut signals: Signals,
) {
    let resign = async {
        if let Some(controller) = controller {
            controller.resign().await;
        }
    };
    let drain = async {
        drain.await;
        if let Some(controller) = controller {
            controller.leave().await;
        }
    };
    tokio::select! {
        _ = async { tokio::join!(resign, drain) } => tracing::info!("stopped"),
        _ = signals.next() => tracing::warn!("stopped without waiting"),
    }
}

/// Binds every port. The admin ports answer from now on; the others are for the workers.
fn listen(startup: &Startup, state: &admin::State) -> Result<(Vec<Listener>, Addresses)> {
    let mut listeners = Vec::new();
    let mut bind = |name, address, tls| {
        let listener = Listener::bind(net::listen::supported(address), tls);
        let listener = listener.and_then(|listener| Ok((listener.address()?, listener)));
        let (address, listener) = listener.map_err(|error| cannot_listen(name, address, &error))?;
        listeners.push(listener);
        Result::<_>::Ok(address)
    };
    let addresses = Addresses {
        http: bind("http", startup.http, false)?,
        https: startup.https.map(|address| bind("https", address, true)).transpose()?,
        admin: serve_admin("admin", startup.admin, state, admin::Scope::Full)?,
        metrics: (startup.metrics)
            .map(|address| serve_admin("metrics", address, state, admin::Scope::MetricsOnly))
            .transpose()?,
    };
    Ok((listeners, addresses))
}

fn serve_admin(
    name: &str,
    address: SocketAddr,
    state: &admin::State,
    scope: admin::Scope,
) -> Result<SocketAddr> {
    let serve = || {
        let listener = net::listen::bind(address)?;
        let address = listener.local_addr()?;
        spawn_local(admin::serve(listener, state.clone(), scope));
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
