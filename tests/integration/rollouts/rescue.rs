//! A bad release that users do not see. Only the steps are shortened.

use std::time::{Duration, Instant};

use http::Method;

use super::rig::*;
use crate::support::*;

side_by_side!(
    users_are_kept_from_a_failing_canary,
    [
        a_dead_canary_fails_no_get_and_is_still_blamed,
        a_dead_canary_fails_few_posts_and_none_is_repeated,
        a_canary_that_drops_connections_fails_no_safe_request,
        a_canary_that_hangs_fails_no_get,
        a_hiccup_is_no_rollback,
        overrides_and_rollouts_that_say_so_are_not_rescued,
        a_shared_outage_does_not_double_the_baselines_load,
    ]
);

fn route(settings: &str) -> String {
    let overrides = "overrides = [{ header = 'x-beta', to = 'v2' }]";
    format!("backend = 'v1'\n{overrides}\n[routes.shop.rollout]\nto = 'v2'\n{settings}")
}

async fn under_load(settings: &str, call: fn(usize) -> Call) -> (Rig, Load) {
    let rig = Rig::start(&route(settings)).await;
    let load =
        Load::start(&rig.proxy, Habit { call, per_second: 100, patience: Duration::from_secs(20) });
    rig.has_judged(20).await;
    (rig, load)
}

async fn a_dead_canary_fails_no_get_and_is_still_blamed() {
    let (rig, load) = under_load("steps = [10]", visit).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    rig.rolls_back("errors").await;
    load.finish().await;
    let metrics = rig.proxy.metrics().await;
    let rescues = metrics.sum(r#"splitway_rescues_total{variant="v2"}"#);
    assert!(rescues >= 4.0, "{rescues}");
    assert_eq!(metrics.sum(r#"splitway_requests_total{variant="v2",code="500"}"#), rescues);
}

async fn a_dead_canary_fails_few_posts_and_none_is_repeated() {
    let (rig, load) = under_load("steps = [10]", order).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    rig.rolls_back("errors").await;
    let (failed, metrics) = (load.stop().await.len(), rig.proxy.metrics().await);
    assert!((4..=10).contains(&failed), "{failed} failed");
    assert_eq!(metrics.sum(r#"splitway_requests_total{variant="v2",code="500"}"#), failed as f64);
    assert!(metrics.sum(r#"splitway_held_back_total{variant="v2"}"#) >= 10.0);
}

async fn a_canary_that_drops_connections_fails_no_safe_request() {
    let canary = RawBackend::scripted(async |mut wire| drop(wire.head().await)).await;
    let servers = Servers::start().await;
    let route = "backend = 'v1'\nrollout = { to = 'rude', steps = [50] }\n".to_owned();
    let rig = Rig::on(servers, &(route + &backend_at("rude", &[canary.address]))).await;
    let load = rig.load_of(|user| {
        let method = [Method::GET, Method::HEAD, Method::OPTIONS][user % 3].clone();
        Call::new(method, "/", full("")).header("x-user", &user.to_string())
    });
    rig.rolls_back("errors").await;
    load.finish().await;
}

async fn a_canary_that_hangs_fails_no_get() {
    let (rig, load) = under_load("steps = [10]", visit).await;
    rig.servers.v2.reply(|_| Reply::Hang);
    rig.rolls_back("slow").await;
    load.finish().await;
}

async fn a_hiccup_is_no_rollback() {
    let is_promoted = async |call| {
        let (rig, load) = under_load("steps = [20]\nmin_step = '15s'", call).await;
        let end = Instant::now() + Duration::from_secs(1);
        rig.servers.v2.reply(move |_| if Instant::now() < end { Reply::ERROR } else { Reply::OK });
        assert_ne!(rig.reaches("promoted").await["evidence"]["canary"]["errors"], 0);
        load.stop().await.len()
    };
    let (gets, posts) = tokio::join!(is_promoted(visit as fn(_) -> _), is_promoted(order));
    assert!(gets == 0 && posts <= 5, "{gets} GETs and {posts} POSTs failed");
}

async fn overrides_and_rollouts_that_say_so_are_not_rescued() {
    for (settings, status) in [("", 200), ("rescue = false", 500)] {
        let rig = Rig::start(&route(&format!("steps = [100]\n{settings}"))).await;
        rig.reaches_weight(100.0).await;
        rig.servers.v2.reply(|_| Reply::ERROR);
        assert_eq!(rig.proxy.send(visit(1)).await.status, status);
        assert_eq!(rig.proxy.send(visit(1).header("x-beta", "1")).await.status, 500);
    }
}

async fn a_shared_outage_does_not_double_the_baselines_load() {
    let (rig, load) = under_load("steps = [50]", visit).await;
    let Servers { v1, v2, .. } = &rig.servers;
    [v1, v2].iter().for_each(|server| server.reply(|_| Reply::ERROR));
    let before = [v1, v2].map(Server::requests);
    until("the outage to go on", async || v2.requests() > before[1] + 300).await;
    let (baseline, canary) = (v1.requests() - before[0], v2.requests() - before[1]);
    assert!(
        baseline * 10 < canary * 14,
        "{baseline} requests to the baseline, {canary} to the canary"
    );
    rig.waits_for("outage").await;
    load.stop().await;
}
