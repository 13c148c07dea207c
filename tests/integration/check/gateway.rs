//! What `splitway check` says of the Gateway API's objects.

use super::objects::{assert_says, check};
use crate::support::*;

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    let version = "gateway.networking.k8s.io/v1";
    format!(
        "---\napiVersion: {version}\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n"
    )
}

fn core(kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\n{rest}\n")
}

fn gateway(listener: &str, more: &str) -> String {
    let spec = format!("gatewayClassName: any, listeners: [{{name: main, {listener}}}], {more}");
    object("Gateway", "name: web", &spec)
}

fn route(rule: &str) -> String {
    let spec = format!("parentRefs: [{{name: web}}], hostnames: [shop.test], rules: [{{{rule}}}]");
    object("HTTPRoute", "name: shop", &spec)
}

const HTTP: &str = "port: 80, protocol: HTTP";
const HTTPS: &str = "port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: shop}]}";
const TO_V1: &str = "backendRefs: [{name: v1, port: 80}]";
const CA: &str = "caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]";

fn policy() -> String {
    let target = "targetRefs: [{group: '', kind: Service, name: v1}]";
    object(
        "BackendTLSPolicy",
        "name: v1",
        &format!("{target}, validation: {{hostname: v1.test, {CA}}}"),
    )
}

fn listener_set(listener: &str) -> String {
    let spec = format!("parentRef: {{name: web}}, listeners: [{{name: own, {listener}}}]");
    object("ListenerSet", "name: team", &spec)
}

#[tokio::test]
async fn what_is_served_is_ready_alone_and_together() {
    let frontend = format!("tls: {{frontend: {{default: {{validation: {{{CA}}}}}}}}}");
    let cors = "filters: [{type: CORS, cors: {allowOrigins: ['*']}}]";
    let passthrough = "port: 8443, protocol: TLS, tls: {mode: Passthrough}";
    let parent = "parentRefs: [{kind: ListenerSet, name: team}]";
    let objects = [
        gateway(HTTPS, &format!("{frontend}, allowedListeners: {{namespaces: {{from: Same}}}}")),
        route(&format!("matches: [{{path: {{type: PathPrefix}}}}], {cors}, {TO_V1}")),
        listener_set(passthrough),
        object(
            "TLSRoute",
            "name: db",
            &format!("{parent}, hostnames: [db.test], rules: [{{{TO_V1}}}]"),
        ),
        policy(),
    ];
    for yaml in &objects {
        assert_says(&check(yaml, &[]).await, "1 checked", &["1 ready,"]);
    }
    let ca = format!("data: {{ca.crt: {:?}}}", Certificate::authority_pem());
    let all = objects.concat() + &core("ConfigMap", "ca", &ca);
    assert_says(&check(&all, &[]).await, "5 checked", &["5 ready,"]);
    let example = std::fs::read_to_string("config/gateway/shop.yaml").unwrap();
    assert_says(&check(&example, &[]).await, "2 checked", &["2 ready,"]);
}

#[tokio::test]
async fn what_a_status_would_refuse_blocks_with_its_reason() {
    let extension =
        "filters: [{type: ExtensionRef, extensionRef: {group: a.io, kind: Auth, name: a}}]";
    let by_label = "allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {a: b}}}}";
    let selective = gateway(&format!("{HTTP}, {by_label}"), "") + &route(TO_V1);
    assert_says(&check(&selective, &[]).await, "2 checked", &["2 ready,"]);
    for (yaml, phrase) in [
        (route(&format!("{extension}, {TO_V1}")), "rule 1: the filter ExtensionRef is not served"),
        (route("matches: [{path: {type: RegularExpression, value: '('}}]"), "rule 1"),
        (route(TO_V1) + &core("Service", "v1", "spec: {ports: [{port: 81}]}"), "no TCP port 80"),
        (gateway(&format!("{HTTP}, hostname: blog.test"), "") + &route(TO_V1), "hostname"),
        (selective + &core("Namespace", "default", ""), "no listener allows"),
        (gateway("port: 53, protocol: UDP", ""), "the listener main: UDP is not served"),
        (gateway(&HTTPS.replace("tls: {", "tls: {frontendValidation: {}, "), ""), "`tls.frontend`"),
        (gateway(HTTP, "addresses: [{value: 192.0.2.1}]"), "remove `addresses`"),
        (gateway(HTTPS, "") + &core("Secret", "shop", ""), "no `tls.crt`"),
        (gateway(HTTP, "") + &listener_set(HTTPS), "allowedListeners"),
        (policy() + &core("ConfigMap", "ca", "data: {ca.pem: x}"), "no `ca.crt`"),
    ] {
        assert_says(&check(&yaml, &[]).await, "blocks", &[phrase]);
    }
}

