//! Several routes that are one release.

use serde_json::Value;

use super::rig::*;
use crate::support::*;

side_by_side!(
    one_release_has_one_verdict,
    [
        routes_of_one_backend_wait_for_each_other_and_fall_together,
        a_route_that_joins_a_rollback_gets_no_traffic,
        a_group_has_the_same_users_and_steps,
        a_late_member_waits_for_one_that_was_rolled_back_and_keeps_its_own_past,
        a_late_route_undoes_the_bake_of_its_backend,
    ]
);

/// The route `shop` and the route `api`, with these settings of their rollouts.
fn routes(shop: &str, api: &str) -> String {
    let api = format!(
        "[routes.api]\npath = '/api'\nsticky = 'header:x-user'\nbackend = 'v3'\nrollout = {{ {api} }}"
    );
    format!("backend = 'v1'\nrollout = {{ {shop} }}\n{api}")
}

fn call_api(user: usize) -> Call {
    get("/api").header("x-user", &user.to_string())
}

/// Waits for a condition on the statuses of `api` and `shop`.
async fn both(rig: &Rig, what: &str, holds: impl Fn(&Value, &Value) -> bool) -> [Value; 2] {
    let all = async || rig.proxy.fetch("admin", "/api/v1/rollouts").await.json()["rollouts"].take();
    until_within(std::time::Duration::from_secs(60), what, async || {
        let all = all().await;
        holds(&all[0], &all[1])
    })
    .await;
    serde_json::from_value(all().await).unwrap()
}

async fn reach(rig: &Rig, phase: &str) -> [Value; 2] {
    both(rig, phase, |api, shop| api["phase"] == phase && shop["phase"] == phase).await
}

async fn routes_of_one_backend_wait_for_each_other_and_fall_together() {
    let rig =
        Rig::start(&routes("to = 'v2', steps = [50], min_step = '1s'", "to = 'v2', steps = [30]"))
            .await;
    both(&rig, "the wait", |_, shop| says(&shop["waiting"], "`api`")).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    let load = rig.load_of(call_api);
    let [_, shop] = reach(&rig, "rolled_back").await;
    assert!(
        shop["cause"] == "errors" && says(&shop["reason"], "one release with `api`"),
        "{shop:#}"
    );
    load.finish().await;

    rig.servers.v2.reply(|_| Reply::OK);
    rig.order("retry").await;
    reach(&rig, "progressing").await;
    rig.order("promote").await;
    reach(&rig, "promoted").await;
    rig.order("undo").await;
    reach(&rig, "rolled_back").await;
    assert_all(&rig.proxy.client().await.sample(SAMPLE, call_api).await, "v3");
}

async fn a_route_that_joins_a_rollback_gets_no_traffic() {
    let rig = Rig::start("backend = 'v1'\nrollout = { to = 'v2' }").await;
    rig.reaches("progressing").await;
    rig.order("abort").await;
    rig.edit(&routes("to = 'v2'", "to = 'v2'")).await;
    reach(&rig, "rolled_back").await;
    // Another revision is another release.
    rig.edit(&routes("to = 'v2'", "to = 'v2', revision = 2")).await;
    both(&rig, "a step", |api, shop| api["weight"] == 5.0 && shop["phase"] == "rolled_back").await;
}

async fn a_group_has_the_same_users_and_steps() {
    let mut servers = Servers::start().await;
    servers.v4.set_ready(false);
    let shop =
        "to = 'v2', group = 'shop', min_step = '1s', steps = [{ weight = 30, approve = true }, 60]";
    let api = "to = 'v4', group = 'shop', min_step = '1s', steps = [10, 60]";
    let mut rig = Rig::on(servers, &routes(shop, api)).await;
    both(&rig, "the wait", |_, shop| says(&shop["waiting"], "`api`") && shop["weight"] == 0.0)
        .await;
    rig.servers.v4.set_ready(true);
    both(&rig, "the approval", |api, shop| {
        shop["phase"] == "awaiting_approval"
            && says(&api["waiting"], "`shop`")
            && api["weight"] == 30.0
    })
    .await;
    let mut client = rig.proxy.client().await;
    let pairs = client.sample(200, visit).await.into_iter().zip(client.sample(200, call_api).await);
    let pairs = Vec::from_iter(pairs.map(|(page, api)| page + &api));
    assert!(
        count(&pairs, "v2v4") > 30 && count(&pairs, "v2v4") + count(&pairs, "v1v3") == 200,
        "{pairs:?}"
    );

    rig.order("resume").await;
    let [api, shop] = reach(&rig, "promoted").await;
    for status in [api, shop] {
        assert_eq!(
            decisions(&status).iter().filter(|it| **it == "stepped").count(),
            3,
            "{status:#}"
        );
    }
    rig.servers.v4.reply(|_| Reply::ERROR);
    let _load = rig.load_of(call_api);
    reach(&rig, "rolled_back").await;
    assert_all(&rig.users().await, "v1");
}

async fn a_late_member_waits_for_one_that_was_rolled_back_and_keeps_its_own_past() {
    let api = "to = 'v4', group = 'shop'";
    let rig = Rig::start(&routes("to = 'v2', skip_analysis = true", api)).await;
    both(&rig, "both to move", |api, shop| api["weight"] == 5.0 && shop["phase"] == "promoted")
        .await;
    let order = async |verb| {
        let file = rig.proxy.dir.path(Proxy::FILE);
        run(splitway(&["rollout", verb, "api", "--config"]).arg(file)).await.success()
    };
    order("abort").await;
    rig.edit(&routes("to = 'v3', group = 'shop'", api)).await;
    both(&rig, "the wait", |_, shop| says(&shop["waiting"], "`api`") && shop["weight"] == 0.0)
        .await;
    order("retry").await;
    reach(&rig, "progressing").await;
    order("undo").await;
    reach(&rig, "rolled_back").await;
    assert_all(&rig.users().await, "v2");
}

async fn a_late_route_undoes_the_bake_of_its_backend() {
    let shop = "to = 'v2', skip_analysis = true, bake = '10m'";
    let rig = Rig::start(&format!("backend = 'v1'\nrollout = {{ {shop} }}")).await;
    rig.reaches("promoted").await;
    rig.edit(&routes(shop, "to = 'v2', steps = [50]")).await;
    rig.servers.v2.reply(|_| Reply::ERROR);
    let _load = rig.load_of(call_api);
    reach(&rig, "rolled_back").await;
    assert_all(&rig.users().await, "v1");
}
