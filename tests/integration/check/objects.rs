//! What `splitway check` says of Ingresses, workloads and weights.

use serde_json::{Value, json};

use crate::support::*;

/// One of ingress-nginx's class, for `NAME.test/`. A name with no slash is that controller's.
pub(super) fn ingress(name: &str, annotations: &[(&str, &str)]) -> String {
    let annotations = annotations.iter().map(|(name, text)| {
        let prefix = if name.contains('/') { "" } else { "nginx.ingress.kubernetes.io/" };
        format!("    {prefix}{name}: {}\n", json!(text))
    });
    format!(
        "---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {name}
  annotations:
{}spec:
  ingressClassName: nginx
  rules:
  - host: {name}.test
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service:
            name: {name}
            port:
              number: 80
",
        String::from_iter(annotations)
    )
}

pub(super) fn object(version: &str, kind: &str, name: &str, metadata: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}, {metadata}}}\n{rest}\n"
    )
}

fn weights(data: &str) -> String {
    object(
        "v1",
        "ConfigMap",
        "weights",
        "labels: {splitway.io/weights: 'true'}",
        &format!("data: {data}"),
    )
}

pub(super) async fn check(yaml: &str, flags: &[&str]) -> Output {
    let dir = Dir::new();
    dir.write("shop.yaml", yaml);
    run(splitway(&["check", "shop.yaml"]).args(flags).current_dir(dir.root())).await
}

/// Some line has this label and all of the phrases.
#[track_caller]
pub(super) fn assert_says(output: &Output, label: &str, phrases: &[&str]) {
    let mut lines = output.stdout.lines().filter(|line| line.trim_start().starts_with(label));
    let found = lines.any(|line| phrases.iter().all(|phrase| line.contains(phrase)));
    assert!(found, "no `{label}` with {phrases:?}:\n{}\n{}", output.stdout, output.stderr);
    assert_eq!(output.code, Some(i32::from(label == "blocks")), "{}", output.stdout);
}

#[tokio::test]
async fn an_annotation_that_works_is_shown_with_its_setting() {
    let annotations = [("proxy-body-size", "8m"), ("proxy-buffer-size", "8k")];
    let output = check(&ingress("shop", &annotations), &[]).await;
    assert!(output.stdout.starts_with("Ingress default/shop (shop.yaml:2): ready"), "{output:?}");
    assert_says(&output, "", &["proxy-body-size → max_body_size"]);
    assert_says(&output, "works", &["proxy-buffer-size", "no meaning here"]);
}

#[tokio::test]
async fn what_is_unsupported_blocks_until_it_is_listed_as_safe() {
    for name in ["server-snippet", "custom-http-errors", "auth-unheard-of"] {
        let yaml = ingress("shop", &[(name, "404")]);
        assert_says(&check(&yaml, &[]).await, "blocks", &[name]);
        assert_says(&check(&yaml, &["--ignore-annotation", name]).await, "differs", &[name]);
    }
}

#[tokio::test]
async fn an_invalid_value_blocks_and_is_not_said_to_work() {
    for (name, text) in [
        ("whitelist-source-range", "10.0.0.0/33"),
        ("proxy-body-size", "large"),
        ("splitway.io/split", "shop=x"),
        ("splitway.io/stiky", "ip"),
    ] {
        let output = check(&ingress("shop", &[(name, text)]), &[]).await;
        assert_says(&output, "blocks", &[name]);
        assert_eq!(output.stdout.lines().filter(|it| it.contains(name)).count(), 1, "{output:?}");
    }
}

#[tokio::test]
async fn every_blocker_is_listed() {
    let names: Vec<_> = (0..15).map(|index| format!("auth-unheard-of-{index}")).collect();
    let annotations: Vec<_> = names.iter().map(|name| (&**name, "on")).collect();
    let output = check(&ingress("shop", &annotations), &[]).await;
    assert_eq!(output.stdout.matches("  blocks ").count(), names.len(), "{output:?}");
}

#[tokio::test]
async fn a_path_that_cannot_be_served_blocks() {
    let look_ahead = ingress("shop", &[("use-regex", "true")]).replace("path: /", "path: /(?!a)");
    assert_says(&check(&look_ahead, &[]).await, "blocks", &["(?!a)"]);
    let rivals = ingress("shop", &[]) + &ingress("late", &[]).replace("late.test", "shop.test");
    assert_says(&check(&rivals, &[]).await, "blocks", &["older Ingress default/shop"]);
}

