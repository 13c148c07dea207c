//! A replica without its I/O, and what single edits do to it.

mod faults;
mod owners;
mod paths;
mod properties;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1 as networking;
use serde_json::{Value, from_value, json};

use super::Cluster;
use crate::control::Control;
use crate::k8s::objects::Change;
use crate::k8s::options::Scope;
use crate::k8s::store;
use crate::model::Key;
use crate::table::{Live, Table};

const NAMESPACES: [&str; 2] = ["red", "blue"];
const SERVICES: [&str; 3] = ["a", "b", "c"];
const HOSTS: [&str; 6] = ["", "*.test", "one.test", "one.test", "two.test", "www.one.test"];

pub(super) struct Replica {
    pub(super) cluster: Cluster,
    control: Control,
    live: Arc<Live>,
}

impl Replica {
    pub(super) fn new(share_hosts: bool) -> Self {
        Self::with(Cluster::new(Scope { share_hosts, ..Scope::default() }))
    }

    pub(super) fn with(mut cluster: Cluster) -> Self {
        let live = Arc::<Live>::default();
        for namespace in NAMESPACES {
            SERVICES.into_iter().for_each(|name| cluster.apply(service(&key(namespace, name), 80)));
        }
        Self { cluster, control: Control::new(live.clone()), live }
    }

    pub(super) fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> &Self {
        changes.into_iter().for_each(|change| self.cluster.apply(change));
        self.cluster.reconcile(&mut self.control);
        self
    }

    /// Where a request goes: the route, and each variant's backend and share.
    fn serves(&self, host: &str, path: &str) -> Option<String> {
        let table = self.live.table.load();
        let plan = table.find(host, path).ok()?.rule.plan.load();
        let shares = plan
            .variants
            .iter()
            .map(|variant| format!(" {}={}", variant.backend.name, variant.share));
        Some(plan.route.to_string() + &shares.collect::<String>())
    }

    fn everything(&self) -> (Vec<Option<String>>, BTreeMap<String, String>) {
        let hosts = ["one.test", "two.test", "three.test", "www.one.test", "elsewhere"].into_iter();
        let answers = hosts
            .flat_map(|host| ["/", "/api", "/apiary", "/web"].map(|path| self.serves(host, path)));
        (
            answers.collect(),
            self.live
                .problems
                .load()
                .iter()
                .map(|(subject, (_, text))| (subject.to_string(), text.clone()))
                .collect(),
        )
    }

    /// What this replica would store of the hosts' owners, as it comes back from the watch.
    fn stored_owners(&self) -> Vec<Change> {
        let all = BTreeMap::from_iter(self.cluster.owners());
        let shard = |shard| {
            let own = all.iter().filter(|(name, _)| store::owners::shard_of(name) == shard);
            Change::Owners(shard, own.map(|(name, owner)| (name.clone(), owner.clone())).collect())
        };
        (0..store::SHARDS).map(shard).collect()
    }

    pub(super) fn table(&self) -> Arc<Table> {
        self.live.table.load_full()
    }
}

pub(super) fn key(namespace: &str, name: &str) -> Key {
    Key { namespace: namespace.into(), name: name.into() }
}

/// The object's name gives its age.
fn metadata(key: &Key, annotations: &Value) -> Value {
    let created = format!("2026-01-01T00:00:0{}Z", key.name.len());
    json!({ "uid": key.to_string(), "creationTimestamp": created, "annotations": annotations })
}

