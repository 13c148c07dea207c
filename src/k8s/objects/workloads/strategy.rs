//! How a Deployment's controller reads its strategy, and how it reports its progress.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::ORIGINAL_LIMIT;
use super::convert::{annotation, last_applied};
use super::types::{OwnLimit, Progress};
use super::wire::{Condition, RollingUpdate, Status};
use crate::rollout::Update;

const DEFAULT_LIMIT: &str = "25%";
const LIMIT_FIELD: &str = "/f:spec/f:strategy/f:rollingUpdate/f:maxUnavailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const COMPLETE: &str = "NewReplicaSetAvailable";

/// The surge and the unavailable pods, as the controller's `ResolveFenceposts` has them.
pub(super) fn fenceposts(limits: &RollingUpdate, replicas: u32) -> (u32, u32) {
    let surge = hundredths(&text(&limits.max_surge), replicas).div_ceil(100);
    let surge = surge.try_into().unwrap_or(u32::MAX);
    (surge, unavailable(&text(&limits.max_unavailable), surge, replicas))
}

fn unavailable(limit: &str, surge: u32, replicas: u32) -> u32 {
    let pods = (hundredths(limit, replicas) / 100).max(u64::from(surge == 0));
    pods.try_into().unwrap_or(u32::MAX).min(replicas)
}

fn hundredths(limit: &str, replicas: u32) -> u64 {
    let (number, unit) = limit.strip_suffix('%').map_or((limit, 100), |share| (share, replicas));
    u64::from(number.parse::<u32>().unwrap_or(0)) * u64::from(unit)
}

fn text(limit: &Option<IntOrString>) -> Box<str> {
    match limit {
        Some(IntOrString::Int(pods)) => pods.to_string().into(),
        Some(IntOrString::String(share)) => share.as_str().into(),
        None => DEFAULT_LIMIT.into(),
    }
}

/// A count or a percentage, as the API takes it.
pub(crate) fn int_or_string(text: &str) -> Value {
    text.parse::<u32>().map_or_else(|_| json!(text), |count| json!(count))
}

/// Only a manifest that was applied leaves a trace of what it states. Helm 3 leaves none.
pub(super) fn own_limit(meta: &ObjectMeta, limits: &RollingUpdate, replicas: u32) -> OwnLimit {
    let present = text(&limits.max_unavailable);
    let appliers =
        meta.managed_fields.iter().flatten().filter(|it| it.operation.as_deref() == Some("Apply"));
    let is_stated = |value: &str| {
        let applied = last_applied(meta, "/spec/strategy/rollingUpdate/maxUnavailable");
        appliers
            .clone()
            .any(|it| it.fields_v1.as_ref().is_some_and(|it| it.0.pointer(LIMIT_FIELD).is_some()))
            || applied == Some(int_or_string(value))
    };
    let note = annotation(meta, ORIGINAL_LIMIT);
    let original = note.filter(|_| &*present == "0" && !is_stated("0"));
    let text = original.map_or(present, Box::from);
    OwnLimit {
        pods: unavailable(&text, fenceposts(limits, replicas).0, replicas),
        is_default: &*text == DEFAULT_LIMIT && !is_stated(DEFAULT_LIMIT),
        is_replaced: original.is_some(),
        is_noted: note.is_some(),
        text,
    }
}

fn condition(status: &Status) -> Option<&Condition> {
    status.conditions.iter().find(|it| it.r#type == "Progressing")
}

pub(super) fn progress(status: &Status) -> Option<Progress> {
    let Condition { reason, last_update_time, .. } = condition(status)?;
    let updated = last_update_time.as_ref()?.0.as_second();
    let is_stale =
        reason.as_deref() == Some(COMPLETE) && status.replicas != status.updated_replicas;
    Some(Progress { updated, has_timed_out: reason.as_deref() == Some(TIMED_OUT), is_stale })
}

/// A Deployment that was complete stays so while it is scaled, or loses a pod.
pub(super) fn update(status: &Status, replicas: u32) -> Update {
    let has_no_old_pod = status.replicas == status.updated_replicas;
    match condition(status).and_then(|it| it.reason.as_deref()) {
        Some(TIMED_OUT) => Update::TimedOut,
        Some(COMPLETE) if has_no_old_pod => Update::Complete,
        _ if has_no_old_pod && status.available_replicas >= replicas => Update::Complete,
        _ => Update::UnderWay,
    }
}

/// The condition `Progressing` as of now, with the reasons that kubectl, Helm, Argo CD and Flux know.
pub(crate) fn progressing(has_failed: bool, message: &str) -> Value {
    let (status, reason) =
        if has_failed { ("False", TIMED_OUT) } else { ("True", "ReplicaSetUpdated") };
    let now = format!("{:.0}", Timestamp::now());
    json!({
        "type": "Progressing", "status": status, "reason": reason, "message": message,
        "lastUpdateTime": now, "lastTransitionTime": now,
    })
}
