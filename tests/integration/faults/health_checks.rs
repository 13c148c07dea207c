//! Endpoints that fail their health check get no requests.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Response};
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::support::*;

const USABLE: &str = r#"splitway_backend_endpoints{backend="v1",state="usable"}"#;
const ROUTE: &str = "[routes.shop]\nbackend = 'v1'\n";

/// A backend whose every check waits for the test to give its status.
struct Checked {
    backend: Backend,
    checks: Mutex<mpsc::UnboundedReceiver<oneshot::Sender<u16>>>,
}

impl Checked {
    async fn start() -> Self {
        let (arrivals, checks) = mpsc::unbounded_channel();
        let arrivals = Arc::new(arrivals);
        let backend = Backend::start("checked", move |request| {
            let arrivals = arrivals.clone();
            async move {
                if request.uri() != "/health" {
                    return echo(request).await;
                }
                assert_eq!(request.method(), Method::GET);
                let (reply, status) = oneshot::channel();
                let _ = arrivals.send(reply);
                Response::builder().status(status.await.unwrap_or(500)).body(full("")).unwrap()
            }
        })
        .await;
        Self { backend, checks: Mutex::new(checks) }
    }

    async fn next_check(&self) -> oneshot::Sender<u16> {
        within("a check", self.checks.lock().await.recv()).await.unwrap()
    }
}

/// A backend that answers every path but `/health`, where it gives this status or hangs.
async fn sick(status: Option<u16>) -> Backend {
    Backend::start("sick", move |request| async move {
        match (request.uri() == "/health", status) {
            (false, _) => echo(request).await,
            (true, Some(status)) => Response::builder().status(status).body(full("")).unwrap(),
            (true, None) => std::future::pending().await,
        }
    })
    .await
}

#[tokio::test]
async fn an_endpoint_goes_and_returns_after_the_set_numbers_of_checks_in_a_row() {
    let pod = Checked::start().await;
    let check = "health_check = { path = '/health', interval = '20ms', timeout = '1m' }\n";
    let config = backend_at("v1", &[pod.backend.address]) + check + ROUTE;
    let first = async { pod.next_check().await.send(200).unwrap() };
    let (proxy, ()) = tokio::join!(Proxy::start(&config), first);

    let mut check = pod.next_check().await;
    let going = [(500, 200), (404, 200), (302, 200), (500, 200), (500, 200), (500, 503)];
    let returning = [(200, 503), (500, 503), (204, 503), (200, 200)];
    for (step, (status, served)) in going.into_iter().chain(returning).enumerate() {
        check.send(status).unwrap();
        // The next check shows that the last one has been taken in.
        check = pod.next_check().await;
        assert_eq!(proxy.send(get("/")).await.status, served, "at step {step}");
    }
    proxy.counted_errors("no_endpoint", 4).await;
}

#[tokio::test]
async fn the_first_check_decides_at_once() {
    let (sick, well) = (sick(Some(500)).await, Backend::echo("well").await);
    let check = "health_check = { path = '/health', interval = '1h', timeout = '1m' }\n";
    let proxy = Proxy::start(&(Backend::group("v1", &[&sick, &well]) + check + ROUTE)).await;
    until("both checks", async || sick.requests() == 1 && well.requests() == 1).await;
    proxy.metric_becomes(USABLE, 1.0).await;
    let mut client = proxy.client().await;
    until("the verdicts", async || client.send(get("/")).await.header("x-backend") == Some("well"))
        .await;
    assert_eq!(client.sample(30, |_| get("/")).await, ["well"; 30]);
}

#[tokio::test]
async fn a_variant_whose_checks_hang_fails_over() {
    let (sick, well) = (sick(None).await, Backend::echo("well").await);
    let check = "health_check = { path = '/health', interval = '100ms', timeout = '50ms' }\n";
    let route = "[routes.shop]\nsplit = { v1 = 1e9, well = 1e-9 }";
    let proxy =
        Proxy::start(&(well.toml() + &Backend::group("v1", &[&sick]) + check + route)).await;
    proxy.metric_becomes(USABLE, 0.0).await;
    assert_eq!(proxy.client().await.sample(10, |_| get("/")).await, ["well"; 10]);
}

#[tokio::test]
async fn checks_begin_and_end_with_a_reload_and_carry_the_set_host() {
    let (sender, mut hosts) = mpsc::unbounded_channel();
    let backend = Backend::start("v1", move |request| {
        let _ = sender.send(request.headers()["host"].clone());
        async { Response::builder().status(500).body(full("")).unwrap() }
    })
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    throughout(Duration::from_millis(100), async || assert_eq!(backend.requests(), 0)).await;

    let check = "health_check = { host = 'probe.test', interval = '20ms' }\n";
    proxy.edit(&(backend.toml() + check + ROUTE)).await;
    assert_eq!(within("a check", hosts.recv()).await.unwrap(), "probe.test");
    proxy.metric_becomes(USABLE, 0.0).await;

    proxy.edit(&backend.config()).await;
    proxy.metric_becomes(USABLE, 1.0).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v1");
}
