//! `splitway rollout undo` and `history`, and the commands that the product prints.

use serde_json::Value;

use super::rig::*;
use crate::support::*;

side_by_side!(
    there_is_a_way_back,
    [
        undo_moves_everyone_back_and_lasts,
        undo_goes_back_one_promotion_whatever_the_route_declares,
        undo_never_promotes_a_backend_that_was_used_again,
        undo_is_refused_while_the_old_version_is_away,
        a_split_that_a_promotion_overrules_names_the_command_that_works,
        the_history_outlives_the_rollout_and_keeps_twenty_releases,
        a_command_with_no_flag_finds_the_proxy_of_the_file_beside_it,
    ]
);

fn at_once(declared: &str, to: &str) -> String {
    format!("backend = '{declared}'\nrollout = {{ to = '{to}', skip_analysis = true }}")
}

async fn promote(rig: &Rig, declared: &str, to: &str) -> Value {
    rig.edit(&at_once(declared, to)).await;
    rig.until("the promotion", |it| it["id"] == to && it["phase"] == "promoted").await
}

async fn promoted() -> Rig {
    let rig = Rig::start("backend = 'v1'").await;
    promote(&rig, "v1", "v2").await;
    rig
}

async fn history(rig: &Rig) -> Vec<Value> {
    let file = rig.proxy.dir.path(Proxy::FILE);
    let text = run(splitway(&["rollout", "history", "shop", "--json", "--config"]).arg(file)).await;
    serde_json::from_value(text.success().parse::<Value>().unwrap()["releases"].take()).unwrap()
}

async fn undo_moves_everyone_back_and_lasts() {
    let rig = promoted().await;
    let load = rig.load();
    let refusal = rig.command("abort").await;
    assert_eq!(refusal.code, Some(1));
    rig.run_as_printed(&refusal.stderr).await.success();
    assert_all(&rig.users().await, "v1");
    load.finish().await;

    let rig = rig.restart(|_| {}).await;
    rig.order("undo").await;
    let status = rig.rolls_back("undone").await;
    assert_all(&rig.users().await, "v1");
    rig.run_as_printed(status["advice"].as_str().unwrap()).await.success();
    let status = rig.reaches("promoted").await;
    rig.run_as_printed(status["advice"].as_str().unwrap()).await.success();
    assert_all(&rig.users().await, "v1");
}

async fn undo_goes_back_one_promotion_whatever_the_route_declares() {
    let rig = promoted().await;
    promote(&rig, "v2", "v3").await;
    rig.edit(&at_once("v3", "v3")).await;
    for _ in 0..2 {
        rig.order("undo").await;
        assert_all(&rig.users().await, "v2");
    }

    promote(&rig, "v3", "v4").await;
    rig.edit("backend = 'v3'\nrollout = { to = 'v1', steps = [50] }").await;
    rig.until("a step", |it| it["weight"] == 50.0).await;
    rig.order("undo").await;
    assert_all(&rig.users().await, "v2");
}

async fn undo_never_promotes_a_backend_that_was_used_again() {
    let rig = promoted().await;
    rig.edit("backend = 'v1'\nrollout = { to = 'v1', revision = 2, steps = [50] }").await;
    rig.until("a step", |it| it["weight"] == 50.0).await;
    rig.order("undo").await;
    assert_all(&rig.users().await, "v2");
}

async fn undo_is_refused_while_the_old_version_is_away() {
    let mut rig = promoted().await;
    rig.servers.v1.close().await;
    let refusal = rig.command("undo").await;
    assert!(
        refusal.code == Some(1) && refusal.stderr.contains("`v1` accepts no connection"),
        "{refusal:?}"
    );
    assert_all(&rig.users().await, "v2");

    rig.edit("backend = 'v1'\nrollout = { to = 'v3', steps = [50] }").await;
    rig.until("a step", |it| it["weight"] == 50.0).await;
    assert!(rig.command("undo").await.stderr.contains("only the canary"));
    assert_all(&rig.users().await, "v2");
    rig.servers.v1.open().await;
    rig.order("undo").await;
    assert_all(&rig.users().await, "v1");
}

async fn a_split_that_a_promotion_overrules_names_the_command_that_works() {
    let rig = promoted().await;
    let (file, admin) = (rig.proxy.dir.path(Proxy::FILE), rig.proxy.address("admin").to_string());
    let words = ["split", "shop", "v1=100", "v2=0", "--admin", &admin, "--config"];
    let refusal = run(splitway(&words).arg(&file)).await;
    assert!(refusal.code == Some(1) && !refusal.stdout.contains("Live"), "{refusal:?}");
    rig.run_as_printed(&refusal.stderr).await.success();
    assert_all(&rig.users().await, "v1");
    assert!(run(splitway(&words).arg(&file)).await.success().contains("Live"));
}

async fn the_history_outlives_the_rollout_and_keeps_twenty_releases() {
    let rig = promoted().await;
    rig.order("undo").await;
    promote(&rig, "v1", "v3").await;
    rig.edit("backend = 'v3'").await;
    rig.is_forgotten().await;
    let rig = rig.restart(|_| {}).await;
    let [undone, promoted] = <[Value; 2]>::try_from(history(&rig).await).unwrap();
    let uid = format!("uid {}", rustix::process::geteuid().as_raw());
    assert!(undone["verdict"] == "undone" && says(&undone["orders"][0]["by"], &uid), "{undone:#}");
    assert!(promoted["verdict"] == "promoted" && promoted["baseline"] == "v1", "{promoted:#}");
    assert!(rig.command("history").await.success().contains(&format!("`undo` by {uid}")));
    assert!(rig.command("undo").await.stderr.contains("`splitway split shop v1=100 --config /"));

    for revision in 0..21 {
        rig.edit(&format!("backend = 'v3'\nrollout = {{ to = 'v4', revision = {revision} }}"))
            .await;
        let id = format!("v4/{revision}");
        until("the record", async || history(&rig).await.last().unwrap()["id"] == id).await;
    }
    let all = history(&rig).await;
    assert_eq!(
        (all.len(), &all[0]["id"], &all[0]["verdict"]),
        (20, &"v4/1".into(), &"superseded".into())
    );
}

async fn a_command_with_no_flag_finds_the_proxy_of_the_file_beside_it() {
    let rig = promoted().await;
    let dir = Dir::new();
    dir.write(
        "splitway.toml",
        &format!("mistake = 1\n[listen]\nadmin = '{}'", rig.proxy.address("admin")),
    );
    for words in [&["status"][..], &["rollout", "status"], &["explain", "/"]] {
        assert!(run(splitway(words).current_dir(dir.root())).await.success().contains("v2"));
    }
}