#[tokio::test]
async fn a_refused_auth_url_names_the_flag_that_allows_it() {
    let yaml = |url| ingress("shop", &[("auth-url", url)]);
    for (url, destination) in [
        ("http://login.auth.svc.cluster.local:4180/check", "auth/login"),
        ("https://login.example.com/check", "login.example.com"),
    ] {
        let flag = format!("--allow-destination {destination}");
        assert_says(&check(&yaml(url), &[]).await, "blocks", &[&flag]);
        check(&yaml(url), &["--allow-destination", destination]).await.success();
    }
    check(&yaml("http://login.default.svc:4180/check"), &[]).await.success();
}

#[tokio::test]
async fn services_are_assumed_unless_they_are_given() {
    let yaml = ingress("shop", &[("splitway.io/split", "shop=9, next=1")]);
    assert_says(&check(&yaml, &[]).await, "works", &["splitway.io/split"]);
    let service =
        |port| object("v1", "Service", "shop", "", &format!("spec: {{ports: [{{port: {port}}}]}}"));
    check(&(service(80) + &yaml), &[]).await.success();
    assert_says(&check(&(service(81) + &yaml), &[]).await, "blocks", &["no TCP port 80"]);
}

#[tokio::test]
async fn secrets_are_assumed_unless_they_are_given() {
    let basic = [("auth-type", "basic"), ("auth-secret", "keys")];
    let by_key = [basic[0], basic[1], ("auth-secret-type", "auth-map")];
    let mutual = [
        ("backend-protocol", "HTTPS"),
        ("proxy-ssl-secret", "default/keys"),
        ("proxy-ssl-verify", "on"),
    ];
    let secret = |data: Value| object("v1", "Secret", "keys", "", &format!("stringData: {data}"));
    let (certificate, ca) = (Certificate::new(&["shop.test"]), Certificate::authority_pem());
    let identity =
        json!({ "tls.crt": certificate.pem, "tls.key": certificate.key_pem, "ca.crt": ca });
    let hash = "{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=";
    for (yaml, good) in [
        (ingress("shop", &basic), json!({ "auth": format!("ann:{hash}") })),
        (ingress("shop", &by_key), json!({ "ann": hash })),
        (ingress("shop", &[("auth-tls-secret", "default/keys")]), json!({ "ca.crt": ca })),
        (ingress("shop", &mutual), identity.clone()),
        (ingress("shop", &[]) + "  tls: [{secretName: keys}]\n", identity),
    ] {
        check(&yaml, &[]).await.success();
        check(&(secret(good) + &yaml), &[]).await.success();
        let output = check(&(secret(json!({ "other": "$9$hunter2" })) + &yaml), &[]).await;
        assert_says(&output, "blocks", &["keys"]);
        assert!(!output.stdout.contains("hunter2"), "{output:?}");
    }
}

#[tokio::test]
async fn a_canary_passes_with_or_without_its_main_ingress() {
    let canary = ingress("next", &[("canary", "true"), ("canary-weight", "5")]);
    let canary = canary.replace("next.test", "shop.test");
    assert_says(&check(&canary, &[]).await, "differs", &["not in the input"]);
    let both = check(&(canary.clone() + &ingress("shop", &[])), &[]).await.success();
    assert!(!both.contains("not in the input"), "{both}");
    let elsewhere = canary.replace("path: /", "path: /other") + &ingress("shop", &[]);
    assert_says(&check(&elsewhere, &[]).await, "blocks", &["its canary gets nothing"]);
}

#[tokio::test]
async fn a_canarys_own_settings_are_not_said_to_be_served() {
    let annotations = [("canary", "true"), ("proxy-body-size", "8m"), ("load-balance", "ewma")];
    let output = check(&ingress("next", &annotations), &[]).await;
    assert_says(&output, "works", &["proxy-body-size: a canary has its main Ingress's"]);
    assert_says(&output, "differs", &["load-balance"]);
}

#[tokio::test]
async fn namespaces_share_a_host_only_under_ingress_nginx() {
    let other = ingress("shop", &[]).replace("metadata:", "metadata:\n  namespace: other");
    let yaml = ingress("shop", &[]) + &other.replace("path: /", "path: /other");
    check(&yaml, &[]).await.success();
    let yaml = yaml.replace("ClassName: nginx", "ClassName: edge");
    assert_says(&check(&yaml, &[]).await, "blocks", &["belongs to"]);
    let controller = "spec: {controller: k8s.io/ingress-nginx}";
    let class = object("networking.k8s.io/v1", "IngressClass", "edge", "", controller);
    check(&(yaml + &class), &[]).await.success();
}

