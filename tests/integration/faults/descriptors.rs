//! Running out of file descriptors.

#![cfg(target_os = "linux")]

use std::fs;
use std::time::Duration;

use crate::support::*;

const LIMIT: usize = 64;

fn open_files(proxy: &Proxy) -> usize {
    fs::read_dir(format!("/proc/{}/fd", proxy.process.id())).unwrap().count()
}

fn cpu_time(proxy: &Proxy) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{}/stat", proxy.process.id())).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    Duration::from_millis(10 * ticks.map(|field| field.parse::<u64>().unwrap()).sum::<u64>())
}

#[tokio::test]
async fn without_descriptors_the_proxy_answers_503_rests_and_recovers() {
    let backend = Backend::echo("v1").await;
    let limited = format!("ulimit -n {LIMIT} && exec \"$@\"");
    let proxy = Proxy::launch().under(&["sh", "-c", &limited, "sh"]).start(&backend.config()).await;
    let mut early = proxy.client().await;
    proxy.metric_becomes("splitway_connections_open", 1.0).await;

    let mut crowd = Vec::new();
    for _ in 0..LIMIT {
        crowd.push(Wire::connect(proxy.address("http")).await);
    }
    until("descriptors to run out", async || open_files(&proxy) == LIMIT).await;
    crowd.push(Wire::connect(proxy.address("admin")).await);

    let (period, before) = (Duration::from_millis(600), cpu_time(&proxy));
    throughout(period, async || assert!(cpu_time(&proxy) - before < period / 3, "it spins")).await;
    assert_eq!(early.send(get("/")).await.status, 503);
    assert_eq!(proxy.logged("request failed").await["reason"], "out_of_resources");

    drop(crowd);
    until("service to resume", async || proxy.send(get("/")).await.status == 200).await;
    assert_eq!(proxy.metrics().await.sum("splitway_backend_ejections_total"), 0.0);
}
