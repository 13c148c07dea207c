//! Lists one kind of object, and then watches it.
//!
//! kube's `watcher` is not used: it never lists again after a 410 on opening a watch, and does not
//! say when a watch has opened, which is how mended RBAC is noticed.

mod continuity;
mod list;

use std::fmt::Debug;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, Stream, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use self::continuity::Continuity;
use self::list::Lister;
use super::heartbeat::Beat;
use super::{Health, ListError, Message, Monitor, Watch};
use crate::k8s::api::connect::{timed_out, within};
use crate::k8s::api::queue::Backoff;
use crate::k8s::objects::{Change, key_of};
use crate::model::Key;

/// How long a watch is asked to last. It varies, so that they do not all end together.
const WATCH_SECONDS: Range<u32> = 200..290;
/// How far from that time the server's ending of a watch may fall.
const LEEWAY: Duration = Duration::from_secs(5);
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(2) };
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// The pause before an optional watch that RBAC forbids is tried again.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(60);

pub(crate) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + 'static> Object for K {}

/// Turns objects into changes.
pub(crate) trait Sink<K>: 'static {
    /// Takes in one object, or its deletion if `object` is `None`.
    fn set(&mut self, key: Key, object: Option<K>, changes: &mut Vec<Change>);

    /// False if only the first page is to be listed, for the version to watch from.
    fn needs_whole_list(&self) -> bool {
        true
    }

    /// Called when a list begins, and again if it fails and starts over.
    fn begin_list(&mut self);

    /// Called when a list ends. Any object that was not set since it began is gone.
    fn end_list(&mut self, changes: &mut Vec<Change>);
}

/// How much depends on a feed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Required,
    /// Nothing waits for its first list, and its failures are not reported.
    Optional,
    /// The feed ends when the server no longer has its kind. Nothing waits for it if it is forbidden.
    IfServed {
        is_awaited: bool,
    },
}

pub(crate) fn feed<K: Object>(
    api: Api<K>,
    params: &ListParams,
    sink: impl Sink<K>,
) -> Box<dyn Watch> {
    feed_with(Need::Required, api, params, sink)
}

pub(super) fn feed_with<K: Object>(
    need: Need,
    api: Api<K>,
    params: &ListParams,
    sink: impl Sink<K>,
) -> Box<dyn Watch> {
    Box::new(Feed { api, params: params.clone(), sink: Box::new(sink), need })
}

struct Feed<K> {
    api: Api<K>,
    params: ListParams,
    sink: Box<dyn Sink<K>>,
    need: Need,
}

/// The channels between a running feed and the controller.
struct Followers {
    messages: mpsc::Sender<Message>,
    health: Health,
    beats: watch::Receiver<Beat>,
    /// Ticks when any feed has found that etcd was restored.
    restores: watch::Sender<()>,
    unhandled_restore: watch::Receiver<()>,
}

/// How a watch ended, other than by an error.
enum End {
    InTime,
    Early,
    /// The server's revision is below one that it has given before.
    Rewound,
}

impl<K: Object> Watch for Feed<K> {
    fn snapshot(mut self: Box<Self>) -> LocalBoxFuture<'static, Result<Vec<Change>, ListError>> {
        Box::pin(async move {
            let mut all = Vec::new();
            let listed = self.list(Lister::Command(&mut all)).await;
            listed.map_err(|error| ListError::new(&error, &K::plural(&())))?;
            Ok(all)
        })
    }

    fn follow(
        self: Box<Self>,
        messages: mpsc::Sender<Message>,
        monitor: &Monitor,
    ) -> LocalBoxFuture<'static, ()> {
        let place = self.api.namespace().map(|name| format!(" in {name}")).unwrap_or_default();
        let label = self.params.label_selector.as_ref();
        let label = label.map(|label| format!(" labelled {label}")).unwrap_or_default();
        let health = monitor.health::<K>(format!("watch of {}{place}{label}", K::plural(&())));
        let (beats, restores) = (monitor.beats.subscribe(), monitor.restores.clone());
        let unhandled_restore = restores.subscribe();
        self.run(Followers { messages, health, beats, restores, unhandled_restore }).boxed_local()
    }
}

impl<K: Object> Feed<K> {
    async fn run(mut self, mut to: Followers) {
        let (mut failures, mut continuity) = (0, Continuity::new());
        let mut is_first =
            matches!(self.need, Need::Required | Need::IfServed { is_awaited: true });
        if self.need == Need::Optional {
            let _ = to.messages.send(Message::Listed).await;
        }
        while !to.messages.is_closed() {
            to.unhandled_restore.mark_unchanged();
            let listed = self.list(Lister::Controller(&mut to)).await;
            let is_final = listed.as_ref().err().is_none_or(|error| {
                self.is_gone(error) || (self.need != Need::Required && is_forbidden(error))
            });
            if is_final && std::mem::take(&mut is_first) {
                let _ = to.messages.send(Message::Listed).await;
            }
            match listed {
                Ok(version) => {
                    failures = 0;
                    // A kind with no recent change shows no sign of a restore, so tell all feeds.
                    if continuity.listed(version) && !to.unhandled_restore.borrow().has_changed() {
                        to.restores.send_replace(());
                        to.unhandled_restore.mark_unchanged();
                    }
                    self.keep_up(&mut continuity, &mut to).await;
                }
                Err(error) if self.is_gone(&error) => {
                    to.health.succeeded();
                    return send(&to.messages, self.forget_all()).await;
                }
                Err(error) => {
                    failed(self.need, &mut to.health, &error, "list").await;
                    back_off(&mut failures, Some(&error)).await;
                }
            }
        }
    }

