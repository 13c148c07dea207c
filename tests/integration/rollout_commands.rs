//! `splitway rollout`, and what the other commands make of a rollout.

use std::process::Command;

use serde_json::Value;
use tokio::net::TcpSocket;

use crate::support::*;

/// A step of 0% needs no traffic, so this waits for a person at once.
const GATED: &str = "to = 'v2'\nsteps = [{ weight = 0, approve = true }]\nmin_step = '0s'";
/// With no traffic, this stays at its first step.
const AT_TEN: &str = "to = 'v2'\nsteps = [10, 50]";

struct Shop {
    proxy: Proxy,
    backends: Pair,
    /// The admin address in the file. It refuses connections, and no other test can take it.
    closed: TcpSocket,
}

impl Shop {
    async fn start(rollout: &str) -> Self {
        let (backends, closed) = (Pair::start().await, TcpSocket::new_v4().unwrap());
        closed.bind(Proxy::ANY_PORT.parse().unwrap()).unwrap();
        let proxy = Proxy::start(&file(&backends, &closed, rollout)).await;
        Self { proxy, backends, closed }
    }

    fn file(&self, rollout: &str) -> String {
        file(&self.backends, &self.closed, rollout)
    }

    fn by_file(&self, words: &str) -> Command {
        let mut command = splitway(&Vec::from_iter(words.split(' ')));
        command.arg("--config").arg(self.proxy.dir.path(Proxy::FILE));
        command
    }

    fn by_admin(&self, words: &str) -> Command {
        let mut command = splitway(&Vec::from_iter(words.split(' ')));
        command.args(["--admin", &self.proxy.address("admin").to_string()]);
        command
    }

    async fn reaches(&self, phase: &str) {
        let rollouts = async || self.proxy.fetch("admin", "/api/v1/rollouts").await.json();
        until(phase, async || rollouts().await["rollouts"][0]["phase"] == phase).await;
    }

    /// Returns once the watch has seen the rollout.
    async fn watch(&self) -> Process {
        let watch = Process::spawn(&mut self.by_file("rollout status shop --watch"));
        watch.stdout.containing("shop: v1 to v2").await;
        watch
    }

    async fn order(&self, verb: &str) -> String {
        run(&mut self.by_file(&format!("rollout {verb} shop"))).await.success()
    }
}

