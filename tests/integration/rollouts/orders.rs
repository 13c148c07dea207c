//! A person steers a rollout, by command or by an edit.

use super::rig::*;

side_by_side!(
    a_person_can_steer,
    [
        a_step_is_approved_by_command,
        an_edit_approves_only_the_release_and_the_step_that_it_names,
        a_pause_holds_the_step_until_it_is_resumed,
        a_paused_rollout_is_still_judged,
        promote_skips_the_steps_but_not_readiness,
        abort_rolls_back_and_cannot_be_resumed,
    ]
);

const APPROVALS: &str =
    "steps = [{ weight = 50, approve = true }, { weight = 75, approve = true }]";

async fn a_step_is_approved_by_command() {
    let rig = Rig::start(&rollout("v2", &[APPROVALS])).await;
    let load = rig.load();
    for weight in [50.0, 75.0] {
        rig.reaches_weight(weight).await;
        rig.reaches("awaiting_approval").await;
        let status = rig.stays(1, "awaiting_approval", weight).await;
        assert!(says(&status["advice"], "splitway rollout resume shop"), "{status:#}");
        rig.order("resume").await;
    }
    rig.reaches("promoted").await;
    load.finish().await;
}

async fn an_edit_approves_only_the_release_and_the_step_that_it_names() {
    let route = |approved| rollout("v2", &[APPROVALS, &format!("approved = '{approved}'")]);
    let rig = Rig::start(&route("v1@75")).await;
    let load = rig.load();
    rig.reaches("awaiting_approval").await;
    assert!(says(&rig.stays(1, "awaiting_approval", 50.0).await["advice"], "v2@50"));

    rig.edit(&route("v2@50")).await;
    rig.reaches_weight(75.0).await;
    rig.reaches("awaiting_approval").await;
    rig.edit(&route("v2@75")).await;
    rig.reaches("promoted").await;
    load.finish().await;
}

async fn paused() -> Rig {
    let rig = Rig::start(&rollout("v2", &[])).await;
    rig.reaches_weight(50.0).await;
    rig.order("pause").await;
    rig
}

async fn a_pause_holds_the_step_until_it_is_resumed() {
    let rig = paused().await.restart(|_| {}).await;
    let load = rig.load();
    rig.has_judged(120).await;
    rig.stays(2, "paused", 50.0).await;
    rig.order("resume").await;
    rig.reaches("promoted").await;
    load.finish().await;
}

async fn a_paused_rollout_is_still_judged() {
    let rig = paused().await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    let load = rig.load();
    rig.rolls_back("errors").await;
    load.stop().await;
}

async fn promote_skips_the_steps_but_not_readiness() {
    let mut servers = Servers::start().await;
    servers.v2.set_ready(false);
    let mut rig = Rig::on(servers, &rollout("v2", &[APPROVALS, LONG_STEP])).await;
    rig.waits_for("ready").await;
    rig.order("promote").await;
    rig.stays(2, "pending", 0.0).await;

    rig.servers.v2.set_ready(true);
    rig.reaches("promoted").await;
    assert_eq!(rig.command("retry").await.code, Some(1));
    assert_all(&rig.users().await, "v2");
}

async fn abort_rolls_back_and_cannot_be_resumed() {
    let rig = Rig::start(&rollout("v2", &[])).await;
    rig.reaches_weight(50.0).await;
    rig.order("abort").await;
    assert_all(&rig.users().await, "v1");
    assert_eq!(rig.command("resume").await.code, Some(1));
    rig.rolls_back("aborted").await;
}