    /// Opens one watch after another, and returns when a new list is needed.
    async fn keep_up(&mut self, continuity: &mut Continuity, to: &mut Followers) {
        let mut failures = 0;
        while !to.messages.is_closed() {
            let (began, seconds) = (Instant::now(), rand::random_range(WATCH_SECONDS));
            let params = WatchParams {
                label_selector: self.params.label_selector.clone(),
                field_selector: self.params.field_selector.clone(),
                ..WatchParams::default().timeout(seconds)
            };
            let end = match within(OPEN_TIMEOUT, self.api.watch(&params, &continuity.version)).await
            {
                Ok(_) if continuity.needs_list() => return,
                Ok(events) => {
                    to.health.succeeded();
                    let due = began + Duration::from_secs(seconds.into());
                    let end = self.read(events, due, continuity, to).await;
                    if began.elapsed() > RETRY.longest {
                        failures = 0;
                    }
                    end
                }
                Err(error) => Err(error),
            };
            match end {
                Ok(End::InTime) => {}
                Ok(End::Early) => {
                    continuity.interrupted();
                    back_off(&mut failures, None).await;
                }
                Ok(End::Rewound) => return,
                Err(error) => {
                    // A 410 means only that the history has expired, which is routine.
                    if code_of(&error) != Some(410) && !self.is_gone(&error) {
                        failed(self.need, &mut to.health, &error, "watch").await;
                    }
                    back_off(&mut failures, Some(&error)).await;
                    if self.is_gone(&error) || !can_resume(&error) {
                        return;
                    }
                    // A server that sheds load is there, and a list would add to that load.
                    if code_of(&error) != Some(429) {
                        continuity.interrupted();
                    }
                }
            }
        }
    }

    /// Runs one watch to its end, which the server should bring about at `due`.
    async fn read(
        &mut self,
        events: impl Stream<Item = kube::Result<WatchEvent<K>>>,
        due: Instant,
        continuity: &mut Continuity,
        to: &mut Followers,
    ) -> kube::Result<End> {
        let (mut events, mut overdue) = (pin!(events), pin!(sleep_until(due + LEEWAY)));
        to.beats.mark_unchanged();
        loop {
            let event = tokio::select! {
                event = events.try_next() => event?,
                () = &mut overdue => return Ok(End::Early),
                Ok(()) = to.unhandled_restore.changed() => return Ok(End::Rewound),
                Ok(()) = to.beats.changed() => match *to.beats.borrow_and_update() {
                    Beat::Missed => return Err(timed_out()),
                    Beat::Answered(revision) if continuity.is_rewound(revision) => {
                        return Ok(End::Rewound);
                    }
                    Beat::Answered(_) => continue,
                },
            };
            let (object, exists) = match event {
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => (object, true),
                Some(WatchEvent::Deleted(object)) => (object, false),
                Some(WatchEvent::Bookmark(bookmark)) => {
                    continuity.advance(&bookmark.metadata.resource_version);
                    continue;
                }
                Some(WatchEvent::Error(status)) => return Err(kube::Error::Api(status)),
                None if Instant::now() + LEEWAY < due => return Ok(End::Early),
                None => return Ok(End::InTime),
            };
            if let Some(version) = &object.meta().resource_version {
                continuity.advance(version);
            }
            let mut changes = Vec::new();
            self.sink.set(key_of(object.meta()), exists.then_some(object), &mut changes);
            send(&to.messages, changes).await;
        }
    }

    fn is_gone(&self, error: &kube::Error) -> bool {
        matches!(self.need, Need::IfServed { .. }) && code_of(error) == Some(404)
    }

    fn forget_all(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        self.sink.begin_list();
        self.sink.end_list(&mut changes);
        changes
    }
}

async fn failed(need: Need, health: &mut Health, error: &kube::Error, verb: &'static str) {
    if need != Need::Optional {
        health.failed(error, verb);
    } else if is_forbidden(error) {
        sleep(FORBIDDEN_PAUSE).await;
    }
}

/// The status of the server's answer, if there was one.
fn code_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

pub(crate) fn is_forbidden(error: &kube::Error) -> bool {
    code_of(error) == Some(403)
}

async fn send(messages: &mpsc::Sender<Message>, changes: Vec<Change>) {
    for change in changes {
        // A closed channel ends the feed at its next turn.
        let _ = messages.send(Message::Change(change)).await;
    }
}

/// Whether a watch from the same version can succeed later.
fn can_resume(error: &kube::Error) -> bool {
    match error {
        // 504 is how some servers refuse a version from the future.
        // kube turns an event that is JSON, but not of this kind, into a Status with code 0.
        kube::Error::Api(status) => !matches!(status.code, 0 | 400 | 410 | 504),
        kube::Error::SerdeError(_) => false,
        _ => true,
    }
}

/// Counts one more failure, and waits out its back-off and the `Retry-After` of its `error`.
async fn back_off(failures: &mut u32, error: Option<&kube::Error>) {
    if let Some(kube::Error::Api(status)) = error
        && let Some(details) = &status.details
    {
        let asked = Duration::from_secs(details.retry_after_seconds.into());
        sleep(asked.min(LONGEST_RETRY_AFTER)).await;
    }
    *failures = failures.saturating_add(1);
    // Replicas must not all return in the same instant.
    sleep(RETRY.delay(*failures).mul_f64(rand::random_range(0.5..1.0))).await;
}
