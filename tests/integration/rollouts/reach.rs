//! Who can reach a canary.

use super::rig::*;
use crate::support::*;

side_by_side!(
    only_the_chosen_reach_the_canary,
    [
        blue_green_is_tried_by_override_and_then_switched_at_once,
        blue_green_can_be_judged_after_the_switch,
        only_the_audience_takes_part_until_the_promotion,
        a_rollback_takes_the_audience_off_too,
        a_rollout_divides_only_the_variant_that_it_replaces,
    ]
);

const OVERRIDE: &str = "overrides = [{ header = 'x-beta', to = 'v2' }]\n";
const AUDIENCE: &str = "audience = [{ header = 'x-team', equals = 'qa' }, { cookie = 'insider' }]";

async fn preview(rig: &Rig) -> String {
    rig.proxy.send(get("/").header("x-beta", "1")).await.backend().to_owned()
}

async fn blue_green_is_tried_by_override_and_then_switched_at_once() {
    let route = rollout("v2", &["steps = [{ weight = 0, approve = true }]"]);
    let rig = Rig::start(&format!("{OVERRIDE}{route}")).await;
    let load = rig.load();
    rig.reaches("awaiting_approval").await;
    assert_all(&rig.users().await, "v1");
    assert_eq!(preview(&rig).await, "v2");

    rig.order("resume").await;
    assert_eq!(rig.until("the switch", |status| status["weight"] != 0.0).await["weight"], 100.0);
    assert_all(&rig.users().await, "v2");
    rig.reaches("promoted").await;
    load.finish().await;
}

async fn blue_green_can_be_judged_after_the_switch() {
    let rig = Rig::start(&format!("{OVERRIDE}{}", rollout("v2", &["steps = [0, 100]"]))).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    let load = rig.load();
    assert_eq!(rig.rolls_back("errors").await["step"], 100.0);
    load.stop().await;
    assert_all(&rig.users().await, "v1");
    assert_eq!(preview(&rig).await, "v2");
}

fn tester(user: usize) -> Call {
    visit(user).header("x-team", "qa")
}

async fn only_the_audience_takes_part_until_the_promotion() {
    let route = rollout("v2", &[AUDIENCE, "steps = [{ weight = 50, approve = true }]"]);
    let rig = Rig::start(&route).await;
    rig.reaches_weight(50.0).await;
    let mut client = rig.proxy.client().await;
    let testers = client.sample(SAMPLE, tester).await;
    assert_share(&testers, "v2", 0.5);
    assert_eq!(
        client.sample(SAMPLE, |user| visit(user).header("cookie", "insider=1")).await,
        testers
    );
    assert_all(&client.sample(SAMPLE, |user| visit(user).header("x-team", "ops")).await, "v1");
    assert_all(&rig.users().await, "v1");

    let load = rig.load_of(tester);
    rig.reaches("awaiting_approval").await;
    rig.order("resume").await;
    rig.reaches("promoted").await;
    assert_all(&rig.users().await, "v2");
    load.finish().await;
}

async fn a_rollback_takes_the_audience_off_too() {
    let rig = Rig::start(&rollout("v2", &[AUDIENCE])).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    let load = rig.load_of(tester);
    rig.rolls_back("errors").await;
    load.stop().await;
    assert_all(&rig.proxy.client().await.sample(SAMPLE, tester).await, "v1");
}

async fn a_rollout_divides_only_the_variant_that_it_replaces() {
    let split = "split = { v1 = 1, v3 = 1 }";
    let rig = Rig::start(split).await;
    let before = rig.users().await;
    rig.edit(&rollout("v2", &["from = 'v1'", LONG_STEP]).replace("backend = 'v1'", split)).await;
    rig.reaches_weight(50.0).await;
    let during = rig.users().await;
    assert!(count(&during, "v1") > 0 && count(&during, "v2") > 0, "{during:?}");
    assert_eq!(during.iter().map(|name| name.replace("v2", "v1")).collect::<Vec<_>>(), before);

    rig.order("promote").await;
    rig.reaches("promoted").await;
    let replaced: Vec<_> = before.iter().map(|name| name.replace("v1", "v2")).collect();
    assert_eq!(rig.users().await, replaced);
}
