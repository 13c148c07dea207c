//! Keeps the state ConfigMaps equal to what this replica knows.

use std::cell::RefCell;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::duty::{Duty, SWEEP};
use super::mark_as_ours;
use crate::control::SharedControl;
use crate::k8s::cluster::Cluster;
use crate::k8s::objects::{Key, LastGood};
use crate::k8s::request::send;
use crate::k8s::store::{self, SHARDS};

const RESOURCE: &str = "configmaps";

pub(super) struct Storing<'a> {
    api: Api<ConfigMap>,
    namespace: &'a str,
    name: &'a str,
    control: &'a SharedControl,
    shards: [Shard; SHARDS],
}

#[derive(Default)]
struct Shard {
    /// The digest of what it was last seen to hold, and when.
    checked: Option<(u64, Instant)>,
    problem: Option<String>,
}

impl<'a> Storing<'a> {
    pub(super) fn new(
        client: Client,
        namespace: &'a str,
        name: &'a str,
        control: &'a SharedControl,
    ) -> Self {
        let api = Api::namespaced(client, namespace);
        Self { api, namespace, name, control, shards: Default::default() }
    }

    async fn write(&mut self, shard: usize, cluster: &RefCell<Cluster>) -> Result<(), String> {
        let name = store::shard_name(self.name, shard);
        self.shards[shard].checked = None;
        let found = send("get", RESOURCE, self.api.get_opt(&name)).await?;
        if let Some(map) = &found
            && let Err(why) = store::decode(map)
        {
            // Every replica's watch reports one that has the label.
            let is_watched = map.labels().get(store::LABEL).is_some_and(|own| own == self.name);
            let problem = format!("{why}; nothing is stored until the ConfigMap is deleted");
            self.report(shard, (!is_watched).then_some(problem));
            return Ok(());
        }

        let (digest, encoded) = {
            let cluster = cluster.borrow();
            let own: Vec<_> =
                cluster.last_good().filter(|(key, _)| store::shard_of(key) == shard).collect();
            let digest = digests(own.iter().copied())[shard];
            let is_needed = found.is_some() || !own.is_empty();
            (digest, is_needed.then(|| store::encode(own.into_iter())))
        };
        let mut problem = None;
        if let Some(encoded) = encoded.transpose().map_err(|error| error.to_string())? {
            problem = describe_overflow(&encoded.left_out);
            self.save(&name, found, encoded.text).await?;
        }
        self.report(shard, problem);
        self.shards[shard].checked = Some((digest, Instant::now()));
        Ok(())
    }

    async fn save(&self, name: &str, found: Option<ConfigMap>, text: String) -> Result<(), String> {
        let mut map = found.clone().unwrap_or_default();
        mark_as_ours(&mut map.metadata, name);
        let labels = map.metadata.labels.get_or_insert_default();
        labels.insert(store::LABEL.to_owned(), self.name.to_owned());
        map.data.get_or_insert_default().insert(store::DATA_KEY.to_owned(), text);
        let params = PostParams::default();
        match found {
            Some(found) if found == map => Ok(()),
            // It carries the resourceVersion, so it replaces only what was found readable.
            Some(_) => {
                send("update", RESOURCE, self.api.replace(name, &params, &map)).await.map(drop)
            }
            None => send("create", RESOURCE, self.api.create(&params, &map)).await.map(drop),
        }
    }

    fn report(&mut self, shard: usize, problem: Option<String>) {
        if self.shards[shard].problem == problem {
            return;
        }
        // Not `configmap/…`, which the watch clears whenever the shard is written.
        let object = format!("state in {}/{}", self.namespace, store::shard_name(self.name, shard));
        if let Some(problem) = &problem {
            tracing::warn!(object, problem, "cannot store some settings");
        }
        self.control.borrow_mut().set_problem(&object, problem.clone());
        self.shards[shard].problem = problem;
    }
}

impl Duty for Storing<'_> {
    const TASK: &'static str = "store the last good settings";

    async fn pass(&mut self, cluster: &RefCell<Cluster>) -> Result<(), String> {
        let digests = digests(cluster.borrow().last_good());
        let mut outcome = Ok(());
        for (shard, digest) in digests.into_iter().enumerate() {
            // Even an unchanged shard is read now and then, in case it was deleted or edited.
            let checked = self.shards[shard].checked;
            if checked.is_none_or(|(held, at)| held != digest || at.elapsed() >= SWEEP) {
                outcome = outcome.and(self.write(shard, cluster).await);
            }
        }
        outcome
    }
}

/// Only the leader would learn that a problem is over.
impl Drop for Storing<'_> {
    fn drop(&mut self) {
        (0..SHARDS).for_each(|shard| self.report(shard, None));
    }
}

/// Tells which shards have changed, far more cheaply than encoding them. Order does not count.
fn digests<'a>(entries: impl Iterator<Item = (&'a Key, &'a LastGood)>) -> [u64; SHARDS] {
    let mut digests = [0u64; SHARDS];
    for (key, last_good) in entries {
        let settings = last_good.settings.iter().flat_map(|(name, text)| [&**name, &**text]);
        let parts = [&*key.namespace, &*key.name, &*last_good.uid].into_iter().chain(settings);
        let own = parts.fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed));
        let digest = &mut digests[store::shard_of(key)];
        *digest = digest.wrapping_add(own);
    }
    digests
}

fn describe_overflow(left_out: &[String]) -> Option<String> {
    let (largest, rest) = left_out.split_first()?;
    let rest = match rest.len() {
        0 => String::new(),
        count => format!(" and of {count} more"),
    };
    Some(format!("the last good settings of {largest}{rest} are too large to be stored"))
}
