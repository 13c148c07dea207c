//! What is rolled back, what is not, and how long a rollback lasts.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::interval;

use super::{Fleet, HOST, ROLLOUT, declare, events, fail, says};
use crate::support::cluster::Cluster;
use crate::support::{echo, get, throughout, until};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_dead_canary_fails_at_most_ten_requests_and_stays_rolled_back() {
    let cluster = Cluster::join().await;
    let _stable = cluster.service("v1", 1).await;
    let canary = cluster.service_with("v2", fail).await;
    declare(&cluster, "shop", &Value::Null).await;
    let mut fleet = Fleet::start(&cluster, 3).await;

    let (load, rollout) = (fleet.load(HOST, 200).await, json!({"to": "v2"}));
    declare(&cluster, "shop", &rollout).await;
    let mut watch = fleet.command(&["status", &format!("{}/shop", cluster.name), "--watch"]);
    let verdict = fleet.reaches("shop", "v2", "rolled_back").await;
    load.settles_on("v1", 100).await;
    let failed = load.stop().await.failed.len();
    println!("The dead canary failed {failed} requests. {}", verdict["reason"]);
    assert!(failed <= 10, "{failed} requests failed: {verdict:#}");
    assert!(verdict["cause"] == "errors" && verdict["step"] == 5.0, "{verdict:#}");
    assert_ne!(watch.finish().await.code, Some(0));
    let warning = cluster.warning("shop", "RolloutRolledBack").await;
    assert!(says(&warning["message"], verdict["reason"].as_str().unwrap()), "{warning:#}");

    // A leader that started afresh would do so at its first tick.
    let lasts = async |fleet: &Fleet, through: &str| {
        throughout(Duration::from_millis(1500), async || {
            let status = fleet.status("shop").await;
            let is_same = status["phase"] == "rolled_back" && status["run"] == verdict["run"];
            assert!(is_same, "the rollback did not last through {through}: {status:#}");
        })
        .await;
        fleet.assert_all_reach(HOST, "v1").await;
    };

    fleet.retire(0).await;
    until("a new leader", async || {
        fleet.replicas[0].leads().await || fleet.replicas[1].leads().await
    })
    .await;
    cluster.annotate("shop", ROLLOUT, "{to: v2, steps: [50]}").await;
    declare(&cluster, "shop", &rollout).await;
    lasts(&fleet, "a change of leader and a re-apply").await;

    cluster.delete("Ingress", "shop").await;
    let first = &fleet.replicas[0];
    until("the route to go", async || first.send(get("/").host(HOST)).await.status == 404).await;
    throughout(Duration::from_millis(1500), async || assert!(fleet.state("shop").await.is_some()))
        .await;
    declare(&cluster, "shop", &rollout).await;
    for replica in &fleet.replicas {
        replica.routes_to(HOST, "v1").await;
    }
    lasts(&fleet, "a delete and a create").await;

    fleet.restart(3, &[]).await;
    lasts(&fleet, "a restart of every replica").await;
    assert_eq!(canary.requests(), failed);
    assert_eq!(events(&cluster, "RolloutStarted", 1).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn one_broken_user_seen_by_ten_replicas_rolls_nothing_back() {
    let cluster = Cluster::join().await;
    let _stable = cluster.service("v1", 1).await;
    let _canary = cluster
        .service_with("v2", async |request| match request.uri().path() {
            "/cart" => fail(request).await,
            _ => echo(request).await,
        })
        .await;
    let fleet = Fleet::start(&cluster, 10).await;
    declare(&cluster, "shop", &json!({"to": "v2", "steps": [10]})).await;
    fleet.until("shop", "the first step", |it| it["weight"] == 10.0).await;
    let samples = fleet.samples(HOST).await;
    assert!(samples.iter().all(|sample| *sample == samples[0]), "the replicas disagree");
    let user = samples[0].iter().position(|name| name == "v2").unwrap().to_string();

    // Two more replicas meet the user each second. Ten users who failed so would be proof enough.
    let (load, mut turns) = (fleet.load(HOST, 200).await, interval(Duration::from_millis(500)));
    for met in 1..=10 {
        turns.tick().await;
        for replica in &fleet.replicas[..met] {
            let answer = replica.send(get("/cart").host(HOST).header("x-user", &user)).await;
            assert_eq!((answer.status, answer.backend()), (200, "v1"), "it is rescued");
        }
    }
    // The leader itself saw only ten of them.
    let errors = |it: &Value| it["evidence"]["canary"]["errors"].as_u64();
    let status = fleet.until("shop", "the errors to be judged", |it| errors(it) >= Some(40)).await;
    assert_eq!(status["phase"], "progressing", "{status:#}");
    load.finish().await;
}
