//! Rollouts that several replicas carry out together. All of them run under the chart's RBAC.

pub(super) mod fleet;
mod going_back;
mod orders;
mod outages;
mod peers;
mod readiness;
mod releases;
mod rollbacks;
mod webhooks;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::{Value, json};

use self::fleet::Fleet;
use crate::support::cluster::{Namespace, ingress};
use crate::support::{Body, echo, eventually};

const HOST: &str = "shop.test";
const ROLLOUT: &str = "splitway.io/rollout";

/// A rollout whose steps pass after a second and about 100 canary requests.
pub fn quick(to: &str, steps: Value) -> Value {
    json!({"to": to, "steps": steps, "min_step": "1s", "advance_when_quiet": false,
        "too_bad": {"errors": "5%", "slow": "5%"}})
}

/// Applies the Ingress of the host `NAME.test`, which declares the Service `v1`. A null `rollout`
/// is left out. With the fixed salt, a `Load` meets the canary with the same requests on every run.
async fn declare(namespace: &Namespace, name: &str, rollout: &Value) {
    let text = rollout.to_string();
    let mut annotations = vec![("splitway.io/sticky", "header:x-user"), ("splitway.io/salt", "s")];
    annotations.extend((!rollout.is_null()).then_some((ROLLOUT, &*text)));
    namespace.apply(&ingress(name, &format!("{name}.test"), "v1", &annotations)).await;
}

async fn fail(request: Request<Incoming>) -> Response<Body> {
    let mut answer = echo(request).await;
    *answer.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    answer
}

/// Waits for `total` Events with this reason on the Ingress `shop`.
async fn events(namespace: &Namespace, reason: &str, total: usize) -> Vec<Value> {
    eventually(&format!("{total} of the Event {reason}"), async || {
        let mut events = namespace.list("Event").await;
        events.retain(|it| it["reason"] == reason && it["involvedObject"]["name"] == "shop");
        (events.len() >= total).then_some(events)
    })
    .await
}

/// Whether a field is text with these words in it.
pub fn says(field: &Value, words: &str) -> bool {
    field.as_str().is_some_and(|text| text.contains(words))
}
