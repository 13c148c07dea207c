//! Copies each experiment's results to an Event of its own namespace, and deletes counts that are
//! long forgotten.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep};

use super::{Context, events};
use crate::experiment::Status;
use crate::k8s::api::request::{FailureLog, send, send_if_present, write_each};
use crate::k8s::store::experiments::{LABEL, NAME_ANNOTATION, RESULTS, TIME_ANNOTATION, copy_name};
use crate::model::{Experiment, ObjectRef};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// New visitors alone wait this long, since whoever collects Events sees each write.
const PROGRESS_EVERY: Duration = Duration::from_secs(15);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// An experiment that is declared again within this time goes on with its counts.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) async fn run(context: &Context, identity: &str) {
    // Until the file is loaded, its experiments would seem to be gone.
    let _ = context.loaded.clone().wait_for(|loaded| *loaded).await;
    tokio::join!(copy(context, identity), sweep(context));
}

async fn copy(Context { client, cluster, control, .. }: &Context, identity: &str) {
    let (mut written, mut failures) =
        (HashMap::<String, (Status, Instant)>::new(), FailureLog::default());
    loop {
        let statuses = control.borrow().live().experiments.load_full();
        written.retain(|name, _| statuses.contains_key(&**name));
        let due = |(experiment, ..): (&Arc<Experiment>, _, _)| {
            let map = cluster.borrow().map_of_experiment(experiment)?;
            let mut status = Status::clone(statuses.get(&experiment.name)?);
            status.variants.iter_mut().for_each(|arm| arm.history.clear());
            let is_due = written.get(&status.name).is_none_or(|(old, at)| {
                at.elapsed() >= if *old == status { events::RENEW_AFTER } else { PROGRESS_EVERY }
                    || (&old.winner, old.reset) != (&status.winner, status.reset)
            });
            // The declaration may be meant for another installation, which then writes the Event.
            let is_ours = !status.routes.is_empty() || status.visitors() > 0;
            (is_due && is_ours).then_some((map, status))
        };
        let due = Vec::from_iter(control.borrow().experiments().filter_map(due));
        let write = async |((map, uid), status): ((ObjectRef, Arc<str>), Status)| {
            let message = format!("{}: {}", status.name, status.verdict);
            let mut event = events::event((&map, &uid), 0, "ExperimentStatus", &message, identity);
            let name = copy_name(&status.name);
            let text = serde_json::to_string(&status).map_err(|error| error.to_string())?;
            (event.type_, event.metadata.name) = (Some("Normal".to_owned()), Some(name.clone()));
            event.metadata.annotations = Some([(RESULTS.to_owned(), text)].into());
            events::replace(&Api::namespaced(client.clone(), &map.key.namespace), &name, &event)
                .await?;
            Ok((status.name.clone(), (status, Instant::now())))
        };
        let (done, outcome) = write_each(due, write).await;
        written.extend(done);
        failures.note("copy the results of experiments to their namespaces", &outcome);
        sleep(if outcome.is_ok() { LOOK_EVERY } else { PROGRESS_EVERY }).await;
    }
}

async fn sweep(Context { client, options, namespace, control, .. }: &Context) {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let labelled = ListParams::default().labels(&format!("{LABEL}={}", options.name));
    let is_forgotten = |ObjectMeta { annotations, .. }: &ObjectMeta| {
        let name = annotations.as_ref()?.get(NAME_ANNOTATION)?;
        let written: Timestamp = annotations.as_ref()?.get(TIME_ANNOTATION)?.parse().ok()?;
        let is_declared = control.borrow().experiments().any(|(it, ..)| *it.name == **name);
        Some(!is_declared && written.duration_until(Timestamp::now()) > KEPT_FOR)
    };
    loop {
        let maps = send("list", "configmaps", api.list_metadata(&labelled)).await;
        for map in maps.iter().flatten().filter(|map| is_forgotten(&map.metadata) == Some(true)) {
            // One that cannot be deleted is found again.
            let (name, params) = (map.name_any(), DeleteParams::default());
            let _ = send_if_present("delete", "configmaps", api.delete(&name, &params)).await;
        }
        sleep(SWEEP_EVERY).await;
    }
}
