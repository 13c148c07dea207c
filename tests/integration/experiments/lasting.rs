//! Counts outlive the process.

use std::fs;

use super::*;

const COUNTS: &str = "state/experiments/checkout.counts";

async fn start(backends: &Pair) -> Proxy {
    Proxy::launch().start(&("state_dir = 'state'\n".to_owned() + &file(backends, BY_USER))).await
}

async fn stop(proxy: Proxy, signal: &str) -> Dir {
    let Proxy { mut process, dir, .. } = proxy;
    process.signal(signal).await;
    process.finish().await;
    dir
}

#[tokio::test]
async fn a_restart_loses_nothing_counts_nobody_twice_and_stores_no_key() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = start(&backends).await;
    shop(&proxy, 0..200, &mut truth).await;
    let proxy = Proxy::launch_in(stop(proxy, "TERM").await).start_as_is().await;
    let at_once = proxy.fetch("admin", "/api/v1/experiments").await.json();
    assert_eq!(table(&at_once["experiments"][0]), truth);

    shop(&proxy, 0..200, &mut Table::default()).await;
    shop(&proxy, 200..300, &mut truth).await;
    counted(&proxy, truth).await;
    let stored = String::from_utf8_lossy(&fs::read(proxy.dir.path(COUNTS)).unwrap()).into_owned();
    assert!(stored.starts_with("splitway-counts 1\n"));
    assert!(!stored.contains("user-") && !stored.contains("127.0.0.1"));
}

#[tokio::test]
async fn what_a_running_process_has_stored_outlives_its_crash() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = start(&backends).await;
    shop(&proxy, 0..200, &mut truth).await;
    let is_stored = async || {
        let (copy, config) = (Dir::new(), fs::read(proxy.dir.path(Proxy::FILE)).unwrap());
        fs::create_dir_all(copy.path(COUNTS).parent().unwrap()).unwrap();
        fs::write(copy.path(Proxy::FILE), config).unwrap();
        fs::copy(proxy.dir.path(COUNTS), copy.path(COUNTS)).is_ok()
            && table(&results(&Proxy::launch_in(copy).start_as_is().await, |_| true).await) == truth
    };
    until("a copy of the stored counts to be whole", is_stored).await;
    counted(&Proxy::launch_in(stop(proxy, "KILL").await).start_as_is().await, truth).await;
}

#[tokio::test]
async fn an_experiment_that_is_taken_out_of_the_file_and_put_back_goes_on() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = start(&backends).await;
    let config = fs::read_to_string(proxy.dir.path(Proxy::FILE)).unwrap();
    shop(&proxy, 0..100, &mut truth).await;
    proxy.edit(&("state_dir = 'state'\n".to_owned() + &backends.v1.config())).await;
    assert_eq!(
        proxy.fetch("admin", "/api/v1/experiments").await.json()["experiments"][0],
        Value::Null
    );
    proxy.edit(&config).await;
    counted(&proxy, truth).await;
}

#[tokio::test]
async fn counts_that_cannot_be_read_are_reported_and_left_as_they_are_while_the_proxy_serves() {
    let (backends, mut truth) = (backends().await, Table::default());
    let dir = stop(start(&backends).await, "TERM").await;
    dir.write(COUNTS, "splitway-counts 2\nfrom a later release");
    let proxy = Proxy::launch_in(dir).start_as_is().await;
    shop(&proxy, 0..50, &mut truth).await;
    counted(&proxy, truth).await;
    let problems = proxy.routes().await["problems"].to_string();
    assert!(problems.contains("checkout.counts") && problems.contains("version 2"), "{problems}");
    let status =
        run(splitway(&["experiment", "status", "--admin"]).arg(proxy.address("admin").to_string()))
            .await;
    assert!(status.success().contains("version 2"));
    let dir = stop(proxy, "TERM").await;
    assert!(fs::read_to_string(dir.path(COUNTS)).unwrap().ends_with("from a later release"));
}
