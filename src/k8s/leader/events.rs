//! A Warning Event for each problem, on the object at fault.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::Instant;
use xxhash_rust::xxh3::Xxh3Default;

use super::reconciler::Reconciler;
use crate::k8s::api::connect::patch_params;
use crate::k8s::api::request::{send, send_if_present, send_racing, write_each};
use crate::k8s::cluster::{Cluster, Problem};
use crate::k8s::objects::one_line;
use crate::model::{Key, ObjectRef};

/// By default, the API server forgets an Event an hour after its last write.
pub(super) const RENEW_AFTER: Duration = Duration::from_secs(30 * 60);
/// How many Events are written before the problems are ordered anew, so that a new one need not
/// wait for all of another tenant's.
const BATCH: usize = 32;
/// A name has at most 253 characters, and the id takes 17.
const LONGEST_PREFIX: usize = 236;

pub(super) struct Events<'a> {
    client: Client,
    identity: &'a str,
    /// When each present problem's Event was last written, by [`id`].
    written: HashMap<u64, Instant>,
    /// An Event that the first sync finds is an earlier leader's, and no new occurrence.
    taking_over: bool,
}

impl<'a> Events<'a> {
    pub(super) fn new(client: Client, identity: &'a str) -> Self {
        Self { client, identity, written: HashMap::new(), taking_over: true }
    }

    /// The next problems to write, except those of the `failing` namespaces.
    fn due(&mut self, cluster: &Cluster, failing: &HashSet<Arc<str>>) -> Vec<Problem> {
        let (mut present, now) = (HashSet::new(), Instant::now());
        let due = cluster.problems().filter(|problem| {
            let id = id(problem);
            present.insert(id)
                && self.written.get(&id).is_none_or(|at| now - *at >= RENEW_AFTER)
                && !failing.contains(&problem.object.key.namespace)
        });
        let batch = next_batch(due.collect());
        self.written.retain(|id, _| present.contains(id));
        batch
    }

    async fn write(&self, problem: &Problem) -> Result<(), String> {
        // Kubernetes keeps the Events of an object that has no namespace in `default`.
        let namespace = Some(&*problem.object.key.namespace).filter(|name| !name.is_empty());
        let api = Api::<Event>::namespaced(self.client.clone(), namespace.unwrap_or("default"));
        let (reason, message) = (problem.fault.reason.name(), problem.fault.to_string());
        let event =
            event((&problem.object, &problem.uid), id(problem), reason, &message, self.identity);
        let created =
            send_racing("create", "events", api.create(&PostParams::default(), &event)).await?;
        if created.is_some() {
            return Ok(());
        }
        let (name, params) = (name(&problem.object.key, id(problem)), PatchParams::default());
        let patch = async |patch| send("patch", "events", api.patch(&name, &params, &patch)).await;
        // The patch's answer gives the count, so no right to read Events is needed.
        let renewed = patch(Patch::Merge(json!({ "lastTimestamp": event.last_timestamp }))).await?;
        if !self.taking_over {
            let count = renewed.count.unwrap_or(1).saturating_add(1);
            patch(Patch::Merge(json!({ "count": count }))).await?;
        }
        Ok(())
    }
}

impl Reconciler for Events<'_> {
    const TASK: &'static str = "write Events";

    async fn sync(&mut self, cluster: &RefCell<Cluster>) -> Result<(), String> {
        // A namespace that takes no Events, as under a quota, is left until the next sync.
        let (failing, mut outcome) = (RefCell::new(HashSet::new()), Ok(()));
        loop {
            let due = self.due(&cluster.borrow(), &failing.borrow());
            if due.is_empty() {
                self.taking_over = false;
                return outcome;
            }
            let write = async |problem: Problem| {
                let written = self.write(&problem).await;
                if written.is_err() {
                    failing.borrow_mut().insert(problem.object.key.namespace.clone());
                }
                written.map(|()| id(&problem))
            };
            let (written, of_batch) = write_each(due, write).await;
            self.written.extend(written.into_iter().map(|id| (id, Instant::now())));
            outcome = outcome.and(of_batch);
        }
    }
}

