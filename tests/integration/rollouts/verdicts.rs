//! Releases from the judge's catalogue, through the built binary. Only the steps are shortened.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::rig::*;
use crate::support::*;

side_by_side!(
    what_users_see_is_held_against_a_canary,
    [
        it_refuses_redirects_or_empties_everything,
        it_refuses_pages_that_each_have_a_name_of_their_own,
        it_leaves_its_answers_unfinished,
        it_is_three_times_slower,
        its_pages_trickle,
        its_bodies_hang_and_nobody_leaves,
        one_of_its_paths_is_slow_beside_long_polls,
        one_of_its_paths_redirects_to_no_good,
        one_of_its_paths_fails,
        it_is_dead_behind_a_health_checker,
    ]
);

side_by_side!(
    what_is_no_fault_is_forgiven,
    [
        it_starts_cold,
        the_route_always_fails_some_requests,
        it_fails_only_what_is_ignored,
        it_lacks_only_the_baselines_bundle,
        it_adds_a_slow_path,
        its_event_streams_last_longer,
        nobody_uses_the_route,
    ]
);

async fn release(servers: Servers, seconds: u32, more: &str) -> Rig {
    let rollout = format!("to = 'v2'\nsteps = [25]\nmin_step = '{seconds}s'\n{more}");
    Rig::on(servers, &format!("backend = 'v1'\n[routes.shop.rollout]\n{rollout}")).await
}

async fn canary_that(reply: impl Fn(usize) -> Reply + Send + 'static) -> Servers {
    let servers = Servers::start().await;
    servers.v2.reply(reply);
    servers
}

fn page(path: &str, user: usize) -> Call {
    get(path).header("x-user", &user.to_string())
}

#[track_caller]
fn assert_says(status: &Value, words: &str) {
    assert!(says(&status["reason"], words), "{status:#}");
}

async fn it_refuses_redirects_or_empties_everything() {
    let is_rolled_back = async |reply: Reply, cause, words| {
        let rig = release(canary_that(move |_| reply).await, 40, "").await;
        let load =
            Load::start(&rig.proxy, Habit { call: visit, per_second: 30, ..Habit::default() });
        assert_says(&rig.rolls_back(cause).await, words);
        load.finish().await;
        // Each of these causes is stored in a version of its own, which a restart must read.
        rig.restart(|_| {}).await.rolls_back(cause).await;
    };
    tokio::join!(
        is_rolled_back(Reply::Status(404), "refused", "refused"),
        is_rolled_back(Reply::Status(302), "redirected", "redirected"),
        is_rolled_back(Reply::Empty, "empty", "empty"),
        is_rolled_back(Reply::EmptyGzip, "empty", "empty"),
        is_rolled_back(Reply::Status(204), "empty", "empty"),
    );
}