#[tokio::test]
async fn weights_are_checked_alone_and_against_their_ingress() {
    assert_says(&check(&weights("{shop: 'a=9, b=1'}"), &[]).await, "works", &["shop"]);
    assert_says(&check(&weights("{shop: 'a=90%, b=5%'}"), &[]).await, "blocks", &["95"]);
    let with_ingress = |data| ingress("shop", &[]) + &weights(data);
    check(&with_ingress("{shop: 'shop=9, b=1'}"), &[]).await.success();
    let unused = with_ingress("{shop: 'shop=9, b=1; c=1, d=1'}");
    assert_says(&check(&unused, &[]).await, "blocks", &["applies to no path"]);
    let typo = with_ingress("{shpo: 'shop=9, b=1'}");
    assert_says(&check(&typo, &[]).await, "blocks", &["shpo", "did you mean `shop`"]);
}

#[tokio::test]
async fn a_workloads_annotations_are_checked() {
    for kind in ["Deployment", "StatefulSet"] {
        let check = async |annotation: &str, replicas: u8| {
            let metadata = format!("annotations: {{splitway.io/{annotation}}}");
            let spec = format!(
                "spec: {{replicas: {replicas}, strategy: {{rollingUpdate: {{maxSurge: 0}}}}}}"
            );
            check(&object("apps/v1", kind, "shop", &metadata, &spec), &[]).await
        };
        assert_says(&check("rollout: '{steps: [1, 5]}'", 3).await, "works", &["rollout"]);
        assert_says(&check("rollout: '{stpes: [1]}'", 3).await, "blocks", &["stpes"]);
        assert_says(&check("rolout: 'true'", 3).await, "blocks", &["did you mean `rollout`"]);
        assert_says(&check("rollout: 'true'", 1).await, "differs", &["unjudged"]);
    }
}

#[tokio::test]
async fn json_has_the_same_findings() {
    let shop = ingress("shop", &[("server-snippet", "deny all;")]);
    let output =
        check(&(shop + &ingress("web", &[("splitway.io/sticky", "ip")])), &["--json"]).await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(output.code, Some(1));
    assert_eq!(report["summary"], json!({ "ready": 1, "differs": 0, "blocked": 1 }));
    let shop = &report["objects"][0];
    assert_eq!(
        json!([shop["name"], shop["file"], shop["line"]]),
        json!(["default/shop", "shop.yaml", 2])
    );
    assert_eq!(shop["blocks"][0]["reason"], "RouteClosed");
    assert_eq!(report["objects"][1]["works"], json!([{ "subject": "splitway.io/sticky" }]));
}

