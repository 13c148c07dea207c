//! What a reload changes, and what it leaves alone.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

const LAST_RELOAD_OK: &str = "splitway_config_last_reload_successful";

#[tokio::test]
async fn a_hundred_reloads_under_load_lose_no_request_and_no_connection() {
    let (dir, backends) = (Dir::new(), Pair::start().await);
    let fixed =
        Certificate::new(&["shop.test"]).write(&dir, "shop") + "[timeouts]\nbackend_idle = '1h'\n";
    // Every other edit also adds or removes a route, which rebuilds the table.
    let config = |round: u32| {
        let extra =
            if round % 4 < 2 { "" } else { "[routes.extra]\npath = '/extra'\nbackend = 'v1'" };
        fixed.clone() + &backends.split(100 - round, round, extra)
    };
    let proxy = Proxy::launch_in(dir).https().start(&config(0)).await;
    let mut clients = Vec::new();
    for protocol in Protocol::ALL {
        clients.push(Client::plain(proxy.address("http"), protocol).await);
        clients.push(Client::tls(proxy.address("https"), "shop.test", protocol).await);
    }

    let (done, sent) = (Cell::new(false), Cell::new(0));
    let load = join_all(clients.iter_mut().map(async |client| {
        while !done.get() {
            let body = sent.replace(sent.get() + 1).to_string();
            let answer = client.send(post("/", full(body.clone()))).await;
            assert_eq!((answer.status, answer.text()), (200, &*body));
        }
    }));
    let edits = async {
        for round in 1..=100 {
            proxy.edit(&config(round)).await;
        }
        done.set(true);
    };
    tokio::join!(load, edits);

    let metrics = proxy.metric_becomes("splitway_requests_total", sent.get() as f64).await;
    assert_eq!((metrics.sum(Proxy::RELOADS), metrics.sum(Proxy::REFUSALS)), (100.0, 0.0));
    assert_eq!(backends.v1.requests() + backends.v2.requests(), sent.get());
    assert_eq!(backends.v1.connections_closed() + backends.v2.connections_closed(), 0);
    assert_eq!(proxy.send(get("/")).await.backend(), "v2");
}

#[tokio::test]
async fn counters_and_pools_survive_a_change_to_their_route() {
    let backends = Pair::start().await;
    let idle = "[timeouts]\nbackend_idle = '1h'\n".to_owned();
    let proxy = Proxy::start(&(idle.clone() + &backends.v1.config())).await;
    let mut client = proxy.client().await;
    client.sample(5, |_| get("/shop")).await;

    proxy.edit(&(idle + &backends.split(1, 0, "path = '/shop'\nsalt = 'new'"))).await;
    client.sample(5, |_| get("/shop")).await;
    let metrics =
        proxy.metric_becomes(r#"splitway_requests_total{route="shop",variant="v1"}"#, 10.0).await;
    assert_eq!(metrics.get(r#"splitway_backend_requests_total{backend="v1"}"#), Some(10.0));
    assert_eq!(backends.v1.connections_opened(), 1);
}

#[tokio::test]
async fn a_request_in_flight_outlives_its_backend_whose_connections_then_close() {
    let ((old, gate), new) = (Backend::gated("old").await, Backend::echo("new").await);
    let idle = "[timeouts]\nbackend_idle = '1h'\n";
    let proxy = Proxy::start(&(old.config() + idle)).await;
    let (held, ()) = tokio::join!(proxy.send(post("/", full("held"))), async {
        until("the request to arrive", async || old.requests() == 1).await;
        proxy.edit(&(new.config() + idle)).await;
        assert_eq!(proxy.send(get("/")).await.backend(), "new");
        gate.open();
    });
    assert_eq!((held.backend(), held.text()), ("old", "held"));
    until("the old connection to close", async || old.connections_closed() == 1).await;
}

#[tokio::test]
async fn a_backend_follows_its_list_of_endpoints() {
    let pods = Pair::start().await;
    let config = |pod| Backend::group("pods", &[pod]) + "[routes.shop]\nbackend = 'pods'";
    let proxy = Proxy::start(&config(&pods.v1)).await;
    let mut client = proxy.client().await;
    assert_eq!(client.send(get("/")).await.backend(), "v1");
    proxy.edit(&config(&pods.v2)).await;
    assert_eq!(client.sample(20, |_| get("/")).await, ["v2"; 20]);
}

#[tokio::test]
async fn a_broken_file_is_refused_whole_and_reported_until_it_is_mended() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.v1.config()).await;

    proxy.edit_badly(&(backends.v2.config() + "[routes.api]\npath = '/api'\nbackend = 'v3'")).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v1");
    let event = proxy.logged("configuration refused; the last good one keeps serving").await;
    let error = event["error"].as_str().unwrap();
    assert!(error.contains("splitway.toml:7:") && error.contains("v3"), "{error}");
    proxy.metric_becomes(LAST_RELOAD_OK, 0.0).await;
    assert!(proxy.routes().await["problems"][0]["message"].as_str().unwrap().contains("v3"));
    assert_eq!(proxy.fetch("admin", "/readyz").await.status, 200);

    // Undoing the edit mends it too, though the table has nothing to change.
    proxy.dir.replace(Proxy::FILE, &backends.v1.config());
    proxy.metric_becomes(LAST_RELOAD_OK, 1.0).await;
    assert_eq!(proxy.routes().await["problems"], json!([]));
}

#[tokio::test]
async fn a_file_without_routes_is_refused() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    for emptied in ["", &backend.toml()] {
        proxy.edit_badly(emptied).await;
        assert_eq!(proxy.send(get("/")).await.backend(), "v1");
    }
}

#[tokio::test]
async fn saving_the_same_content_is_no_reload() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    proxy.dir.replace(Proxy::FILE, &backend.config());
    throughout(Duration::from_millis(400), async || {
        assert_eq!(proxy.metrics().await.sum("splitway_config_reloads_total"), 0.0);
    })
    .await;
}

#[tokio::test]
async fn a_setting_that_needs_a_restart_says_so_and_the_rest_goes_live() {
    let backends = Pair::start().await;
    let config =
        |workers: u32, backend: &Backend| format!("workers = {workers}\n{}", backend.config());
    let proxy = Proxy::launch().without(&["--workers"]).start(&config(1, &backends.v1)).await;

    proxy.edit(&config(2, &backends.v2)).await;
    assert_eq!(proxy.logged("a changed setting needs a restart").await["setting"], "workers");
    proxy.metric_becomes("splitway_config_restart_needed", 1.0).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v2");

    proxy.edit(&config(1, &backends.v2)).await;
    proxy.metric_becomes("splitway_config_restart_needed", 0.0).await;
}
