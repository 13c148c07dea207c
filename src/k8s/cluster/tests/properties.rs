//! What only many runs can show: that working out a change alone gives what starting afresh would.

use std::fmt::Debug;
use std::mem::discriminant;

use proptest::prelude::*;
use proptest::sample::select;
use serde::de::DeserializeOwned;

use super::*;
use crate::k8s::objects::Class;
use crate::k8s::objects::gateway::{CONTROLLER, GatewayChange, GatewayService, Object};
use crate::model::{Kind, ObjectRef};
use crate::testing::seeded;

/// An object's new content, or `None` for its deletion.
#[derive(Clone, Debug)]
enum Edit {
    Secret(bool),
    Ingress(Option<(Value, Vec<Path>)>),
    Weights(Option<Vec<(&'static str, &'static str)>>),
    Service(Option<u16>),
    Class(Option<&'static str>),
    GatewayClass(Option<Value>),
    Gateway(Option<Value>),
    GatewayService(Option<u16>),
    Route(Option<Value>),
    Grant(Option<Value>),
}

impl Edit {
    fn change(&self, key: &Key) -> Change {
        fn object<S: Default + DeserializeOwned>(spec: &Option<Value>) -> Option<Object<S>> {
            let spec = from_value(spec.clone()?).unwrap();
            Some(Object { uid: "uid".into(), spec, ..Object::default() })
        }
        let own = key.clone();
        Change::Gateway(Box::new(match self {
            Self::Secret(exists) => return secret(key, *exists),
            Self::Ingress(Some((annotations, paths))) => return ingress(key, annotations, paths),
            Self::Ingress(None) => return Change::Ingress(own, None),
            Self::Weights(Some(data)) => return weights(key, data),
            Self::Weights(None) => return Change::Weights(own, None),
            Self::Service(Some(port)) => return service(key, *port),
            Self::Service(None) => return Change::Service(own, None),
            Self::Class(controller) => {
                let class =
                    |it: &str| Class { controller: it.into(), is_default: false, config_map: None };
                return Change::Class(own, controller.map(class));
            }
            Self::GatewayClass(spec) => GatewayChange::Class(own, object(spec)),
            Self::Gateway(spec) => GatewayChange::Gateway(own, object(spec)),
            Self::GatewayService(port) => {
                let (gateway, ports) = (own.clone(), port.map(|it| [(80, it)].into()));
                let service =
                    |ports| GatewayService { gateway, ports, addresses: vec![], digest: 0 };
                GatewayChange::Service(own, ports.map(service))
            }
            Self::Route(spec) => {
                GatewayChange::Route(ObjectRef::new(Kind::HttpRoute, key), object(spec))
            }
            Self::Grant(spec) => {
                GatewayChange::Grant(own, spec.clone().map(|it| from_value(it).unwrap()))
            }
        }))
    }
}

fn maybe<T: Clone + Debug + 'static>(values: Vec<T>) -> impl Strategy<Value = Option<T>> {
    prop::option::weighted(0.8, select(values))
}

/// The objects with which `red/main` is served.
fn gateway(from: &str, hostname: Option<&str>) -> [(Key, Edit); 3] {
    let allowed = json!({ "namespaces": { "from": from } });
    let listener = json!({ "name": "web", "port": 80, "protocol": "HTTP", "hostname": hostname, "allowedRoutes": allowed });
    let spec = json!({ "gatewayClassName": "ours", "listeners": [listener] });
    [
        (key("red", "main"), Edit::Gateway(Some(spec))),
        (key("red", "main"), Edit::GatewayService(Some(20000))),
        (key("", "ours"), Edit::GatewayClass(Some(json!({ "controllerName": CONTROLLER })))),
    ]
}

fn gateway_edits() -> impl Strategy<Value = (Key, Edit)> {
    let route = |(namespace, name)| {
        let backend = json!({ "namespace": namespace, "name": name, "port": 80 });
        let parent = json!({ "namespace": "red", "name": "main" });
        json!({ "parentRefs": [parent], "hostnames": ["one.test"], "rules": [{ "backendRefs": [backend] }] })
    };
    let routes = [("red", "a"), ("red", "b"), ("blue", "a")].map(route).to_vec();
    let from = json!({ "kind": "HTTPRoute", "namespace": "blue" });
    let mut others = vec![
        (key("red", "main"), Edit::Gateway(None)),
        (key("red", "main"), Edit::GatewayService(None)),
        (key("", "ours"), Edit::GatewayClass(None)),
        (key("", "ours"), Edit::GatewayClass(Some(json!({ "controllerName": "other" })))),
        (
            key("red", "g"),
            Edit::Grant(Some(json!({ "from": [from], "to": [{ "kind": "Service" }] }))),
        ),
        (key("red", "g"), Edit::Grant(None)),
    ];
    others.extend(
        [gateway("All", None), gateway("Same", None), gateway("All", Some("two.test"))].concat(),
    );
    let route = (select(NAMESPACES.to_vec()), maybe(routes));
    prop_oneof![
        select(others),
        route.prop_map(|(namespace, it)| (key(namespace, "i"), Edit::Route(it)))
    ]
}

