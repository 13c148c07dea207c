//! The client of the API server, and its errors in words.

mod dial;
mod pool;
mod proxy;
mod retry;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, iter};

use http::Request;
use http_body_util::BodyExt;
use kube::api::PatchParams;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use miette::{IntoDiagnostic, Report, miette};
use tower::ServiceBuilder;

use self::dial::Dialer;
pub(super) use self::pool::Heartbeat;
use self::pool::Pool;
use crate::k8s::objects::FIELD_MANAGER;

/// Shorter than the deadline of any of the controller's requests, so that a lasting failure is
/// reported with its cause.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) async fn client() -> miette::Result<Client> {
    client_with_patience(CONTROLLER_PATIENCE).await
}

/// Builds a client from the kubeconfig, or else from the pod's service account. It sends nothing.
///
/// A transient failure is retried for up to `patience`. Requests have no deadline of their own:
/// see [`within`].
pub(crate) async fn client_with_patience(patience: Duration) -> miette::Result<Client> {
    // kube takes the process's default provider. An error means that it is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let found = from_kubeconfig().await;
    let found = found.or_else(|error| Config::incluster().map(|it| (it, None)).map_err(|_| error));
    let (config, proxy_url) = found.map_err(|error| {
        miette!(
            help = "set KUBECONFIG to a kubeconfig file, or run in a pod with a service account",
            "cannot find a Kubernetes cluster: {}",
            with_cause(&error)
        )
    })?;
    let proxy = proxy::choose(&config.cluster_url, proxy_url.as_deref(), |it| env::var(it).ok());
    let proxy = proxy.map_err(Report::msg)?;
    let unusable = |error| miette!("cannot use the Kubernetes credentials: {}", with_cause(&error));
    let tls = config.rustls_client_config().map_err(unusable)?;
    let pool = Arc::new(Pool::new(Dialer::new(&config, tls, proxy).into_diagnostic()?));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(unusable)?)
        .layer(config.extra_headers_layer().map_err(unusable)?)
        .service_fn(move |request: Request<Body>| {
            let (pool, (head, body)) = (pool.clone(), request.into_parts());
            async move {
                let request = Request::from_parts(head, body.collect().await?.to_bytes());
                retry::send(&pool, request, patience).await
            }
        });
    Ok(Client::new(service, config.default_namespace))
}

/// Reads the kubeconfig, and the `proxy-url` of its current context's cluster.
async fn from_kubeconfig() -> Result<(Config, Option<String>), KubeconfigError> {
    let mut file = Kubeconfig::read()?;
    let context = file.contexts.iter().find(|it| Some(&it.name) == file.current_context.as_ref());
    let name = context.and_then(|it| it.context.as_ref()).map(|context| &context.cluster);
    let cluster = file.clusters.iter_mut().find(|cluster| Some(&cluster.name) == name);
    // With no `proxy-url`, kube would parse HTTPS_PROXY and fail on a value that may not even apply.
    let proxy_url = cluster.and_then(|it| it.cluster.as_mut()?.proxy_url.replace("unused".into()));
    Ok((Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?, proxy_url))
}

/// Says in one line why a request failed, and for a 403 what RBAC must allow.
pub(crate) fn describe(error: &kube::Error, verb: &str, resource: &str) -> String {
    let why = match error {
        kube::Error::Api(status) if status.code == 403 && !is_terminating(status) => {
            format!("RBAC must allow the verb `{verb}` on `{resource}` ({})", status.message)
        }
        kube::Error::Api(status) if status.code == 0 => "the answer cannot be read".to_owned(),
        kube::Error::Api(status) => {
            format!("the API server answered {}: {}", status.code, status.message.trim())
        }
        kube::Error::Service(cause) => {
            format!("cannot reach the API server: {}", root_cause(&**cause))
        }
        other => with_cause(other),
    };
    format!("cannot {verb} {resource}: {why}")
}

/// Whether a 403 is for a namespace that is being deleted, and so no fault of RBAC.
fn is_terminating(status: &kube::core::Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "NamespaceTerminating")
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

/// Gives a request a deadline.
pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    tokio::time::timeout(limit, request).await.unwrap_or_else(|_| Err(timed_out()))
}

pub(super) fn timed_out() -> kube::Error {
    kube::Error::Service(io::Error::from(io::ErrorKind::TimedOut).into())
}

pub(super) fn is_timed_out(error: &kube::Error) -> bool {
    let kube::Error::Service(cause) = error else { return false };
    cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn with_cause(error: &(dyn Error + 'static)) -> String {
    let (text, cause) = (error.to_string(), root_cause(error));
    if text.contains(&cause) { text } else { format!("{text}: {cause}") }
}
