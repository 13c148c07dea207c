use serde_json::{Value, from_value, json};

use super::template::Template;
use super::{
    Dependent, Deployment, GATE, HASH_LABEL, HELD, Input, MARK, Manifest, ORIGINAL_STRATEGY,
    WorkloadSpec, wire,
};

fn deployment(metadata: Value, spec: Value) -> Deployment {
    let object: wire::Deployment =
        from_value(json!({ "metadata": metadata, "spec": spec })).unwrap();
    match Manifest::from(object).workload.unwrap().spec {
        WorkloadSpec::Deployment(deployment) => deployment,
        WorkloadSpec::StatefulSet(_) => panic!("not a Deployment"),
    }
}

#[test]
fn a_digest_follows_every_field_but_the_hash_and_the_mark() {
    let digest = |metadata: Value, spec: Value| {
        from_value::<Template>(json!({ "metadata": metadata, "spec": spec })).unwrap().digest
    };
    let labels = json!({ "app": "shop" });
    let plain = digest(json!({ "labels": labels }), json!({}));
    for same in [
        json!({ "labels": { "pod-template-hash": "a", "app": "shop" } }),
        json!({ "labels": labels, "annotations": { MARK: "true" } }),
        json!({ "labels": labels, "annotations": {}, "creationTimestamp": null }),
        json!({ "labels": labels, "annotations": null }),
    ] {
        assert_eq!(digest(same, json!({})), plain);
    }
    assert_ne!(digest(json!({ "labels": labels, "annotations": { "a": "" } }), json!({})), plain);
    assert_ne!(digest(json!({ "labels": labels }), json!({ "ofANewerVersion": {} })), plain);
}

#[test]
fn limits_are_rounded_as_the_controller_rounds_them() {
    for (replicas, surge, unavailable, wanted) in [
        (10, json!(null), json!(null), (3, 2)),
        (2, json!("25%"), json!("25%"), (1, 0)),
        (3, json!(0), json!("10%"), (0, 1)),
        (3, json!("200%"), json!(5), (6, 3)),
        (0, json!("25%"), json!("25%"), (0, 0)),
    ] {
        let limits = json!({ "maxSurge": surge, "maxUnavailable": unavailable });
        let spec = json!({ "replicas": replicas, "strategy": { "rollingUpdate": limits } });
        let pods = deployment(json!({}), spec).strategy.fenceposts(replicas);
        assert_eq!(pods, wanted, "{replicas} {limits}");
    }
}

#[test]
fn a_pause_is_the_users_unless_it_is_splitways_alone() {
    let is_users = |annotations: Value, manager: &str| {
        let fields = json!([{ "manager": manager, "fieldsV1": { "f:spec": { "f:paused": {} } } }]);
        let metadata = json!({ "annotations": annotations, "managedFields": fields });
        deployment(metadata, json!({ "paused": true })).paused_by_user
    };
    assert!(!is_users(json!({ HELD: "true" }), "splitway"));
    assert!(is_users(json!({}), "splitway"));
    assert!(is_users(json!({ HELD: "true" }), "helm"));
    let applied = "kubectl.kubernetes.io/last-applied-configuration";
    assert!(is_users(json!({ HELD: "true", applied: r#"{"spec":{"paused":true}}"# }), "splitway"));
}

#[test]
fn a_limit_is_the_default_unless_a_manifest_is_known_to_state_it() {
    let field =
        json!({ "f:spec": { "f:strategy": { "f:rollingUpdate": { "f:maxUnavailable": {} } } } });
    let owned = |operation: &str| json!([{ "operation": operation, "fieldsV1": field }]);
    let strategy =
        |limit: Value| json!({ "strategy": { "rollingUpdate": { "maxUnavailable": limit } } });
    let applied = |limit| {
        let manifest = json!({ "spec": strategy(limit) }).to_string();
        json!({ "kubectl.kubernetes.io/last-applied-configuration": manifest })
    };
    let noted = |own: Value| json!({ "annotations": { ORIGINAL_STRATEGY: own.to_string() } });
    let limits =
        |surge: u32| json!({ "rollingUpdate": { "maxSurge": surge, "maxUnavailable": 3 } });
    for (metadata, limit, wanted) in [
        (json!({ "managedFields": owned("Update") }), json!("25%"), ((2, 2), true)),
        (json!({ "managedFields": owned("Apply") }), json!("25%"), ((2, 2), false)),
        (json!({ "annotations": applied(json!("25%")) }), json!("25%"), ((2, 2), false)),
        (noted(limits(5)), json!("00%"), ((2, 3), false)),
        (noted(limits(0)), json!("00%"), ((0, 3), false)),
        (noted(super::Strategy::Recreate.to_json()), json!("00%"), ((0, 8), false)),
        (noted(limits(5)), json!(0), ((2, 0), false)),
        (json!({}), json!("00%"), ((2, 2), true)),
    ] {
        let spec = deployment(metadata.clone(), strategy(limit));
        assert_eq!((spec.own_strategy.fenceposts(8), spec.has_default_limit), wanted, "{metadata}");
    }
}

#[test]
fn a_gated_pod_is_up_unless_something_else_keeps_it_from_being_ready() {
    let is_up = |gates: &[&str], conditions: &[(&str, bool, u8)]| {
        let owner = json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "u", "controller": true });
        let conditions = conditions.iter().map(|(name, holds, second)| {
            let (status, at) =
                (if *holds { "True" } else { "False" }, format!("2026-01-01T00:00:0{second}Z"));
            json!({ "type": name, "status": status, "lastTransitionTime": at })
        });
        let pod = json!({
            "metadata": { "labels": { HASH_LABEL: "h" }, "ownerReferences": [owner] },
            "spec": { "readinessGates": Vec::from_iter(gates.iter().map(|it| json!({ "conditionType": it }))) },
            "status": { "conditions": Vec::from_iter(conditions) },
        });
        Dependent::from(from_value::<wire::Pod>(pod).unwrap()).owned().unwrap().1.is_up
    };
    let (unready, started) = (("Ready", false, 0), ("ContainersReady", true, 1));
    assert!(is_up(&[GATE], &[unready, started]));
    assert!(
        is_up(&[GATE], &[unready, started, (GATE, true, 2)]),
        "its kubelet has yet to see the gate open"
    );
    assert!(!is_up(&[GATE], &[("Ready", false, 3), started, (GATE, true, 2)]), "its node is lost");
    assert!(!is_up(&[GATE], &[unready, ("ContainersReady", false, 0)]));
    assert!(!is_up(&[GATE, "example.com/balancer"], &[unready, started]));
    assert!(!is_up(&[], &[unready, started]));
}

#[test]
fn a_template_names_what_its_pods_read() {
    let container = json!({
        "image": "shop:v1",
        "envFrom": [{ "configMapRef": { "name": "a" } }],
        "env": [{ "name": "secret", "valueFrom": { "secretKeyRef": { "name": "c" } } }],
    });
    let volumes = json!([
        { "secret": { "secretName": "d" } },
        { "projected": { "sources": [{ "configMap": { "name": "b" } }] } },
    ]);
    let template: Template =
        from_value(json!({ "spec": { "containers": [container], "volumes": volumes } })).unwrap();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(Box::from);
    assert_eq!(
        *template.inputs,
        [Input::ConfigMap(a), Input::ConfigMap(b), Input::Secret(c), Input::Secret(d)]
    );
}