#[tokio::test]
async fn a_grant_is_assumed_aloud_until_the_input_has_one_in_that_namespace() {
    let shop = route("backendRefs: [{namespace: data, name: v1, port: 80}]");
    let with_grant = |namespace| {
        let from =
            format!("group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: {namespace}");
        let spec = format!("from: [{{{from}}}], to: [{{group: '', kind: Service}}]");
        shop.clone() + &object("ReferenceGrant", "name: in, namespace: data", &spec)
    };
    assert_says(&check(&shop, &[]).await, "differs", &["ReferenceGrant", "namespace data"]);
    assert_says(&check(&with_grant("other"), &[]).await, "blocks", &["no ReferenceGrant"]);
    assert_says(&check(&with_grant("default"), &[]).await, "1 checked", &["1 ready,"]);
}

#[tokio::test]
async fn what_is_ignored_differs_and_what_the_api_server_refuses_has_its_line() {
    let retrying = route(&format!("retry: {{attempts: 2}}, {TO_V1}"));
    assert_says(&check(&retrying, &[]).await, "differs", &["`retry` is ignored"]);
    let metadata = "name: db, annotations: {splitway.io/sticky: 'cookie:user'}";
    let spec = format!("parentRefs: [{{name: web}}], hostnames: [db.test], rules: [{{{TO_V1}}}]");
    let sticky = object("TLSRoute", metadata, &spec);
    assert_says(&check(&sticky, &[]).await, "differs", &["`cookie:user` has no effect"]);
    let raw = route(TO_V1) + &object("TCPRoute", "name: db", "");
    assert_says(&check(&raw, &[]).await, "Note", &["TCPRoutes are not served", "default/db"]);
    for (yaml, phrase) in [
        (
            route("backendRefs: [{name: v1}]"),
            "shop.yaml:5: a Service in `backendRefs` needs a `port`",
        ),
        (policy().replace("io/v1", "io/v1alpha3"), "convert it to `gateway.networking.k8s.io/v1`"),
        (policy().replace("TLSPolicy", "TLSPolcy"), "did you mean `BackendTLSPolicy`"),
        (gateway("protocol: HTTP", ""), "shop.yaml:5: a listener needs"),
        (gateway("port: http, protocol: HTTP", ""), "shop.yaml:2: the API server would refuse"),
    ] {
        let output = check(&yaml, &[]).await;
        assert!(output.code == Some(1) && output.stderr.contains(phrase), "{output:?}");
    }
}

#[tokio::test]
async fn a_gateways_broken_listener_keeps_its_host_and_stops_no_other_port() {
    let allowed = "allowedListeners: {namespaces: {from: Same}}";
    let frontend = format!("tls: {{frontend: {{default: {{validation: {{{CA}}}}}}}}}, {allowed}");
    let withdrawn = gateway(HTTPS, &frontend) + &core("ConfigMap", "ca", "data: {}");
    let output = check(&(withdrawn + &listener_set(HTTP)), &[]).await;
    assert!(output.stdout.contains("ListenerSet default/team (shop.yaml:12): ready"), "{output:?}");

    let pay = |mode| format!("port: 443, protocol: TLS, hostname: pay.test, tls: {{mode: {mode}}}");
    let both = format!("{HTTP}}}, {{name: pay, {}", pay("Terminate"));
    let taking = gateway(&both, allowed) + &listener_set(&pay("Passthrough"));
    assert_says(&check(&taking, &[]).await, "blocks", &["an earlier listener"]);
}
