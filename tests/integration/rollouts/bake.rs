//! The time after a promotion.

use serde_json::Value;

use super::rig::*;
use crate::support::*;

side_by_side!(
    a_promoted_release_is_still_judged,
    [
        one_that_dies_is_undone_and_fails_no_get,
        one_that_refuses_its_users_is_compared_and_undone,
        an_outage_that_both_share_undoes_nothing,
        nothing_goes_back_to_a_baseline_that_was_stopped,
        a_watch_can_wait_out_the_bake_and_then_nothing_is_undone,
    ]
);

async fn promoted(more: &str, call: fn(usize) -> Call) -> (Rig, Load) {
    let rollout = format!("rollout = {{ to = 'v2', steps = [25], min_step = '4s'{more} }}");
    let rig = Rig::start(&format!("backend = 'v1'\n{rollout}")).await;
    let load = rig.load_of(call);
    assert!(rig.reaches("promoted").await["bake_left"].is_u64());
    (rig, load)
}

async fn is_undone(rig: &Rig, cause: &str) -> Value {
    let status = rig.until("it to be undone", |it| it["phase"] == "rolled_back").await;
    assert!(
        status["cause"] == cause && says(&status["reason"], "after its promotion"),
        "{status:#}"
    );
    assert_all(&rig.users().await, "v1");
    status
}

async fn one_that_dies_is_undone_and_fails_no_get() {
    let (rig, load) = promoted("", visit).await;
    assert_all(&rig.users().await, "v2");
    rig.servers.v2.reply(|_| Reply::ERROR);
    is_undone(&rig, "errors").await;
    load.finish().await;
}

async fn one_that_refuses_its_users_is_compared_and_undone() {
    let (rig, load) = promoted("", order).await;
    load.finish().await;
    // The baseline's record outlives the process.
    let rig = rig.restart(|_| {}).await;
    rig.servers.v2.reply(|user| if user % 3 == 0 { Reply::Status(403) } else { Reply::OK });
    let _load = rig.load();
    let status = is_undone(&rig, "refused").await;
    assert!(decisions(&status).ends_with(&["promoted", "stepped", "rolled_back"]), "{status:#}");
}

async fn an_outage_that_both_share_undoes_nothing() {
    let stays = async |call| {
        let (rig, _load) = promoted("", call).await;
        let both = [&rig.servers.v1, &rig.servers.v2];
        both.iter().for_each(|server| server.reply(|_| Reply::ERROR));
        rig.until("the outage to show", |it| says(&it["waiting"], "fails those requests too"))
            .await;
        rig.stays(12, "promoted", 100.0).await;
        both.iter().for_each(|server| server.reply(|_| Reply::OK));
        rig.stays(6, "promoted", 100.0).await;
        assert_all(&rig.users().await, "v2");
    };
    tokio::join!(stays(visit as fn(_) -> _), stays(order));
}

async fn nothing_goes_back_to_a_baseline_that_was_stopped() {
    let (mut rig, _load) = promoted("", visit).await;
    rig.servers.v1.close().await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    rig.until("the fault to show", |it| says(&it["waiting"], "`v2` to recover")).await;
    let answer = rig.proxy.send(visit(1)).await;
    assert_eq!((answer.status, answer.backend()), (500, "v2"));
    assert_eq!(rig.status().await["phase"], "promoted");
}

async fn a_watch_can_wait_out_the_bake_and_then_nothing_is_undone() {
    let (rig, _load) = promoted(", bake = '6s'", visit).await;
    let watch = async |more: &[&str]| {
        let file = rig.proxy.dir.path(Proxy::FILE);
        run(splitway(&["rollout", "status", "shop", "--watch", "--config"]).arg(file).args(more))
            .await
            .success()
    };
    watch(&[]).await;
    assert!(rig.status().await["bake_left"].is_u64());
    watch(&["--bake"]).await;
    assert!(rig.status().await["bake_left"].is_null());
    rig.servers.v2.reply(|_| Reply::ERROR);
    rig.stays(5, "promoted", 100.0).await;
    assert_eq!(rig.proxy.send(visit(1)).await.status, 500);
}