fn edits() -> impl Strategy<Value = (Key, Edit)> {
    let (names, splits) =
        (|| select(vec!["i", "iii", "iiiii"]), ["a=1, b=1, c=2", "a=0, b=3, c=1"]);
    let keys = || {
        (select(NAMESPACES.to_vec()), names()).prop_map(|(namespace, name)| key(namespace, name))
    };
    let canary = |weight| json!({ "nginx.ingress.kubernetes.io/canary": "true", "nginx.ingress.kubernetes.io/canary-weight": weight });
    let annotations = select(vec![
        json!({}),
        json!({}),
        json!({ "splitway.io/split": splits[0] }),
        canary("10"),
        canary("95"),
        nginx(&[("canary", "true"), ("canary-weight", "50"), ("use-regex", "true")]),
        nginx(&[("use-regex", "true")]),
        nginx(&[("use-regex", "true"), ("server-alias", "two.test, three.test")]),
        json!({ "splitway.io/aliases": "two.test", "splitway.io/protocol": "http2" }),
        json!({ "splitway.io/www_redirect": "true" }),
        json!({ "splitway.io/basic_auth": "{users: users}", "splitway.io/path_type": "regex" }),
        json!({ "splitway.io/forward_auth": "{url: 'http://c'}" }),
    ]);
    let paths = vec!["/", "/", "/api", "/api", "/api.*", "/a(?!b)", "default"];
    let path = (select(HOSTS.to_vec()), select(paths), select(SERVICES.to_vec()));
    let ingress = prop::option::weighted(0.8, (annotations, prop::collection::vec(path, 1..3)));
    let data = prop::option::weighted(
        0.8,
        prop::collection::vec((names(), select(splits.to_vec())), 0..3),
    );
    let service = (select(NAMESPACES.to_vec()), select(SERVICES.to_vec()), maybe(vec![80, 81]));
    let controllers = vec!["splitway.io/ingress-controller", "example.com/other"];
    prop_oneof![
        1 => (select(NAMESPACES.to_vec()), any::<bool>())
            .prop_map(|(namespace, exists)| (key(namespace, "users"), Edit::Secret(exists))),
        8 => (keys(), ingress.prop_map(Edit::Ingress)),
        1 => (keys(), data.prop_map(Edit::Weights)),
        2 => service.prop_map(|(namespace, name, port)| (key(namespace, name), Edit::Service(port))),
        1 => maybe(controllers).prop_map(|it| (key("", "splitway"), Edit::Class(it))),
        4 => gateway_edits(),
    ]
}

/// Reads the Secrets that `replica` has come to want, and returns all that it then serves and reports.
fn outcome(replica: &mut Replica, objects: &[&(Key, Edit)]) -> impl PartialEq + Debug + use<> {
    let exists =
        |key: &Key| objects.iter().any(|it| it.0 == *key && matches!(it.1, Edit::Secret(true)));
    let unread = Vec::from_iter(replica.cluster.unread_secrets().map(|it| secret(it, exists(it))));
    let table = replica.apply(unread).table();
    let rules = table
        .routes
        .iter()
        .filter(|it| it.object.as_ref().is_some_and(|it| it.kind == Kind::HttpRoute));
    let rules = rules.flat_map(|route| &route.rules).map(|rule| {
        (
            rule.matches.clone(),
            Vec::from_iter(rule.plan.load().variants.iter().map(|it| it.backend.name.clone())),
        )
    });
    let ports = Vec::from_iter(table.gateway_ports().map(|it| it.declared.clone()));
    let status = |id| (replica.cluster.wanted_status(&id, &BTreeMap::new()), id);
    let statuses =
        replica.cluster.all_gateway_ids().into_iter().map(status).map(|(it, id)| (id, it));
    (replica.everything(), Vec::from_iter(rules), ports, BTreeMap::from_iter(statuses))
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_replica_that_saw_every_edit_agrees_with_one_that_starts_now(
        edits in prop::collection::vec(edits(), 1..40),
        share_hosts in prop::bool::weighted(0.2),
    ) {
        let (mut old, mut objects) = (Replica::new(share_hosts), Vec::<&(Key, Edit)>::new());
        let edits = [&gateway("All", None)[..], &edits].concat();
        for new @ (key, edit) in &edits {
            old.apply([edit.change(key)]);
            objects.retain(|it| (&it.0, discriminant(&it.1)) != (key, discriminant(edit)));
            objects.push(new);
            outcome(&mut old, &objects);
        }
        let expected = outcome(&mut old, &objects);
        let changes = || objects.iter().map(|(key, edit)| edit.change(key));
        let last_good = || old.cluster.last_good().map(|(id, it)| Change::Stored(id, Some(it.clone())));
        let mut new = Replica::new(share_hosts);
        new.apply(changes().rev().chain(last_good()).chain(old.stored_owners()));
        prop_assert_eq!(&outcome(&mut new, &objects), &expected);

        // One that started without the stored owners comes round once it reads them.
        let mut early = Replica::new(share_hosts);
        early.apply(last_good().chain(changes()));
        early.apply(old.stored_owners());
        prop_assert_eq!(&outcome(&mut early, &objects), &expected);

        // And no namespace is ever given another's Service.
        for served in old.everything().0.into_iter().flatten() {
            prop_assert!(!(served.contains("red/") && served.contains("blue/")), "{served}");
        }
    }

#[test]
    fn no_annotation_panics_or_takes_the_route_down(
        name in select(vec![
            "splitway.io/split", "splitway.io/sticky", "splitway.io/overrides", "splitway.io/cookie", "splitway.io/mirror",
            "splitway.io/request_headers", "splitway.io/x", "traefik.ingress.kubernetes.io/service-weights",
        ]),
        text in "([abc0-9=,;:%{}\\[\\]&*!'\" \n-]|to: |header|set|(?s:.)){0,16}",
    ) {
        let mut replica = Replica::new(false);
        replica.apply([shop(json!({ name: text }))]);
        prop_assert!(replica.serves("one.test", "/").is_some());
    }
}