/// A host, a path or `default`, and a Service.
type Path = (&'static str, &'static str, &'static str);

fn ingress(key: &Key, annotations: &Value, paths: &[Path]) -> Change {
    let mut spec = json!({ "ingressClassName": "splitway", "rules": [] });
    for (host, path, service) in paths {
        let backend = json!({ "service": { "name": service, "port": { "number": 80 } } });
        let http = json!({ "paths": [{ "path": path, "pathType": "Prefix", "backend": backend }] });
        match *path {
            "default" => spec["defaultBackend"] = backend,
            _ => spec["rules"].as_array_mut().unwrap().push(json!({ "host": host, "http": http })),
        }
    }
    let ingress: networking::Ingress =
        from_value(json!({ "metadata": metadata(key, annotations), "spec": spec })).unwrap();
    Change::Ingress(key.clone(), Some(ingress.into()))
}

fn shop(annotations: Value) -> Change {
    ingress(&key("red", "shop"), &annotations, &[("one.test", "/", "a")])
}

fn nginx(annotations: &[(&str, &str)]) -> Value {
    let prefix = "nginx.ingress.kubernetes.io";
    annotations.iter().map(|(name, text)| (format!("{prefix}/{name}"), *text)).collect()
}

/// One for basic auth.
fn secret(key: &Key, exists: bool) -> Change {
    let data = [("auth".to_owned(), b"ann:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=".to_vec())];
    Change::SecretData(key.clone(), exists.then(|| Ok(data.into())))
}

fn weights(key: &Key, data: &[(&str, &str)]) -> Change {
    let data = BTreeMap::from_iter(data.iter().copied());
    let map = json!({ "metadata": metadata(key, &json!({})), "data": data });
    Change::Weights(key.clone(), Some(from_value::<core::ConfigMap>(map).unwrap().into()))
}

pub(super) fn service(key: &Key, port: u16) -> Change {
    let service = json!({ "spec": { "ports": [{ "port": port }] } });
    Change::Service(key.clone(), Some(from_value::<core::Service>(service).unwrap().into()))
}

#[test]
fn a_guard_of_traefik_closes_the_route() {
    let mut replica = Replica::new(false);
    replica.apply([shop(json!({ "ingress.kubernetes.io/auth-type": "basic" }))]);
    assert_eq!(replica.serves("one.test", "/").unwrap(), "red/shop splitway/closed=1");
}

#[test]
fn a_change_of_weights_leaves_the_table_as_it_is() {
    let mut replica = Replica::new(false);
    let before = replica.apply([shop(json!({ "splitway.io/split": "a=1, b=1" }))]).table();
    replica.apply([shop(json!({ "splitway.io/split": "a=3, b=1" }))]);
    assert!(Arc::ptr_eq(&before, &replica.table()));
    assert_eq!(replica.serves("one.test", "/").unwrap(), "red/shop red/a:80=0.75 red/b:80=0.25");
}

#[test]
fn replicas_that_saw_different_values_last_follow_the_leader() {
    let split = |text| shop(json!({ "splitway.io/split": text }));
    let stored = |leader: &Replica| {
        let (key, last_good) = leader.cluster.last_good().next().unwrap();
        Change::Stored(key, Some(last_good.clone()))
    };
    let served = |replica: &Replica| replica.serves("one.test", "/").unwrap();
    let (mut leader, mut follower) = (Replica::new(false), Replica::new(false));
    let before_the_typo = stored(leader.apply([split("b=1")]));
    follower.apply([split("c=1")]);
    leader.apply([split("c=?")]);
    assert_eq!(served(follower.apply([split("c=?"), before_the_typo])), "red/shop red/c:80=1");
    assert_eq!(served(follower.apply([stored(&leader)])), "red/shop red/b:80=1");
    assert_eq!(
        served(Replica::new(false).apply([split("c=?"), stored(&leader)])),
        "red/shop red/b:80=1"
    );
}

#[test]
fn a_mistyped_key_keeps_its_weights_until_it_is_mended_or_removed() {
    let weights = |data: Vec<_>| weights(&key("red", "w"), &data);
    let mut replica = Replica::new(false);
    replica.apply([shop(json!({})), weights(vec![("shop", "b=1")])]);
    let mut after = |data| replica.apply([weights(data)]).serves("one.test", "/").unwrap();
    assert_eq!(after(vec![("shpo", "b=1")]), "red/shop red/b:80=1");
    assert_eq!(after(vec![]), "red/shop red/a:80=1");
}

#[test]
fn a_mistyped_canary_annotation_keeps_its_weight() {
    let canary = |name: &str| {
        let prefix = "nginx.ingress.kubernetes.io/canary";
        ingress(
            &key("red", "c"),
            &json!({ prefix: "true", format!("{prefix}-{name}"): "25" }),
            &[("one.test", "/", "b")],
        )
    };
    let mut replica = Replica::new(false);
    replica.apply([shop(json!({})), canary("weight")]);
    replica.apply([canary("wieght")]);
    assert_eq!(replica.serves("one.test", "/").unwrap(), "red/shop red/a:80=0.75 red/b:80=0.25");
    assert!(replica.everything().1["red/c"].contains("did you mean `canary-weight`"));
}

#[test]
fn another_tenants_hostless_path_does_not_hide_the_owners() {
    let mut replica = Replica::new(false);
    replica.apply([
        ingress(&key("red", "i"), &json!({}), &[("one.test", "/web", "a"), ("", "/", "b")]),
        ingress(&key("blue", "ii"), &json!({}), &[("", "/api", "c")]),
    ]);
    assert_eq!(replica.serves("one.test", "/api").unwrap(), "red/i red/b:80=1");
}

#[test]
fn a_guarded_regular_expression_closes_all_that_it_could_match() {
    let guard = json!({ "nginx.ingress.kubernetes.io/auth-url": "http://auth" });
    let mut replica = Replica::new(false);
    replica.apply([
        shop(json!({})),
        ingress(&key("red", "admin"), &guard, &[("one.test", "/admin(/|$)(.*)", "a")]),
    ]);
    assert_eq!(replica.serves("one.test", "/admin/users").unwrap(), "red/admin splitway/closed=1");
}

#[test]
fn a_split_of_too_many_variants_is_refused() {
    let split: String = (0..32).map(|n| format!(", v{n}=0")).collect();
    let mut replica = Replica::new(false);
    replica.apply([shop(json!({ "splitway.io/split": format!("b=1{split}") }))]);
    assert!(replica.everything().1["red/shop"].contains("the most is 32"));
}