fn file(backends: &Pair, admin: &TcpSocket, rollout: &str) -> String {
    let section = if rollout.is_empty() { "" } else { "[routes.shop.rollout]" };
    let listen = format!("[listen]\nadmin = '{}'\n", admin.local_addr().unwrap());
    format!("{listen}{}[routes.shop]\nbackend = 'v1'\n{section}\n{rollout}\n", backends.toml())
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[track_caller]
fn assert_fails(output: Output, words: &str) {
    assert!(output.code == Some(1) && output.stderr.contains(words), "{output:?}");
}

#[tokio::test]
async fn status_says_where_a_rollout_stands_and_what_to_do() {
    let shop = Shop::start(GATED).await;
    shop.reaches("awaiting_approval").await;
    for mut command in [
        shop.by_admin("rollout status"),
        shop.by_file("rollout status shop"),
        shop.by_admin("status"),
    ] {
        let text = run(&mut command).await.success();
        assert!(text.contains("v1 to v2, awaiting approval at 0%"), "{text}");
        assert!(text.contains("splitway rollout resume shop") && !text.contains('\x1b'), "{text}");
    }
    let all = json(&run(&mut shop.by_file("rollout status --json")).await.success());
    assert_eq!(all["rollouts"][0]["name"], "shop");
    let one = json(&run(&mut shop.by_admin("rollout status shop --json")).await.success());
    assert_eq!(one["phase"], "awaiting_approval");
}

#[tokio::test]
async fn a_mistake_is_answered_with_what_was_meant() {
    let shop = Shop::start(GATED).await;
    shop.reaches("awaiting_approval").await;
    for words in ["rollout status shoop", "rollout status shoop --watch", "rollout abort shoop"] {
        assert_fails(run(&mut shop.by_file(words)).await, "did you mean `shop`?");
    }
    assert_fails(run(&mut shop.by_admin("rollout abort shop")).await, "--config");
}

#[tokio::test]
async fn an_order_prints_its_outcome_or_its_refusal() {
    let shop = Shop::start(AT_TEN).await;
    shop.reaches("progressing").await;
    assert!(shop.order("pause").await.contains("paused at 10%"));
    assert!(shop.order("resume").await.contains("progressing at 10%"));
    assert!(shop.order("abort").await.contains("rolled back"));
    assert_fails(run(&mut shop.by_file("rollout pause shop")).await, "refused");

    let retried = json(&shop.order("retry --json").await);
    assert!(retried["phase"] == "pending" || retried["phase"] == "progressing", "{retried}");
}

#[tokio::test]
async fn a_broken_file_does_not_stand_in_the_way_of_an_abort() {
    let shop = Shop::start(AT_TEN).await;
    shop.proxy.edit_badly("[routes").await;
    assert_fails(run(&mut shop.by_file("rollout abort shop")).await, "--state-dir");
    let mut abort = splitway(&["rollout", "abort", "shop", "--state-dir"]);
    run(abort.arg(shop.proxy.dir.path("state"))).await.success();
    shop.reaches("rolled_back").await;
}

#[tokio::test]
async fn a_watch_prints_each_change_once_and_succeeds_on_promotion() {
    let shop = Shop::start(GATED).await;
    let mut plain = shop.watch().await;
    let mut objects = Process::spawn(&mut shop.by_admin("rollout status --watch --json"));
    objects.stdout.containing(r#""phase":"awaiting_approval""#).await;
    shop.order("resume").await;

    let objects = Vec::from_iter(objects.finish().await.success().lines().map(json));
    assert!(objects.array_windows().all(|[a, b]| a != b), "{objects:?}");
    let last = objects.last().unwrap();
    assert_eq!(last["phase"], "promoted");
    let text = plain.finish().await.success();
    for decision in last["decisions"].as_array().unwrap() {
        assert_eq!(text.matches(decision["sentence"].as_str().unwrap()).count(), 1, "{text}");
    }
}

#[tokio::test]
async fn a_watch_fails_when_the_rollout_is_superseded_rolled_back_or_removed() {
    let shop = Shop::start(GATED).await;
    let mut watch = shop.watch().await;
    shop.proxy.edit(&shop.file(&format!("{GATED}\nrevision = 2"))).await;
    assert_fails(watch.finish().await, "superseded by `v2/2`");

    let mut watch = shop.watch().await;
    shop.order("abort").await;
    assert_fails(watch.finish().await, "rolled back");

    shop.order("retry").await;
    let mut watch = shop.watch().await;
    shop.proxy.edit(&shop.file("")).await;
    assert_fails(watch.finish().await, "removed");
}

#[tokio::test]
async fn a_watch_does_not_take_the_last_release_for_the_one_in_the_file() {
    let shop = Shop::start(GATED).await;
    assert!(shop.order("promote").await.contains("a person said `promote`"));
    shop.reaches("promoted").await;

    let next = shop.file(&format!("{GATED}\nrevision = 2"));
    let unserved = shop.proxy.dir.write("next.toml", &next);
    let watch = |patience| {
        let mut watch = splitway(&["rollout", "status", "-w", "--patience", patience, "--config"]);
        Process::spawn(watch.arg(&unserved))
    };
    assert_fails(watch("200ms").finish().await, "has not taken up `v2/2`");

    let patient = watch("60s");
    patient.stderr.containing("has not taken up").await;
    shop.proxy.edit(&next).await;
    patient.stdout.containing("to v2/2").await;
}

#[tokio::test]
async fn a_watch_rides_out_a_restart_and_fails_on_unreadable_state() {
    let mut shop = Shop::start(GATED).await;
    shop.reaches("awaiting_approval").await;
    let mut watch = shop.watch().await;
    drop(shop.proxy.process);
    watch.stderr.containing("Still trying").await;
    shop.proxy = Proxy::launch_in(shop.proxy.dir).start_as_is().await;
    shop.order("resume").await;
    watch.finish().await.success();

    drop(shop.proxy.process);
    shop.proxy.dir.write("state/rollouts/shop.json", "{");
    shop.proxy = Proxy::launch_in(shop.proxy.dir).start_as_is().await;
    assert_fails(run(&mut shop.by_admin("rollout status shop --watch")).await, "blocked");
    assert_fails(run(&mut shop.by_file("rollout retry shop")).await, "blocked");
}

#[tokio::test]
async fn split_waits_for_the_declared_weights_whatever_the_rollout_makes_of_them() {
    let shop = Shop::start(AT_TEN).await;
    shop.reaches("progressing").await;
    let admin = shop.proxy.address("admin");
    let split = format!("split shop v1=90 v2=10 --admin {admin}");

    // The rollout gives these very shares, but the proxy does not serve this file.
    let unserved = shop.proxy.dir.write("copy.toml", &shop.file(AT_TEN));
    let mut elsewhere = splitway(&Vec::from_iter(split.split(' ')));
    elsewhere.args(["--timeout", "200ms", "--config"]).arg(unserved);
    assert_fails(run(&mut elsewhere).await, "not live");

    let text = run(&mut shop.by_file(&split)).await.success();
    assert!(text.contains("Live at") && text.contains("rollout"), "{text}");
}
