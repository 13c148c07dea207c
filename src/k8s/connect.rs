//! The client of the API server, and its errors in words.

use std::error::Error;
use std::time::Duration;
use std::{io, iter};

use kube::api::PatchParams;
use kube::{Client, Config};
use miette::miette;

use super::objects::FIELD_MANAGER;

/// Short, since an attempt that began during an outage delays the one that succeeds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// Uses the kubeconfig if there is one, and otherwise the pod's service account. It sends nothing.
pub(crate) async fn client() -> miette::Result<Client> {
    // kube takes the process's default provider. An error means that it is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut config = Config::infer().await.map_err(|error| {
        miette!(
            help = "set KUBECONFIG to a kubeconfig file, or run in a pod with a service account",
            "cannot find a Kubernetes cluster: {}",
            error.source().map_or_else(|| error.to_string(), with_cause)
        )
    })?;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    (config.read_timeout, config.write_timeout) = (Some(SILENCE_TIMEOUT), Some(SILENCE_TIMEOUT));
    config.reset_reader_on_write = true;
    // kube's own retries can wait for minutes, and would hide the failure meanwhile.
    config.default_retry = false;
    Client::try_from(config)
        .map_err(|error| miette!("cannot use the Kubernetes credentials: {}", with_cause(&error)))
}

/// One line on a failed request.
pub(crate) fn describe(error: &kube::Error, verb: &str, resource: &str) -> String {
    let why = match error {
        kube::Error::Api(status) if status.code == 403 => {
            format!("RBAC must allow the verb `{verb}` on `{resource}` ({})", status.message)
        }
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

pub(super) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

/// Gives a request a deadline.
pub(super) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    let late = |_| Err(kube::Error::Service(io::Error::from(io::ErrorKind::TimedOut).into()));
    tokio::time::timeout(limit, request).await.unwrap_or_else(late)
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn with_cause(error: &(dyn Error + 'static)) -> String {
    let (text, cause) = (error.to_string(), root_cause(error));
    if text.contains(&cause) { text } else { format!("{text}: {cause}") }
}
