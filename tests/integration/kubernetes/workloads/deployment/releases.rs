//! Good and bad images, under each strategy.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{RATE, halves, lingering, side_by_side};
use crate::kubernetes::tenant::next_second;
use crate::kubernetes::workloads::rig::{
    App, PHASE, REASON, Rig, finish_with_only_bad_failing, quick, says,
};
use crate::support::count;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_bad_image_is_undone_and_a_good_one_promoted_under_every_strategy() {
    let rig = Rig::start(2).await;
    let strategies = [
        ("default", 4, json!({})),
        ("careful", 2, json!({"maxUnavailable": 0})),
        ("hasty", 4, json!({"maxUnavailable": 1})),
        ("doubling", 3, json!({"maxSurge": "100%"})),
        ("frugal", 3, json!({"maxSurge": 0, "maxUnavailable": 1})),
        ("single", 1, json!({})),
    ];
    let stories =
        strategies.map(|(name, size, how)| bad_then_good(rig.deployment(name), size, how));
    side_by_side!(
        join_all(stories),
        one_percent(rig.deployment("shop")),
        broken_in_its_bake(rig.deployment("baked"))
    );
    rig.fleet.assert_no_api_errors().await;
}

async fn bad_then_good(app: App<'_>, replicas: usize, strategy: Value) {
    let mut manifest = app.manifest("v1", replicas, &halves());
    manifest["spec"]["strategy"] = json!({"rollingUpdate": strategy});
    app.create(&manifest).await;

    let load = app.load(RATE).await;
    app.set_image("bad").await;
    let status = app.reaches("bad", "rolled_back").await;
    assert!(status["cause"] == "errors" && says(&status["advice"], "go back"), "{status:#}");
    app.settles_at("v1", replicas - strategy["maxUnavailable"].as_u64().unwrap_or(0) as usize)
        .await;
    app.assert_held("bad").await;
    let (event, images) =
        (app.event("RolloutRolledBack").await, format!("`{0}:bad` to `{0}:v1`", app.name));
    assert!(event["type"] == "Warning" && says(&event["message"], &images), "{event:#}");
    let shown = async || app.object().await["metadata"]["annotations"].take();
    let is_shown = |it: &Value| it[PHASE] == "rolled_back" && it[REASON] == status["reason"];
    app.wait("the phase to be published", shown, is_shown).await;
    finish_with_only_bad_failing(load).await;

    let load = app.load(RATE).await;
    app.set_image("v2").await;
    let status = app.is_promoted("v2", replicas).await;
    assert_eq!(status["baseline"], app.hash("v1").await);
    load.settles_on("v2", 20).await;
    load.finish().await;
}

/// Then it is promoted, and goes back.
async fn one_percent(app: App<'_>) {
    const USERS: usize = 1500;
    let (hosts, fleet) = (["shop.test", "till.test"], &app.rig.fleet);
    let steps = json!([{"weight": 0, "approve": true}, {"weight": 1, "min_step": "1h"}]);
    app.route("till").await;
    app.create(&app.manifest("v1", 2, &quick(steps))).await;

    let loads = [fleet.load(hosts[0], RATE).await, fleet.load(hosts[1], RATE).await];
    app.set_image("v2").await;
    let mut watch = fleet.command(&["status", &app.rollout(), "--watch"]);
    app.reaches("v2", "awaiting_approval").await;
    app.has_sizes(&[("v1", 2), ("v2", 1)]).await;
    for load in loads {
        assert_eq!(count(&load.finish().await, "v2"), 0, "v2 was reached before its step");
    }

    let load = app.load(RATE).await;
    app.order("resume").await;
    app.gets("v2", 1.0).await;
    for host in hosts {
        let reached = count(&app.sample(host, USERS).await, "v2");
        assert!((1..=40).contains(&reached), "{reached} of {USERS} users reached v2 on {host}");
    }
    let counted = r#"splitway_workload_requests_total{workload="shop",variant="canary"}"#;
    assert!(fleet.replicas[0].metrics().await.sum(counted) >= 2.0);

    app.order("promote").await;
    app.is_promoted("v2", 2).await;
    let drawn = watch.finish().await.success();
    assert!(drawn.contains("Promoted `shop:v2`"), "the watch ended early:\n{drawn}");

    app.set_rollout(&lingering(1)).await;
    app.set_image("v1").await;
    let status = app.is_promoted("v1", 2).await;
    assert!(says(&status["reason"], "no analysis"), "{status:#}");
    load.finish().await;
}

/// Its ConfigMap changes with it, which no rollback restores.
async fn broken_in_its_bake(app: App<'_>) {
    let configure = async |value: &str| {
        let metadata = json!({"name": "settings"});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": value}});
        app.rig.cluster.apply_json(map).await;
    };
    let mut rollout = quick(json!([0]));
    rollout["bake"] = json!("1h");
    let mut manifest = app.manifest("v1", 4, &rollout);
    let read = json!([{"configMapRef": {"name": "settings"}}]);
    manifest["spec"]["template"]["spec"]["containers"][0]["envFrom"] = read;
    configure("good").await;
    app.create(&manifest).await;
    let before = app.uids().await;
    next_second().await;
    configure("bad").await;
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = json!(app.image("bad"));
    app.rig.cluster.apply_json(manifest).await;

    assert_eq!(app.gets("bad", 100.0).await["phase"], "progressing");
    app.has_sizes(&[("v1", 4), ("bad", 4)]).await;
    app.assert_held("bad").await;
    let load = app.load(RATE).await;
    let status = app.reaches("bad", "rolled_back").await;
    assert!(says(&status["reason"], "the ConfigMap `settings`"), "{status:#}");
    assert_eq!(Vec::from_iter(app.settles_at("v1", 4).await.into_iter().map(|it| it.uid)), before);
    finish_with_only_bad_failing(load).await;
}
