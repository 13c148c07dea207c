//! A workload's annotations in; its settings, its order and its faults out.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::annotations::reader::{bounded, digest, trimmed};
use super::annotations::rollout;
use crate::config::Setting;
use crate::config::annotation::yaml;
use crate::k8s::objects::workloads::{HELD, Manifest, ORIGINAL_STRATEGY, PHASE, REASON, ROLLOUT};
use crate::k8s::objects::{Fault, LastGood, ORDER_ANNOTATION, Outcome, Reason};
use crate::model::{Kind, Rollout, did_you_mean};
use crate::rollout::Order;

const KNOWN: [&str; 6] = [ROLLOUT, ORDER_ANNOTATION, HELD, ORIGINAL_STRATEGY, PHASE, REASON];

#[derive(Default)]
pub(crate) struct WorkloadReading {
    /// `None` if the workload has no rollout.
    pub(crate) settings: Option<Arc<Rollout>>,
    pub(crate) order: Option<Order>,
    pub(crate) last_good: LastGood,
    pub(crate) faults: Vec<Fault>,
}

/// The keys that only a Deployment or only a StatefulSet takes.
#[derive(Default, Deserialize)]
struct Outline {
    max_unavailable: Option<IgnoredAny>,
    keep_oldest_pods: Option<IgnoredAny>,
    shrink_stable: Option<IgnoredAny>,
}

/// Reads the annotation's text.
pub(crate) fn parse(text: &str) -> Result<Rollout, String> {
    match trimmed(text).trim_start() {
        "" | "true" => Ok(Rollout::default()),
        "false" => Err("`false` does not turn it off: remove the annotation".to_owned()),
        _ => rollout::parse(bounded(text)?)?.for_workload(),
    }
}

/// `memory` is this replica's last good settings, and the stored ones.
pub(crate) fn read(
    kind: Kind,
    manifest: &Manifest,
    memory: [Option<&LastGood>; 2],
) -> WorkloadReading {
    let memory = memory.map(|known| known.filter(|known| known.uid == manifest.uid));
    let mut out = WorkloadReading::default();
    out.last_good.uid = manifest.uid.clone();
    let unknown = manifest.annotations.iter().filter(|(name, _)| !KNOWN.contains(name));
    out.faults.extend(unknown.map(|(name, _)| unknown_annotation(name)));

    let text = manifest.annotations.get(ROLLOUT).map(trimmed);
    match text.map(|text| (text, parse(text))) {
        Some((text, Ok(settings))) => {
            out.settings = Some(Arc::new(settings));
            out.last_good.settings.push((ROLLOUT.into(), text.into()));
            out.faults.extend(misplaced_key(kind, text));
        }
        Some((text, Err(error))) => {
            out.keep(text, memory);
            let outcome = match out.settings {
                Some(_) => Outcome::LastGoodStays,
                None => Outcome::DefaultsApply,
            };
            out.settings.get_or_insert_default();
            out.faults.push(Fault::of(ROLLOUT, Reason::InvalidSetting, error).with(outcome));
        }
        // An unknown annotation may be this one, mistyped. To drop the rollout would release an
        // unproven revision.
        None if !out.faults.is_empty() => out.keep("", memory),
        None => {}
    }

    match rollout::order(manifest.annotations.get(ORDER_ANNOTATION)) {
        Ok(order) => out.order = order,
        Err(fault) => out.faults.push(fault),
    }
    out
}

impl WorkloadReading {
    fn keep(&mut self, broken: &str, memory: [Option<&LastGood>; 2]) {
        let Some(text) = LastGood::in_place_of(memory, ROLLOUT, &digest(broken)) else { return };
        self.settings = parse(text).ok().map(Arc::new);
        self.last_good.settings = vec![
            (ROLLOUT.into(), text.into()),
            (LastGood::mark(ROLLOUT).into(), digest(broken).into()),
        ];
    }
}

pub(crate) fn cannot_judge(why: &str) -> Fault {
    Fault::new(Reason::CannotJudge, format!("its new revisions go out unjudged: {why}"))
}

fn unknown_annotation(name: &str) -> Fault {
    let key = name.rsplit('/').next().unwrap_or_default();
    let advice = match Setting::annotations().any(|it| it.key() == key.replace('-', "_")) {
        true => "that one belongs on the Ingress".to_owned(),
        false => did_you_mean(key, ["rollout"]),
    };
    Fault::unknown(name, &advice).with(Outcome::RemovedRolloutStays)
}

fn misplaced_key(kind: Kind, text: &str) -> Option<Fault> {
    let outline: Outline = yaml(text).unwrap_or_default();
    let fault = match kind {
        Kind::Deployment => outline.max_unavailable.map(|_| {
            "`max_unavailable` is for a StatefulSet: a Deployment has `maxUnavailable` in its strategy"
        }),
        _ if outline.shrink_stable.is_some() => Some("`shrink_stable` is for a Deployment: a StatefulSet's new pods always replace old ones"),
        _ => outline.keep_oldest_pods.map(|_| {
            "`keep_oldest_pods` is for a Deployment: a StatefulSet's pods leave by their ordinals"
        }),
    };
    Some(Fault::of(ROLLOUT, Reason::InvalidSetting, fault?).with(Outcome::KeyIgnored))
}