/// Namespaces take turns, and each puts its worst problems first.
fn next_batch(mut due: Vec<&Problem>) -> Vec<Problem> {
    due.sort_by_key(|problem| problem.fault.severity);
    let mut counts = HashMap::<&str, usize>::new();
    let with_turns = due.into_iter().map(|problem| {
        let count = counts.entry(&problem.object.key.namespace).or_default();
        *count += 1;
        (*count, problem)
    });
    let mut due = Vec::from_iter(with_turns);
    due.sort_by_key(|(turn, _)| *turn);
    due.into_iter().take(BATCH).map(|(_, problem)| problem.clone()).collect()
}

/// Every replica gives a problem's Event the same name, so a new leader makes no second one.
fn id(problem: &Problem) -> u64 {
    let mut hasher = Xxh3Default::new();
    for part in [&problem.uid, problem.fault.reason.name(), &problem.fault.to_string()] {
        hasher.update(part.as_bytes());
        hasher.update(b"\n");
    }
    hasher.digest()
}

fn name(object: &Key, id: u64) -> String {
    let object = &object.name;
    let prefix = object[..object.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches(['.', '-']);
    format!("{prefix}.{id:016x}")
}

/// Builds a Warning Event about an object.
pub(super) fn event(
    (ObjectRef { kind, key }, uid): (&ObjectRef, &str),
    id: u64,
    reason: &str,
    message: &str,
    identity: &str,
) -> Event {
    let now = Some(Time(Timestamp::now()));
    Event {
        metadata: ObjectMeta { name: Some(name(key, id)), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(kind.api_version().to_owned()),
            kind: Some(kind.name().to_owned()),
            namespace: Some(key.namespace.to_string()),
            name: Some(key.name.to_string()),
            // `kubectl describe` selects Events by uid.
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(one_line(message.to_owned())),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        source: Some(EventSource { component: Some("splitway".to_owned()), host: None }),
        reporting_component: Some("splitway".to_owned()),
        reporting_instance: Some(identity.to_owned()),
        ..Event::default()
    }
}

/// Writes an Event that holds the latest state of something, over any that has its name.
pub(super) async fn replace(api: &Api<Event>, name: &str, event: &Event) -> Result<(), String> {
    let (params, patch) = (patch_params(), Patch::Merge(event));
    if send_if_present("patch", "events", api.patch(name, &params, &patch)).await?.is_none() {
        send_racing("create", "events", api.create(&PostParams::default(), event)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::objects::{Fault, Reason};
    use crate::model::Kind;

    fn problem(namespace: &str, name: &str, reason: Reason) -> Problem {
        let key = Key { namespace: namespace.into(), name: name.into() };
        let object = ObjectRef { key, kind: Kind::Ingress };
        Problem { fault: Fault::new(reason, "taken"), object, uid: "u1".into() }
    }

    #[test]
    fn a_batch_has_each_namespace_and_its_worst_problem() {
        let problem = |namespace, reason| problem(namespace, "shop", reason);
        let mut due = vec![problem("many", Reason::InvalidSetting); 1000];
        due.extend([
            problem("many", Reason::RouteClosed),
            problem("few", Reason::IgnoredAnnotation),
        ]);
        let batch = next_batch(due.iter().collect());
        assert_eq!((batch.len(), &batch[..2]), (BATCH, &due[1000..]));
    }

    #[test]
    fn a_name_is_valid_and_tells_problems_apart() {
        let long = format!("{}-{}", "a".repeat(LONGEST_PREFIX - 1), "b".repeat(17));
        let problem = problem("shop", &long, Reason::Conflict);
        let name = |problem: &Problem| name(&problem.object.key, id(problem));
        let own = name(&problem);
        assert!(own.len() <= 253 && !own.contains("-."), "{own}");
        assert_ne!(own, name(&Problem { uid: "u2".into(), ..problem.clone() }));
        assert_ne!(own, name(&Problem { fault: Fault::new(Reason::Conflict, "other"), ..problem }));
    }
}
