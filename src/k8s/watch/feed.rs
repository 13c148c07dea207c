//! Lists one kind of object, and then watches it.
//!
//! kube's `watcher` is not used: it never lists again after a 410 on opening a watch, and does not
//! say when a watch has opened, which is how mended RBAC is noticed.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Health, Message, Monitor, Unlisted, Watch};
use crate::k8s::connect::within;
use crate::k8s::objects::{Change, Key, key_of};

/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 5;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 2);
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For an optional watch that is forbidden, as it may be for good.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(60);

pub(in crate::k8s) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + 'static> Object for K {}

/// Turns objects into changes.
pub(in crate::k8s) trait Sink<K>: 'static {
    /// `None`: it was deleted.
    fn set(&mut self, key: Key, object: Option<K>, changes: &mut Vec<Change>);

    /// If not, only the first page is listed, for the version to watch from.
    fn needs_whole_list(&self) -> bool {
        true
    }

    /// A list begins. One that fails begins again.
    fn begin_list(&mut self);

    /// Whatever was not set since the list began is gone.
    fn end_list(&mut self, changes: &mut Vec<Change>);
}

/// How much depends on a feed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Required,
    Optional,
    /// It ends when the server no longer has its kind, and nothing waits for it if it is forbidden.
    IfServed {
        is_awaited: bool,
    },
}

pub(in crate::k8s) fn feed<K: Object>(
    api: Api<K>,
    params: &ListParams,
    sink: impl Sink<K>,
) -> Box<dyn Watch> {
    feed_with(Need::Required, api, params, sink)
}

/// Nothing waits for its first list, and its failures are nobody's problem.
pub(super) fn optional_feed<K: Object>(
    api: Api<K>,
    params: &ListParams,
    sink: impl Sink<K>,
) -> Box<dyn Watch> {
    feed_with(Need::Optional, api, params, sink)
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

impl<K: Object> Watch for Feed<K> {
    fn snapshot(mut self: Box<Self>) -> LocalBoxFuture<'static, Result<Vec<Change>, Unlisted>> {
        Box::pin(async move {
            let mut all = Vec::new();
            let listed = self.list(async |changes| all.extend(changes)).await;
            listed.map_err(|error| Unlisted::new(&error, &K::plural(&())))?;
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
        self.run(messages, health).boxed_local()
    }
}

impl<K: Object> Feed<K> {
    async fn run(mut self, messages: mpsc::Sender<Message>, mut health: Health) {
        let mut backoff = Backoff::default();
        let mut is_first =
            matches!(self.need, Need::Required | Need::IfServed { is_awaited: true });
        if self.need == Need::Optional {
            let _ = messages.send(Message::Listed).await;
        }
        while !messages.is_closed() {
            let mut version = match self.list(async |changes| send(&messages, changes).await).await
            {
                Ok(version) => version,
                Err(error) => {
                    let is_gone = self.is_gone(&error);
                    let is_hopeless =
                        is_gone || (self.need != Need::Required && is_forbidden(&error));
                    if is_hopeless && std::mem::take(&mut is_first) {
                        let _ = messages.send(Message::Listed).await;
                    }
                    if is_gone {
                        health.succeeded();
                        return send(&messages, self.forget_all()).await;
                    }
                    failed(self.need, &mut health, &error, "list").await;
                    backoff.wait().await;
                    continue;
                }
            };
            backoff = Backoff::default();
            if std::mem::take(&mut is_first) {
                let _ = messages.send(Message::Listed).await;
            }
            while !messages.is_closed() {
                let began = Instant::now();
                match self.watch(&mut version, &messages, &mut health).await {
                    Ok(()) => {
                        backoff = Backoff::default();
                        // A server that is shutting down ends each watch at once.
                        sleep_until(began + SHORTEST_PAUSE).await;
                    }
                    Err(error) if self.is_gone(&error) => {
                        backoff.wait().await;
                        break;
                    }
                    Err(error) => {
                        // History expires in the ordinary course of things.
                        if !matches!(&error, kube::Error::Api(status) if status.code == 410) {
                            failed(self.need, &mut health, &error, "watch").await;
                        }
                        backoff.wait().await;
                        if !can_resume(&error) {
                            break;
                        }
                    }
                }
            }
        }
    }

    fn is_gone(&self, error: &kube::Error) -> bool {
        matches!(self.need, Need::IfServed { .. })
            && matches!(error, kube::Error::Api(status) if status.code == 404)
    }

    fn forget_all(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        self.sink.begin_list();
        self.sink.end_list(&mut changes);
        changes
    }

    /// Returns the version to watch from.
    async fn list(&mut self, mut deliver: impl AsyncFnMut(Vec<Change>)) -> kube::Result<String> {
        let mut params = self.params.clone();
        self.sink.begin_list();
        loop {
            let page = self.api.list(&params).await?;
            let mut changes = Vec::new();
            for object in page.items {
                self.sink.set(key_of(object.meta()), Some(object), &mut changes);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() || !self.sink.needs_whole_list() {
                self.sink.end_list(&mut changes);
                deliver(changes).await;
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
            deliver(changes).await;
        }
    }

    /// Runs one watch to its end, and advances `version`.
    async fn watch(
        &mut self,
        version: &mut String,
        messages: &mpsc::Sender<Message>,
        health: &mut Health,
    ) -> kube::Result<()> {
        let params = WatchParams {
            label_selector: self.params.label_selector.clone(),
            field_selector: self.params.field_selector.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let mut events = pin!(within(OPEN_TIMEOUT, self.api.watch(&params, version)).await?);
        health.succeeded();
        while let Some(event) = within(LONGEST_SILENCE, events.try_next()).await? {
            let (object, exists) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            if let Some(newer) = &object.meta().resource_version {
                version.clone_from(newer);
            }
            let mut changes = Vec::new();
            self.sink.set(key_of(object.meta()), exists.then_some(object), &mut changes);
            send(messages, changes).await;
        }
        Ok(())
    }
}

async fn failed(need: Need, health: &mut Health, error: &kube::Error, verb: &'static str) {
    if need != Need::Optional {
        health.failed(error, verb);
    } else if is_forbidden(error) {
        sleep(FORBIDDEN_PAUSE).await;
    }
}

pub(super) fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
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
        // 504 is the answer to a version from the future, as after etcd is restored.
        kube::Error::Api(status) => !matches!(status.code, 400 | 410 | 504),
        kube::Error::SerdeError(_) => false,
        _ => true,
    }
}

struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(SHORTEST_PAUSE)
    }
}

impl Backoff {
    async fn wait(&mut self) {
        // Replicas must not all return in the same instant.
        sleep(self.0.mul_f64(rand::random_range(0.5..1.0))).await;
        self.0 = (self.0 * 2).min(LONGEST_PAUSE);
    }
}
