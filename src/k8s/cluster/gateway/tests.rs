use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use crate::k8s::cluster::Cluster;
use crate::k8s::cluster::tests::{Replica, key, service};
use crate::k8s::objects::Change;
use crate::k8s::objects::gateway::{CONTROLLER, GatewayChange, GatewayService, Object};
use crate::k8s::options::Scope;
use crate::model::{Kind, ObjectRef};

const CHANGES: usize = 8;

fn object<S: Default + DeserializeOwned>(spec: Value) -> Option<Object<S>> {
    Some(Object { uid: "uid".into(), spec: from_value(spec).unwrap(), ..Object::default() })
}

/// A route is served, and has no fault, only with all of these.
fn change(number: usize) -> Change {
    let route = |name| {
        let parent = json!({ "namespace": "edge", "name": "main" });
        let rule = json!({ "backendRefs": [{ "namespace": "data", "name": "api", "port": 80 }] });
        let spec = json!({ "parentRefs": [parent, parent], "rules": [rule] });
        GatewayChange::Route(ObjectRef::new(Kind::HttpRoute, &key("shop", name)), object(spec))
    };
    Change::Gateway(Box::new(match number {
        0 => GatewayChange::Class(key("", "ours"), object(json!({ "controllerName": CONTROLLER }))),
        1 => {
            let from = json!({ "from": "Selector", "selector": { "matchLabels": { "a": "b" } } });
            let listener = json!({
                "name": "web", "port": 80, "protocol": "HTTP", "allowedRoutes": { "namespaces": from },
            });
            let spec = json!({ "gatewayClassName": "ours", "listeners": [listener] });
            GatewayChange::Gateway(key("edge", "main"), object(spec))
        }
        2 => GatewayChange::Namespace(key("", "shop"), Some([("a".into(), "b".into())].into())),
        3 => {
            let from = json!({ "kind": "HTTPRoute", "namespace": "shop" });
            let grant = json!({ "from": [from], "to": [{ "kind": "Service" }] });
            GatewayChange::Grant(key("data", "shop"), from_value(grant).ok())
        }
        4 => {
            let (gateway, ports) = (key("edge", "main"), [(80, 20000)].into());
            let service = GatewayService { gateway, ports, addresses: Vec::new(), digest: 0 };
            GatewayChange::Service(key("splitway", "main"), Some(service))
        }
        5 => route("web"),
        6 => route("old"),
        _ => return service(&key("data", "api"), 80),
    }))
}

proptest! {
    #[test]
    fn the_order_of_changes_does_not_matter(
        order in Just(Vec::from_iter(0..CHANGES)).prop_shuffle(),
    ) {
        let mut replica = Replica::new(false);
        let deletion = GatewayChange::Route(ObjectRef::new(Kind::HttpRoute, &key("shop", "old")), None);
        for change in order.into_iter().map(change).chain([Change::Gateway(Box::new(deletion))]) {
            replica.apply([change]);
        }
        let status = |id| replica.cluster.wanted_status(&id, &BTreeMap::new()).unwrap();
        let gateway = status(ObjectRef::new(Kind::Gateway, &key("edge", "main")));
        prop_assert_eq!(&gateway["listeners"][0]["attachedRoutes"], 1);
        let route = status(ObjectRef::new(Kind::HttpRoute, &key("shop", "web"))).to_string();
        prop_assert_eq!(route.matches("True").count(), 4, "{}", route);
        prop_assert_eq!(replica.cluster.problems().count(), 0);
        prop_assert_eq!(replica.table().gateway_ports().count(), 1);
    }
}

/// The route `red/app` is served, through a ListenerSet and under a policy, only with all of these.
fn change_of_set(number: usize) -> Change {
    let listener = |name, port| json!({ "name": name, "port": port, "protocol": "HTTP" });
    Change::Gateway(Box::new(match number {
        0 => {
            let from = json!({ "from": "Selector", "selector": { "matchLabels": { "a": "b" } } });
            let spec = json!({
                "gatewayClassName": "ours", "listeners": [listener("web", 80)],
                "allowedListeners": { "namespaces": from },
            });
            GatewayChange::Gateway(key("edge", "main"), object(spec))
        }
        1 => {
            let parent = json!({ "namespace": "edge", "name": "main" });
            let listeners = [listener("taken", 80), listener("own", 81)];
            let spec = json!({ "parentRef": parent, "listeners": listeners });
            GatewayChange::ListenerSet(key("red", "set"), object(spec))
        }
        2 => GatewayChange::Namespace(key("", "red"), Some([("a".into(), "b".into())].into())),
        3 => {
            let parent = json!({ "kind": "ListenerSet", "name": "set" });
            let rule = json!({ "backendRefs": [{ "name": "a", "port": 80 }] });
            let spec = json!({ "parentRefs": [parent], "rules": [rule] });
            GatewayChange::Route(ObjectRef::new(Kind::HttpRoute, &key("red", "app")), object(spec))
        }
        4 => {
            let target = json!({ "kind": "Service", "name": "a" });
            let validation =
                json!({ "hostname": "a.test", "caCertificateRefs": [{ "kind": "Pod" }] });
            let spec = json!({ "targetRefs": [target], "validation": validation });
            GatewayChange::TlsPolicy(key("red", "policy"), object(spec))
        }
        _ => return change(0),
    }))
}

