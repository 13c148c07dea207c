//! Other systems are told of a rollout, and can hold or fail it.

use std::sync::{Arc, Mutex};

use http::{Method, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

side_by_side!(
    webhooks_gate_each_moment,
    [
        each_moment_is_told_once_and_in_order,
        an_error_holds_the_start,
        an_accepted_call_holds_a_step_even_where_errors_fail,
        a_timeout_holds_the_promotion,
        a_failure_at_any_gate_rolls_back,
        a_redirect_is_not_followed_and_holds_until_the_deadline,
        a_failure_at_the_end_is_tried_three_times_and_undoes_nothing,
    ]
);

const NO_ANSWER: u16 = 0;
const FAIL: &str = "otherwise = 'fail'";

struct Receiver {
    backend: Backend,
    status: Arc<Mutex<u16>>,
    calls: Arc<Mutex<Vec<Value>>>,
}

impl Receiver {
    async fn answering(status: u16) -> Self {
        let (status, calls) = (Arc::new(Mutex::new(status)), Arc::<Mutex<Vec<_>>>::default());
        let shared = (status.clone(), calls.clone());
        let backend = Backend::start("hook", move |request| {
            let (status, calls) = (*shared.0.lock().unwrap(), shared.1.clone());
            async move {
                assert!(request.method() == Method::POST && request.uri() == "/hook?token=a");
                let body = request.into_body().collect().await.unwrap().to_bytes();
                calls.lock().unwrap().push(serde_json::from_slice(&body).unwrap());
                if status == NO_ANSWER {
                    return std::future::pending().await;
                }
                Response::builder().status(status).header("location", "/").body(full("")).unwrap()
            }
        })
        .await;
        Self { backend, status, calls }
    }

    /// A rollout that needs no traffic, with one webhook of these keys.
    async fn gates(&self, keys: &[&str], settings: &[&str]) -> Rig {
        let url = format!("url = 'http://{}/hook?token=a'", self.backend.address);
        let hook = format!("webhooks = [{{ {} }}]", [&[&*url], keys].concat().join(", "));
        Rig::start(&rollout("v2", &[&[&hook, "advance_when_quiet = true"], settings].concat()))
            .await
    }

    /// The moment, phase and weight of each call, once there have been so many.
    async fn calls(&self, least: usize) -> Vec<Value> {
        until("the webhook's calls", async || self.calls.lock().unwrap().len() >= least).await;
        let brief = |call: &Value| {
            assert!(call["rollout"]["name"] == "shop" && call["rollout"]["canary"] == "v2");
            json!([call["moment"], call["rollout"]["phase"], call["rollout"]["weight"]])
        };
        self.calls.lock().unwrap().iter().map(brief).collect()
    }
}

async fn each_moment_is_told_once_and_in_order() {
    let receiver = Receiver::answering(204).await;
    let rig = receiver.gates(&[], &["steps = [10, 50]"]).await;
    rig.reaches("promoted").await;
    let expected = [
        json!(["start", "pending", 0.0]),
        json!(["step", "progressing", 10.0]),
        json!(["step", "progressing", 50.0]),
        json!(["promotion", "progressing", 50.0]),
        json!(["end", "promoted", 100.0]),
    ];
    assert_eq!(receiver.calls(5).await, expected);
}

/// The webhook is asked again and again, and the rollout goes on once it passes.
async fn holds(status: u16, keys: &[&str], phase: &str, weight: f64) {
    let receiver = Receiver::answering(status).await;
    let rig = receiver.gates(keys, &[]).await;
    receiver.calls(2).await;
    let status = rig.stays(0, phase, weight).await;
    assert!(says(&status["waiting"], "webhook"), "{status:#}");
    assert!(!status.to_string().contains("token"), "the URL's query is shown: {status:#}");

    *receiver.status.lock().unwrap() = 200;
    rig.reaches("promoted").await;
}

async fn an_error_holds_the_start() {
    holds(503, &["on = 'start'"], "pending", 0.0).await;
}

async fn an_accepted_call_holds_a_step_even_where_errors_fail() {
    holds(202, &["on = 'step'", FAIL], "progressing", 50.0).await;
}

async fn a_timeout_holds_the_promotion() {
    holds(NO_ANSWER, &["on = 'promotion'", "timeout = '500ms'"], "progressing", 50.0).await;
}

async fn a_failure_at_any_gate_rolls_back() {
    let fails = async |moment: &str, status, timeout: &str, reason| {
        let receiver = Receiver::answering(status).await;
        let keys = format!("on = ['{moment}', 'end'], timeout = '{timeout}'");
        let rig = receiver.gates(&[&keys, FAIL], &[]).await;
        let status = rig.rolls_back("webhook").await;
        assert!(says(&status["reason"], reason), "{status:#}");
        assert_all(&rig.users().await, "v1");
        let calls = receiver.calls(2).await;
        assert_eq!(
            (&calls[0][0], &calls[1]),
            (&json!(moment), &json!(["end", "rolled_back", 0.0]))
        );
    };
    tokio::join!(
        fails("start", 500, "10s", "500"),
        fails("step", NO_ANSWER, "1s", "1s"),
        fails("promotion", 403, "10s", "403"),
    );
}

async fn a_redirect_is_not_followed_and_holds_until_the_deadline() {
    let receiver = Receiver::answering(307).await;
    let rig = receiver.gates(&["on = 'start'"], &["deadline = '5s'"]).await;
    let status = rig.rolls_back("deadline").await;
    assert!(says(&status["reason"], "307"), "{status:#}");
}

async fn a_failure_at_the_end_is_tried_three_times_and_undoes_nothing() {
    let receiver = Receiver::answering(500).await;
    let rig = receiver.gates(&["on = 'end'", FAIL], &["steps = [0]"]).await;
    rig.reaches("promoted").await;
    assert_eq!(rig.logged("RolloutWebhookFailed").await["level"], "WARN");
    rig.stays(1, "promoted", 100.0).await;
    assert_eq!(receiver.calls(3).await.len(), 3);
}