/// A word that no other user's number gives.
fn slug(user: usize) -> String {
    user.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

async fn it_refuses_pages_that_each_have_a_name_of_their_own() {
    let rig = release(canary_that(|_| Reply::Status(404)).await, 20, "").await;
    let call = |user| page(&format!("/{}", slug(user)), user);
    let _load = Load::start(&rig.proxy, Habit { call, per_second: 20, ..Habit::default() });
    rig.rolls_back("refused").await;
}

async fn it_leaves_its_answers_unfinished() {
    let rig = release(canary_that(|_| Reply::Unfinished).await, 40, "").await;
    let patience = Duration::from_secs(2);
    let _load = Load::start(&rig.proxy, Habit { call: visit, per_second: 20, patience });
    assert_says(&rig.rolls_back("empty").await, "unfinished");
}

async fn it_is_three_times_slower() {
    let is_rolled_back = async |usual: Duration| {
        let servers = canary_that(move |_| Reply::Late(3 * usual)).await;
        servers.v1.reply(move |_| Reply::Late(usual));
        let rig = release(servers, 40, "warm_up = '3s'").await;
        let _load = rig.load_at(40);
        rig.rolls_back("slow").await;
    };
    let [slow, quick] = [600, 28].map(Duration::from_millis);
    tokio::join!(is_rolled_back(slow), is_rolled_back(quick));
}

async fn its_pages_trickle() {
    let servers = canary_that(|_| Reply::Trickling("text/html")).await;
    let rig = release(servers, 40, "warm_up = '2s'").await;
    let _load = rig.load_at(40);
    rig.rolls_back("slow").await;
}

async fn its_bodies_hang_and_nobody_leaves() {
    let rig = release(canary_that(|_| Reply::Unfinished).await, 40, "").await;
    let _load = rig.load_at(20);
    rig.rolls_back("slow").await;
}

async fn one_of_its_paths_is_slow_beside_long_polls() {
    let late = |seconds| Reply::Late(Duration::from_secs(seconds));
    let servers =
        canary_that(move |user| [late(3), late(1)].get(user % 10).copied().unwrap_or(Reply::OK))
            .await;
    servers.v1.reply(move |user| if user % 10 == 0 { late(3) } else { Reply::OK });
    let rig = release(servers, 40, "warm_up = '4s'").await;
    let _load = rig.load_of(|user| page(["/poll", "/pay"].get(user % 10).unwrap_or(&"/"), user));
    assert_says(&rig.rolls_back("slow").await, "`GET /pay`");
}

async fn one_of_its_paths_redirects_to_no_good() {
    const REPORTS: fn(usize) -> bool = |user| user % 30 == 0;
    let is_rolled_back = async |to, cause| {
        let reply = move |user| if REPORTS(user) { Reply::Redirect(to) } else { Reply::OK };
        let rig = release(canary_that(reply).await, 40, "").await;
        let _load = rig.load_of(|user| page(if REPORTS(user) { "/report" } else { "/" }, user));
        assert_says(&rig.rolls_back(cause).await, "`GET /report`");
    };
    tokio::join!(
        is_rolled_back("/Home/Error?id=1", "errors"),
        is_rolled_back("/report", "errors"),
        is_rolled_back("/session/new", "refused"),
    );
}

async fn one_of_its_paths_fails() {
    const PAYS: fn(usize) -> bool = |user| user % 20 == 0;
    let servers = canary_that(|user| if PAYS(user) { Reply::ERROR } else { Reply::OK }).await;
    let rig = release(servers, 40, "").await;
    let _load = rig.load_of(|user| match PAYS(user) {
        true => post(&format!("/shops/{}/pay?card=4111", slug(user)), full(""))
            .header("x-user", &user.to_string()),
        false => visit(user),
    });
    let status = rig.rolls_back("errors").await;
    assert_says(&status, "`POST /shops/{id}/pay` failed");
    assert!(!status.to_string().contains("card"), "{status:#}");
}

async fn it_is_dead_behind_a_health_checker() {
    const PROBES: fn(usize) -> bool = |user| user % 5 != 0;
    let servers = canary_that(|user| if PROBES(user) { Reply::OK } else { Reply::ERROR }).await;
    let rig = release(servers, 40, "").await;
    let _load = rig.load_of(|user| match PROBES(user) {
        true => visit(user).header("user-agent", "kube-probe/1.31"),
        false => order(user),
    });
    let seen = &rig.rolls_back("errors").await["evidence"]["canary"];
    assert_eq!(seen["requests"], seen["errors"]);
}

async fn it_starts_cold() {
    let first = OnceLock::new();
    let servers = canary_that(move |_| match first.get_or_init(Instant::now).elapsed().as_secs() {
        ..8 => Reply::Late(Duration::from_millis(700)),
        _ => Reply::OK,
    });
    let rig = release(servers.await, 20, "").await;
    let load = rig.load_at(60);
    rig.reaches("promoted").await;
    load.finish().await;
}

async fn the_route_always_fails_some_requests() {
    let reply = |user| if user % 14 == 0 { Reply::ERROR } else { Reply::OK };
    let servers = canary_that(reply).await;
    servers.v1.reply(reply);
    let rig = release(servers, 15, "").await;
    let _load = rig.load_at(60);
    let status = rig.reaches("promoted").await;
    assert_ne!(status["evidence"]["canary"]["errors"], 0, "{status:#}");
}

/// Every other user makes the first request, which the canary answers so, and the rest the second.
async fn is_promoted_despite(reply: Reply, settings: &str, call: fn(usize) -> Call) -> Value {
    let servers = canary_that(move |user| if user % 2 == 0 { reply } else { Reply::OK }).await;
    let rig = release(servers, 10, settings).await;
    let _load = rig.load_of(call);
    rig.reaches("promoted").await["evidence"]["canary"].take()
}

async fn it_fails_only_what_is_ignored() {
    let ignore = "ignore = [{ path = '/legacy/' }, { header = 'x-scan', method = 'get' }]";
    let seen = is_promoted_despite(Reply::ERROR, ignore, |user| match user % 6 {
        0 => page("/legacy/cart", user),
        2 => visit(user).header("x-scan", "1"),
        4 => page("/healthz", user),
        _ => page("/legacy-shop", user),
    });
    let seen = seen.await;
    assert!(seen["errors"] == 0 && seen["requests"] != 0, "{seen}");
}

async fn it_lacks_only_the_baselines_bundle() {
    let call = |user| page(["/assets/app.3f9a1c2e.js", "/"][user % 2], user);
    let seen = is_promoted_despite(Reply::Status(404), "", call).await;
    assert!(seen["refused"].as_u64() < Some(3) && seen["requests"].as_u64() > Some(20), "{seen}");
}

async fn it_adds_a_slow_path() {
    let is_promoted = async |on_baseline| {
        let by_parity = |reply| move |user| if user % 2 == 0 { reply } else { Reply::OK };
        let servers = canary_that(by_parity(Reply::Late(Duration::from_millis(400)))).await;
        servers.v1.reply(by_parity(on_baseline));
        let rig = release(servers, 15, "warm_up = '2s'").await;
        let _load = rig.load_of(|user| page(["/reports", "/"][user % 2], user));
        rig.reaches("promoted").await;
    };
    tokio::join!(
        is_promoted(Reply::Status(404)),
        is_promoted(Reply::Typed("text/html")),
        is_promoted(Reply::Redirect("/")),
    );
}

async fn its_event_streams_last_longer() {
    let servers = canary_that(|_| Reply::Trickling("text/event-stream")).await;
    let rig = release(servers, 12, "warm_up = '1s'").await;
    let _load = rig.load_at(40);
    assert_eq!(rig.reaches("promoted").await["evidence"]["canary"]["slow"], 0);
}

async fn nobody_uses_the_route() {
    let rig = release(Servers::start().await, 5, "").await;
    rig.waits_for("s more").await;
    assert_says(&rig.reaches("promoted").await, "nothing was ruled out");
}