#[tokio::test]
async fn a_users_text_can_neither_steer_the_terminal_nor_forge_a_line() {
    let yaml = ingress("shop", &[("proxy-body-size", "\x1b[2J\nforged")]);
    let yaml = yaml.replacen("name: shop", r#"name: "a\e[2J\nforged""#, 1);
    let refused = object("v1", "Service", "shop", r#"labels: {"\e[2J\nforged": 1}"#, "");
    for (yaml, flags) in [(&yaml, &[][..]), (&yaml, &["--json"]), (&refused, &[])] {
        let Output { stdout, stderr, .. } = check(yaml, flags).await;
        let all = stdout + &stderr;
        let is_forged = |line: &str| line.trim_start_matches([' ', '│']).starts_with("forged");
        assert!(
            all.contains("forged") && !all.contains('\x1b') && !all.lines().any(is_forged),
            "{all}"
        );
    }
}

#[tokio::test]
async fn a_problem_counts_against_the_annotation_at_fault_whatever_its_words_name() {
    let beaten = [("proxy-body-size", "8m"), ("splitway.io/max-body-size", "1MiB")];
    let output = check(&ingress("shop", &beaten), &[]).await;
    assert_says(&output, "differs", &["proxy-body-size"]);
    assert_says(&output, "works", &["splitway.io/max-body-size"]);

    let api = "      - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}\n";
    let idle = ingress("shop", &[("splitway.io/overrides", "[{header: x-beta, to: next}]")]) + api;
    let output = check(&idle, &[]).await;
    assert_says(&output, "blocks", &["applies to no path"]);
    assert!(!output.stdout.contains("works"), "{output:?}");
}

#[tokio::test]
async fn an_annotation_gets_the_message_that_the_file_would() {
    for (key, yaml, toml, message) in [
        ("client_limits", "{per_second: 0}", "{per_second = 0}", "write a whole number above 0"),
        ("client_limits", "{per_secnd: 1}", "{per_secnd = 1}", "did you mean `per_second`?"),
        ("client_limits", "{burst: 3}", "{burst = 3}", "this limits nothing"),
        ("client_limits", "{burst: -3}", "{burst = -3}", "a whole number from 0 to 65535"),
        ("allow", "[]", "[]", "`allow` is empty"),
        ("basic_auth", "{realm: x}", "{realm = 'x'}", "`users` is missing: add it"),
        (
            "client_certificate",
            "{ca: a, verify: optinal}",
            "{ca = 'a', verify = 'optinal'}",
            "did you mean `optional`?",
        ),
        (
            "timeouts",
            "{respons: 5s}",
            "{respons = '5s'}",
            "unknown key `respons`: did you mean `response`?",
        ),
        ("timeouts", "5s", "'5s'", "does not fit here: write a table"),
        ("failover", "maybe", "'maybe'", "does not fit here: write true or false"),
        ("retries", "{attempts: 0}", "{attempts = 0}", "a whole number from 1 to 255"),
        ("hsts", "{max_aeg: 1d}", "{max_aeg = '1d'}", "did you mean `max_age`?"),
        ("rollout", "{to: b, stesp: [5]}", "{to = 'b', stesp = [5]}", "did you mean `steps`?"),
    ] {
        let name = format!("splitway.io/{key}");
        assert_says(
            &check(&ingress("shop", &[(&name, yaml)]), &[]).await,
            "blocks",
            &[&name, message],
        );

        let dir = Dir::new();
        let route = "[backends.a]\nendpoints = ['127.0.0.1:1']\n[routes.shop]\nbackend = 'a'";
        dir.write("shop.toml", &format!("{route}\n{key} = {toml}\n"));
        let output = run(splitway(&["check", "shop.toml"]).current_dir(dir.root())).await;
        let words = Vec::from_iter(output.stderr.split_whitespace().filter(|word| *word != "│"));
        assert!(words.join(" ").contains(message), "{output:?}");
    }
}

#[tokio::test]
async fn a_switch_takes_a_boolean_in_any_of_yamls_spellings() {
    for name in ["splitway.io/tls", "splitway.io/hsts"] {
        for text in ["true", "\"true\"", "'false'", "yes", " off\r\n"] {
            check(&ingress("shop", &[(name, text)]), &[]).await.success();
        }
        let output = check(&ingress("shop", &[(name, "[true]")]), &[]).await;
        assert_says(&output, "blocks", &[name, "write a table", "line 1, column 1"]);
    }
}

#[tokio::test]
async fn what_closes_a_route_is_the_first_blocker() {
    let annotations = [("splitway.io/stiky", "ip"), ("splitway.io/allow", "10.0.0.0/33")];
    let output = check(&ingress("shop", &annotations), &[]).await;
    let places = ["10.0.0.0/33", "stiky"].map(|text| output.stdout.find(text));
    assert!(places[0].is_some() && places.is_sorted(), "{output:?}");
}

#[tokio::test]
async fn a_guard_that_closes_a_whole_host_blocks_its_other_ingresses() {
    let beside =
        ingress("api", &[]).replace("api.test", "shop.test").replace("path: /", "path: /v1");
    for (name, text, blocked) in [
        ("server-snippet", "deny all;", 2),
        ("splitway.io/client_certificate", "{ca: ca, whole_host: true, verfy: report}", 2),
        ("splitway.io/client_certificate", "{ca: wholesale-ca, verfy: report}", 1),
    ] {
        let output = check(&(ingress("shop", &[(name, text)]) + &beside), &["--json"]).await;
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(report["summary"]["blocked"], blocked, "{report}");
        assert_eq!(output.stdout.contains("the Ingress default/shop has a guard"), blocked == 2);
    }
}

#[tokio::test]
async fn the_urls_of_a_rollout_are_held_to_the_destination_policy() {
    let calls = [
        "webhooks: [{url: 'http://hooks.example.com/run', on: step}]",
        "checks: [{url: 'http://hooks.example.com', query: up, min: 1}]",
    ];
    for call in calls {
        let on_ingress =
            ingress("shop", &[("splitway.io/rollout", &format!("{{to: v2, {call}}}"))]);
        let metadata = format!("annotations: {{splitway.io/rollout: \"{{{call}}}\"}}");
        let spec = "spec: {replicas: 4, selector: {}, template: {}}";
        for yaml in [on_ingress, object("apps/v1", "Deployment", "shop", &metadata, spec)] {
            assert_says(
                &check(&yaml, &[]).await,
                "blocks",
                &["--allow-destination hooks.example.com"],
            );
            check(&yaml, &["--allow-destination", "*.example.com"]).await.success();
            check(&yaml.replace("hooks.example.com", "hooks"), &[]).await.success();
        }
    }
}
