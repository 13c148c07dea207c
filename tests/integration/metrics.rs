//! What Prometheus sees.

use std::process::Command;

use http::Response;

use crate::support::*;

/// A proxy that has served three requests, missed one, reloaded and refused a file.
async fn exercised() -> (Pair, Proxy) {
    let backends = Pair::start().await;
    let launch = Proxy::launch().flag("--metrics", Proxy::ANY_PORT);
    let proxy = launch.start(&backends.split(1, 0, "path = '/shop'")).await;
    proxy.client().await.sample(3, |index| get(&format!("/shop/secret-{index}"))).await;
    proxy.send(get("/secret").host("secret.test")).await;
    proxy.edit(&backends.split(3, 1, "path = '/shop'")).await;
    proxy.edit_badly("broken").await;
    proxy.metric_becomes("splitway_requests_total", 3.0).await;
    (backends, proxy)
}

#[tokio::test]
async fn routes_backends_reloads_and_the_process_are_all_measured() {
    let (_backends, proxy) = exercised().await;
    let metrics = proxy.metrics().await;
    for (selector, value) in [
        (r#"splitway_requests_total{route="shop",variant="v1",code="200"}"#, 3.0),
        (r#"splitway_request_duration_seconds_count{route="shop",variant="v1"}"#, 3.0),
        (r#"splitway_request_duration_seconds_bucket{variant="v1",le="+Inf"}"#, 3.0),
        (r#"splitway_weight_ratio{route="shop",variant="v1"}"#, 0.75),
        (r#"splitway_weight_ratio{route="shop",variant="v2"}"#, 0.25),
        (r#"splitway_backend_endpoints{backend="v1"}"#, 1.0),
        (r#"splitway_backend_requests_total{backend="v1"}"#, 3.0),
        (r#"splitway_backend_connections_opened_total{backend="v1"}"#, 1.0),
        ("splitway_unmatched_requests_total", 1.0),
        (Proxy::RELOADS, 1.0),
        (Proxy::REFUSALS, 1.0),
    ] {
        assert_eq!(metrics.get(selector), Some(value), "{selector} in:\n{}", metrics.0);
    }
    for name in [
        "splitway_request_duration_seconds_sum",
        "process_resident_memory_bytes",
        "process_open_fds",
    ] {
        assert!(metrics.sum(name) > 0.0, "{name}");
    }
    assert!(!metrics.0.contains("secret"), "a label took its value from a request");
}

#[tokio::test]
async fn requests_are_counted_by_status_over_all_workers() {
    let backend = Backend::start("v1", |request| async move {
        Response::builder().status(&request.uri().path()[1..]).body(full("")).unwrap()
    })
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    let counts = [(200, 9), (404, 5), (503, 2)];
    for (code, times) in counts {
        for _ in 0..times {
            proxy.send(get(&format!("/{code}"))).await;
        }
    }
    for (code, times) in counts {
        proxy
            .metric_becomes(&format!("splitway_requests_total{{code=\"{code}\"}}"), times.into())
            .await;
    }
    assert_eq!(proxy.routes().await["routes"][0]["rules"][0]["variants"][0]["errors"], 2);
}

#[tokio::test]
async fn a_request_is_in_flight_until_its_answer_ends() {
    const IN_FLIGHT: &str = r#"splitway_requests_in_flight{route="shop",variant="v1"}"#;
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let (mut client, (feed, body)) = (proxy.client().await, channel());
    feed.send("a");
    let mut answer = client.open(post("/", body)).await.unwrap().into_body();
    next_chunk(&mut answer).await;
    let metrics = proxy.metrics().await;
    assert_eq!((metrics.get(IN_FLIGHT), metrics.sum("splitway_requests_total")), (Some(1.0), 0.0));

    drop(feed);
    assert_eq!(next_chunk(&mut answer).await, None);
    proxy.metric_becomes("splitway_requests_total", 1.0).await;
    proxy.metric_becomes(IN_FLIGHT, 0.0).await;
}

#[tokio::test]
async fn a_removed_route_takes_its_series_with_it() {
    let backend = Backend::echo("v1").await;
    let proxy =
        Proxy::start(&(backend.config() + "[routes.old]\npath = '/old'\nbackend = 'v1'")).await;
    proxy.send(get("/old")).await;
    proxy.metric_becomes(r#"splitway_requests_total{route="old"}"#, 1.0).await;
    proxy.edit(&backend.config()).await;
    assert!(!proxy.metrics().await.0.contains(r#"route="old""#));
}

#[tokio::test]
#[ignore = "needs promtool; tests/run installs it"]
async fn promtool_finds_no_fault() {
    let (_backends, proxy) = exercised().await;
    let scrape = proxy.dir.write("scrape.txt", &proxy.metrics().await.0);
    run(Command::new("sh").args(["-c", "promtool check metrics <\"$0\""]).arg(scrape))
        .await
        .success();
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run installs it"]
async fn a_real_prometheus_scrapes_the_proxy() {
    let (_backends, proxy) = exercised().await;
    let prometheus = Prometheus::scraping(&[("splitway", "a", proxy.address("metrics"))]).await;
    let found = prometheus.ask("query?query", "splitway_requests_total > 0").await;
    let sample = &found["result"][0];
    assert_eq!(
        [&sample["metric"]["route"], &sample["metric"]["variant"], &sample["value"][1]],
        ["shop", "v1", "3"]
    );
}
