//! Deleting a rollout from the file fails no request, and needs nothing more.

use super::rig::*;

side_by_side!(
    a_rollout_can_be_removed_in_any_phase,
    [
        while_pending,
        while_progressing_and_with_its_backend,
        while_awaiting_approval,
        while_paused,
        after_a_rollback,
        after_a_promotion_that_is_committed,
        after_a_promotion_with_a_warning,
        traffic_returns_only_once_the_declared_backend_is_ready,
        traffic_returns_only_once_the_declared_backend_listens,
    ]
);

const UNDONE: &str = "RolloutPromotionUndone";

/// Leaves the route with only this backend.
async fn remove(rig: &Rig, load: Load, backend: &str) {
    rig.edit(&format!("backend = '{backend}'")).await;
    assert_all(&rig.users().await, backend);
    rig.is_forgotten().await;
    assert_all(&rig.users().await, backend);
    load.finish().await;
}

async fn remove_after(verb: &str, phase: &str, backend: &str) -> Rig {
    let rig = Rig::start(&rollout("v2", &[LONG_STEP])).await;
    let load = rig.load();
    rig.reaches_weight(50.0).await;
    rig.order(verb).await;
    rig.reaches(phase).await;
    remove(&rig, load, backend).await;
    rig
}

async fn while_pending() {
    let mut servers = Servers::start().await;
    servers.v2.set_ready(false);
    let rig = Rig::on(servers, &rollout("v2", &[])).await;
    let load = rig.load();
    rig.waits_for("ready").await;
    remove(&rig, load, "v1").await;
}

async fn while_progressing_and_with_its_backend() {
    let rig = Rig::start(&rollout("v2", &[LONG_STEP])).await;
    let load = rig.load();
    rig.has_judged(1).await;
    rig.proxy.edit(&(rig.servers.v1.toml() + "[routes.shop]\nbackend = 'v1'")).await;
    assert_all(&rig.users().await, "v1");
    rig.is_forgotten().await;
    load.finish().await;
    rig.logged("RolloutRemoved").await;
}

async fn while_awaiting_approval() {
    let rig = Rig::start(&rollout("v2", &["steps = [{ weight = 50, approve = true }]"])).await;
    let load = rig.load();
    rig.reaches("awaiting_approval").await;
    remove(&rig, load, "v1").await;
}

async fn while_paused() {
    assert!(!remove_after("pause", "paused", "v1").await.has_logged(UNDONE));
}

async fn after_a_rollback() {
    assert!(!remove_after("abort", "rolled_back", "v1").await.has_logged(UNDONE));
}

async fn after_a_promotion_that_is_committed() {
    assert!(!remove_after("promote", "promoted", "v2").await.has_logged(UNDONE));
}

async fn after_a_promotion_with_a_warning() {
    let line = remove_after("promote", "promoted", "v1").await.logged(UNDONE).await;
    assert!(line["level"] == "WARN" && says(&line["reason"], "v2"), "{line}");
}

/// The promoted backend stands by until `mend` has brought `v1` back.
async fn stands_by(servers: Servers, mend: impl AsyncFnOnce(&mut Server)) {
    let mut rig = Rig::on(servers, &rollout("v2", &["skip_analysis = true"])).await;
    rig.reaches("promoted").await;
    let load = rig.load();
    rig.edit("backend = 'v1'").await;
    rig.waits_for("v1").await;
    rig.stays(2, "removing", 0.0).await;
    assert_all(&rig.users().await, "v2");

    mend(&mut rig.servers.v1).await;
    rig.is_forgotten().await;
    assert_all(&rig.users().await, "v1");
    load.finish().await;
}

async fn traffic_returns_only_once_the_declared_backend_is_ready() {
    let mut servers = Servers::start().await;
    servers.v1.set_ready(false);
    stands_by(servers, async |v1| v1.set_ready(true)).await;
}

async fn traffic_returns_only_once_the_declared_backend_listens() {
    let mut servers = Servers::start().await;
    servers.v1.close().await;
    stands_by(servers, async |v1| v1.open().await).await;
}
