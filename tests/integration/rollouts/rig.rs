//! The route `shop` on a proxy, the backends `v1` to `v4` behind it, and users before it.

mod load;
mod server;

use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

pub use self::load::{Habit, Load, order, visit};
pub use self::server::{Reply, Server, Servers};
use crate::support::*;

pub const STATE: &str = "state/rollouts/shop.json";
/// Enough users to tell a half from all or none.
pub const SAMPLE: usize = 50;
/// A step that lasts for longer than any test.
pub const LONG_STEP: &str = "min_step = '1h'";

/// With these, a step takes a second or two of traffic, and waits for it.
const QUICK: [&str; 4] = [
    "steps = [50]",
    "min_step = '1s'",
    "too_bad = { errors = '5%', slow = '5%' }",
    "advance_when_quiet = false",
];
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(200);

/// The end of a route that declares `v1`, and rolls out `to` quickly unless `settings` say otherwise.
pub fn rollout(to: &str, settings: &[&str]) -> String {
    let key = |setting: &str| setting.split(' ').next().map(str::to_owned);
    let quick = QUICK.iter().filter(|quick| settings.iter().all(|own| key(own) != key(quick)));
    let lines: Vec<_> = quick.chain(settings).copied().collect();
    format!("backend = 'v1'\n[routes.shop.rollout]\nto = '{to}'\n{}\n", lines.join("\n"))
}

/// The kinds of a status's decisions, in order.
pub fn decisions(status: &Value) -> Vec<&str> {
    let decisions = status["decisions"].as_array().into_iter().flatten();
    decisions.map(|decision| decision["kind"].as_str().unwrap()).collect()
}

pub fn says(text: &Value, words: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(words))
}

#[track_caller]
pub fn assert_all(users: &[String], backend: &str) {
    assert_eq!(count(users, backend), users.len(), "not all on {backend}: {users:?}");
}

fn has_ended(status: &Value) -> bool {
    status["phase"] == "promoted" || status["phase"] == "rolled_back"
}

pub struct Rig {
    pub proxy: Proxy,
    pub servers: Servers,
}

impl Rig {
    pub async fn start(route: &str) -> Self {
        Self::on(Servers::start().await, route).await
    }

    pub async fn on(servers: Servers, route: &str) -> Self {
        Self { proxy: Proxy::start(&servers.file(route)).await, servers }
    }

    pub async fn edit(&self, route: &str) {
        self.proxy.edit(&self.servers.file(route)).await;
    }

    /// Kills the proxy, and starts another on the files that `meanwhile` leaves.
    pub async fn restart(self, meanwhile: impl FnOnce(&Dir)) -> Self {
        let Proxy { process, dir, .. } = self.proxy;
        drop(process);
        meanwhile(&dir);
        Self { proxy: Proxy::launch_in(dir).start_as_is().await, servers: self.servers }
    }

    pub fn load(&self) -> Load {
        Load::start(&self.proxy, Habit::default())
    }

    pub fn load_of(&self, call: fn(usize) -> Call) -> Load {
        Load::start(&self.proxy, Habit { call, ..Habit::default() })
    }

    pub fn load_at(&self, per_second: u32) -> Load {
        Load::start(&self.proxy, Habit { per_second, ..Habit::default() })
    }

    /// The backend that each of the first users gets.
    pub async fn users(&self) -> Vec<String> {
        self.proxy.client().await.sample(SAMPLE, visit).await
    }

    /// Runs `splitway rollout VERB shop`.
    pub async fn command(&self, verb: &str) -> Output {
        let file = self.proxy.dir.path(Proxy::FILE);
        run(splitway(&["rollout", verb, "shop", "--config"]).arg(file)).await
    }

    /// Runs the first `splitway` command that this text quotes, in a shell and in another directory.
    pub async fn run_as_printed(&self, text: &str) -> Output {
        let command = text.split('`').find(|part| part.starts_with("splitway ")).expect(text);
        let line = command.replacen("splitway", "\"$0\"", 1);
        run(Command::new("sh").args(["-c", &line, env!("CARGO_BIN_EXE_splitway")]).current_dir("/"))
            .await
    }

    pub async fn order(&self, verb: &str) {
        self.command(verb).await.success();
    }

    /// Null if there is no rollout.
    pub async fn status(&self) -> Value {
        let all = self.proxy.fetch("admin", "/api/v1/rollouts").await.json();
        all["rollouts"].get(0).cloned().unwrap_or_default()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let status = self.status().await;
            if holds(&status) {
                return status;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}: {status:#}");
            sleep(POLL).await;
        }
    }

    /// As `until`, but an end that comes first is a failure.
    async fn before_the_end(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let status = self.until(what, |status| holds(status) || has_ended(status)).await;
        assert!(holds(&status), "it ended without {what}: {status:#}");
        status
    }

    pub async fn reaches(&self, phase: &str) -> Value {
        self.before_the_end(phase, |status| status["phase"] == phase).await
    }

    pub async fn reaches_weight(&self, percent: f64) -> Value {
        self.before_the_end(&format!("{percent}%"), |status| status["weight"] == percent).await
    }

    pub async fn waits_for(&self, words: &str) -> Value {
        self.before_the_end(words, |status| says(&status["waiting"], words)).await
    }

    /// Waits until the step has counted so many of the canary's requests.
    pub async fn has_judged(&self, requests: u64) -> Value {
        let seen = |status: &Value| status["evidence"]["canary"]["requests"].as_u64();
        self.before_the_end("enough requests", |status| seen(status) >= Some(requests)).await
    }

    pub async fn rolls_back(&self, cause: &str) -> Value {
        self.reaches("rolled_back").await;
        let status = self.until("the rollback to be stored", |it| it["waiting"].is_null()).await;
        assert!(status["cause"] == cause && status["weight"] == 0.0, "{status:#}");
        status
    }

    /// Shows that the rollout does not move for so many of the judge's turns.
    pub async fn stays(&self, turns: u64, phase: &str, percent: f64) -> Value {
        let end = Instant::now() + Duration::from_secs(turns);
        loop {
            let status = self.status().await;
            assert!(status["phase"] == phase && status["weight"] == percent, "{status:#}");
            if Instant::now() > end {
                return status;
            }
            sleep(POLL).await;
        }
    }

    /// Waits until neither the status nor the disk knows of a rollout.
    pub async fn is_forgotten(&self) {
        let state = self.proxy.dir.path(STATE);
        self.until("it to be forgotten", |status| status.is_null() && !state.exists()).await;
    }

    /// Waits for the log line of a decision such as `RolloutPromoted`.
    pub async fn logged(&self, decision: &str) -> Value {
        let event = |line: &str| serde_json::from_str::<Value>(line).ok();
        let wanted = |line: &str| event(line).filter(|event| event["decision"] == decision);
        self.proxy.process.stderr.find(decision, wanted).await
    }

    pub fn has_logged(&self, words: &str) -> bool {
        self.proxy.process.stderr.all().iter().any(|line| line.contains(words))
    }
}