proptest! {
    #[test]
    fn a_listener_set_and_a_policy_come_out_alike_in_any_order_and_leave_nothing_behind(
        order in Just(Vec::from_iter(0..6)).prop_shuffle(),
    ) {
        let mut replica = Replica::new(false);
        order.into_iter().for_each(|number| _ = replica.apply([change_of_set(number)]));
        let status = |kind, name| {
            let id = ObjectRef::new(kind, &key("red", name));
            replica.cluster.wanted_status(&id, &BTreeMap::new()).unwrap()
        };
        let listeners = &status(Kind::ListenerSet, "set")["listeners"];
        prop_assert_eq!(&listeners[0]["conditions"][0]["reason"], "HostnameConflict");
        prop_assert_eq!(&listeners[1]["attachedRoutes"], 1);
        let ancestors = &status(Kind::BackendTlsPolicy, "policy")["ancestors"];
        prop_assert_eq!(&ancestors[0]["ancestorRef"]["name"], "main");
        let plan = replica.table().routes[0].rules[0].plan.load_full();
        prop_assert!(plan.variants[0].backend.name.starts_with("red/a:80+"));

        let deletion = GatewayChange::ListenerSet(key("red", "set"), None);
        replica.apply([Change::Gateway(Box::new(deletion))]);
        prop_assert_eq!((replica.table().routes.len(), replica.cluster.problems().count()), (0, 0));
    }
}

#[test]
fn an_installation_with_another_controller_name_serves_and_reports_nothing() {
    let scope = Scope { gateway_controller: Some("example.com/inner".into()), ..Scope::default() };
    let mut replica = Replica::with(Cluster::new(scope));
    replica.apply((0..CHANGES).map(change));
    assert_eq!(replica.table().gateway_ports().count(), 0);
    assert!(replica.cluster.gateway_services().0.is_empty());
    for id in replica.cluster.all_gateway_ids() {
        assert_eq!(replica.cluster.wanted_status(&id, &BTreeMap::new()), None, "{id}");
    }
}

#[test]
fn the_gateways_of_a_refused_class_are_refused_too_and_keep_their_services() {
    let mut replica = Replica::new(false);
    replica.apply((0..CHANGES).map(change));

    let parameters = json!({ "kind": "ConfigMap", "name": "internal" });
    let class = object(json!({ "controllerName": CONTROLLER, "parametersRef": parameters }));
    replica.apply([Change::Gateway(Box::new(GatewayChange::Class(key("", "ours"), class)))]);
    assert_eq!(replica.table().gateway_ports().count(), 0);
    let id = ObjectRef::new(Kind::Gateway, &key("edge", "main"));
    let status = replica.cluster.wanted_status(&id, &BTreeMap::new()).unwrap();
    let accepted = &status["conditions"][0];
    assert_eq!([&accepted["status"], &accepted["reason"]], ["False", "InvalidParameters"]);
    assert_eq!(replica.cluster.gateway_services().0.len(), 1);

    replica.apply([change(0)]);
    assert_eq!(
        (replica.table().gateway_ports().count(), replica.cluster.problems().count()),
        (1, 0)
    );
}

#[test]
fn routes_with_the_same_settings_share_their_memory() {
    let mut replica = Replica::new(false);
    replica.apply((0..CHANGES).map(change));
    let policy = |route: usize| replica.table().routes[route].rules[0].plan.load().policy.clone();
    assert!(Arc::ptr_eq(&policy(0), &policy(1)));
}

#[test]
fn the_commands_see_the_routes_of_an_https_listener_though_they_read_no_secret() {
    let mut replica = Replica::with(Cluster::without_secrets(Scope::default()));
    replica.apply((0..CHANGES).map(change));
    let listener = json!({
        "name": "web", "port": 80, "protocol": "HTTPS", "tls": { "certificateRefs": [{ "name": "web" }] },
        "allowedRoutes": { "namespaces": { "from": "All" } },
    });
    let gateway = object(json!({ "gatewayClassName": "ours", "listeners": [listener] }));
    replica
        .apply([Change::Gateway(Box::new(GatewayChange::Gateway(key("edge", "main"), gateway)))]);
    let table = replica.table();
    assert_eq!((table.routes.len(), table.gateway_ports().count()), (2, 1));
    assert_eq!(replica.cluster.problems().count(), 0);
}
