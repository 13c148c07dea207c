//! An Event for each decision of a rollout. They queue, so that no rollout waits for one.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::events::{Subject, event};
use crate::k8s::request::{Complaint, send_racing};
use crate::rollout::Decision;

/// Past this the oldest are dropped. The log and the state still have them.
const MOST_WAITING: usize = 1024;
const TRIES: usize = 3;
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Announcer<'a> {
    client: Client,
    identity: &'a str,
    waiting: RefCell<VecDeque<Event>>,
    queued: Notify,
}

impl<'a> Announcer<'a> {
    pub(super) fn new(client: Client, identity: &'a str) -> Self {
        Self { client, identity, waiting: RefCell::default(), queued: Notify::new() }
    }

    pub(super) fn announce(&self, subject: Subject, decision: &Decision) {
        let Decision { kind, sentence, .. } = decision;
        // The same sentence may be said twice, and is then two Events.
        let mut event = event(subject, rand::random(), &kind.reason(), sentence, self.identity);
        if !kind.is_warning() {
            event.type_ = Some("Normal".to_owned());
        }
        let mut waiting = self.waiting.borrow_mut();
        if waiting.len() == MOST_WAITING {
            waiting.pop_front();
        }
        waiting.push_back(event);
        self.queued.notify_one();
    }

    /// Never returns.
    pub(super) async fn run(&self) {
        let mut complaint = Complaint::default();
        loop {
            let next = self.waiting.borrow_mut().pop_front();
            match next {
                Some(event) => self.write(&event, &mut complaint).await,
                None => self.queued.notified().await,
            }
        }
    }

    async fn write(&self, event: &Event, complaint: &mut Complaint) {
        let namespace = event.involved_object.namespace.as_deref().unwrap_or_default();
        let api = Api::<Event>::namespaced(self.client.clone(), namespace);
        for _ in 0..TRIES {
            let params = PostParams::default();
            let outcome = send_racing("create", "events", api.create(&params, event)).await;
            complaint.note("write the Events of rollouts", &outcome);
            if outcome.is_ok() {
                return;
            }
            sleep(RETRY_AFTER).await;
        }
    }
}
