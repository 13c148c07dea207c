//! What a rollout waits for, and for how long.

use super::rig::*;
use crate::support::*;

side_by_side!(
    no_wait_is_silent_or_endless,
    [
        too_little_traffic_is_waited_for_until_the_deadline,
        a_canary_that_is_never_ready_meets_the_deadline,
        the_deadline_spares_waits_that_were_asked_for,
        a_quiet_service_may_advance_on_time_alone,
        a_quiet_service_is_still_rolled_back,
        the_weight_rises_only_while_the_canary_is_ready,
        a_threshold_says_how_much_of_the_canary_is_enough,
        a_baseline_that_is_short_of_endpoints_stalls_only_a_set_threshold,
    ]
);

const QUIET: &str = "advance_when_quiet = true";

async fn too_little_traffic_is_waited_for_until_the_deadline() {
    let rig = Rig::start(&rollout("v2", &["deadline = '8s'"])).await;
    rig.reaches_weight(50.0).await;
    rig.proxy.client().await.sample(10, visit).await;
    rig.waits_for("requests").await;
    rig.until("it to be stuck", |status| status["stuck"] == true).await;
    rig.proxy.metric_becomes(r#"splitway_rollout_stuck{rollout="shop"}"#, 1.0).await;
    let status = rig.rolls_back("deadline").await;
    assert!(says(&status["reason"], "requests"), "{status:#}");
    assert_all(&rig.users().await, "v1");
}

async fn a_canary_that_is_never_ready_meets_the_deadline() {
    let mut servers = Servers::start().await;
    servers.v2.set_ready(false);
    let rig = Rig::on(servers, &rollout("v2", &["deadline = '3s'"])).await;
    let status = rig.rolls_back("deadline").await;
    assert!(says(&status["reason"], "ready") && status["step"].is_null(), "{status:#}");
}

async fn the_deadline_spares_waits_that_were_asked_for() {
    let outlasts = async |settings: &[&str], verb: Option<&str>, phase| {
        let rig = Rig::start(&rollout("v2", settings)).await;
        if let Some(verb) = verb {
            rig.reaches_weight(50.0).await;
            rig.order(verb).await;
        }
        let weight = rig.reaches(phase).await["weight"].as_f64().unwrap();
        rig.edit(&rollout("v2", &[settings, &["deadline = '2s'"]].concat())).await;
        assert_eq!(rig.stays(4, phase, weight).await["stuck"], false);
    };
    tokio::join!(
        outlasts(&[], Some("pause"), "paused"),
        outlasts(&["steps = [{ weight = 0, approve = true }]"], None, "awaiting_approval"),
        outlasts(&["steps = [0]", LONG_STEP], None, "progressing"),
    );
}

async fn a_quiet_service_may_advance_on_time_alone() {
    let rig = Rig::start(&rollout("v2", &[QUIET, "steps = [10, 50]"])).await;
    let status = rig.reaches("promoted").await;
    assert!(decisions(&status).contains(&"stepped"), "{status:#}");
}

async fn a_quiet_service_is_still_rolled_back() {
    let rig = Rig::start(&rollout("v2", &[QUIET, "min_step = '30s'"])).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    let load = rig.load();
    rig.rolls_back("errors").await;
    load.stop().await;
}

async fn the_weight_rises_only_while_the_canary_is_ready() {
    let mut servers = Servers::start().await;
    servers.v2.set_ready(false);
    let steps = "steps = [{ weight = 10, approve = true }, 50]";
    let mut rig = Rig::on(servers, &rollout("v2", &[QUIET, steps])).await;
    rig.waits_for("ready").await;
    assert_all(&rig.users().await, "v1");
    rig.stays(1, "pending", 0.0).await;

    rig.servers.v2.set_ready(true);
    rig.reaches("awaiting_approval").await;
    rig.servers.v2.set_ready(false);
    rig.proxy.metric_becomes(&usable("v2"), 0.0).await;
    rig.order("resume").await;
    rig.waits_for("ready").await;
    rig.stays(1, "progressing", 10.0).await;

    rig.servers.v2.set_ready(true);
    rig.reaches("promoted").await;
}

fn usable(backend: &str) -> String {
    format!(r#"splitway_backend_endpoints{{backend="{backend}",state="usable"}}"#)
}

/// Three servers of which two are ready, and their section as the backend `pods`.
async fn pods() -> ([Server; 3], String) {
    let mut pods = [Server::start("a").await, Server::start("b").await, Server::start("c").await];
    pods[2].set_ready(false);
    let section = backend_at("pods", &pods.each_ref().map(Server::address));
    (pods, section + Server::HEALTH_CHECK)
}

async fn a_threshold_says_how_much_of_the_canary_is_enough() {
    let (_pods, section) = pods().await;
    let route = |threshold| {
        rollout("pods", &[&format!("ready_threshold = {threshold}"), LONG_STEP]) + &section
    };
    let rig = Rig::start(&route("3")).await;
    rig.waits_for("ready").await;
    rig.stays(2, "pending", 0.0).await;
    rig.edit(&route("'70%'")).await;
    rig.stays(2, "pending", 0.0).await;
    rig.edit(&route("'60%'")).await;
    rig.reaches_weight(50.0).await;
}

async fn a_baseline_that_is_short_of_endpoints_stalls_only_a_set_threshold() {
    let (mut pods, section) = pods().await;
    let route = |settings: &[&str]| rollout("v2", settings).replace("'v1'", "'pods'") + &section;
    let rig = Rig::start("backend = 'v1'").await;
    rig.edit(&format!("backend = 'pods'\n{section}")).await;
    rig.proxy.metric_becomes(&usable("pods"), 2.0).await;
    rig.edit(&route(&["ready_threshold = '100%'"])).await;
    rig.waits_for("pods").await;
    rig.stays(1, "pending", 0.0).await;

    let load = rig.load();
    rig.edit(&route(&[])).await;
    for turn in (0..3).cycle() {
        pods.iter_mut().enumerate().for_each(|(index, pod)| pod.set_ready(index != turn));
        let before = rig.status().await;
        if before["phase"] == "promoted" {
            break;
        }
        rig.until("the judge's next turn", |status| *status != before).await;
    }
    load.finish().await;
}

#[tokio::test]
async fn a_watch_says_nothing_of_a_short_wait_for_the_proxy() {
    let dir = Dir::new();
    let backends = "[backends]\nv1.endpoints = ['v1.test:80']\nv2.endpoints = ['v2.test:80']\n";
    let route = "[routes.shop]\nbackend = 'v1'\nrollout = { to = 'v2' }\n";
    dir.write("splitway.toml", &format!("listen.admin = '127.0.0.1:0'\n{backends}{route}"));
    let words = ["rollout", "status", "--watch", "--config=splitway.toml", "--patience=500ms"];
    let output = run(splitway(&words).current_dir(dir.root())).await;
    assert!(
        output.stderr.contains("gave up") && !output.stderr.contains("Still trying"),
        "{output:?}"
    );
}
