//! The last good settings, which the leader stores for replicas that start later.

use std::time::Duration;

use serde_json::json;

use super::{SPLIT, sample, shop};
use crate::support::cluster::{Cluster, Release};
use crate::support::{count, eventually, throughout, until};

const KEY: &str = "state.json";
/// So that a replica ends at once when it is told to.
const NO_DELAY: &str = "[shutdown]\ndelay = '0s'\n";

/// Waits for a state ConfigMap to hold this text, and returns its name.
async fn stored(release: &Release, text: &str) -> String {
    eventually("the state to be stored", async || {
        let maps = release.home.list("ConfigMap").await;
        let map = maps.iter().find(|map| map["data"][KEY].to_string().contains(text))?;
        Some(map["metadata"]["name"].as_str()?.to_owned())
    })
    .await
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_last_good_setting_outlives_a_restart_of_every_replica() {
    let cluster = Cluster::join().await;
    let _pods = shop(&cluster, "shop-v1=0, shop-v2=100").await;
    let release = cluster.install(json!({})).await;
    let replicas = [release.start().await, release.start().await];
    stored(&release, "shop-v2=100").await;
    cluster.annotate("shop", SPLIT, "shop-v1=0, shop-v2=1OO").await;
    cluster.warning("shop", "InvalidSetting").await;
    drop(replicas);

    let replica = release.start().await;
    assert_eq!(count(&sample(&replica, 50).await, "shop-v2"), 50);
    let problem = r#"splitway_kubernetes_problems{name="shop",reason="InvalidSetting"}"#;
    replica.metric_becomes(problem, 1.0).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn unreadable_or_newer_state_is_reported_and_kept() {
    let cluster = Cluster::join().await;
    let _pods = shop(&cluster, "shop-v1=0, shop-v2=100").await;
    let release = cluster.install(json!({"config": NO_DELAY})).await;
    let mut replica = release.start().await;
    let shard = stored(&release, "shop-v2=100").await;

    for (text, word) in [("{ cut short", "unreadable"), (r#"{"version": 2}"#, "newer")] {
        replica.process.signal("TERM").await;
        replica.process.finish().await.success();
        release.home.patch("ConfigMap", &shard, json!({"data": {KEY: text}})).await;

        replica = release.start().await;
        assert_eq!(count(&sample(&replica, 10).await, "shop-v2"), 10);
        until("the problem", async || replica.routes().await.to_string().contains(word)).await;
        replica.logged("became the leader").await;
        cluster.annotate("shop", SPLIT, &format!("shop-v1=0, shop-v2={}", word.len())).await;
        throughout(Duration::from_secs(3), async || {
            assert_eq!(release.home.get("ConfigMap", &shard).await["data"][KEY], text);
        })
        .await;
    }

    release.home.delete("ConfigMap", &shard).await;
    cluster.annotate("shop", SPLIT, "shop-v1=1, shop-v2=99").await;
    stored(&release, "shop-v2=99").await;
}
