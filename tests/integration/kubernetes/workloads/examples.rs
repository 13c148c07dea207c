//! The files in `config/workloads`, and the commands in the docs, given to the real programs.

use std::fs;

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, Kubelet, ingress, program};
use crate::support::{Prometheus, get, until};

const EXAMPLES: &str = "config/workloads";
const WORKLOADS: [(&str, &str); 2] = [("Deployment", "shop"), ("StatefulSet", "store")];

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn objects(file: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&read(&format!("{EXAMPLES}/{file}"))).unwrap()
}

async fn kubectl(cluster: &Cluster, words: &[&str]) {
    program("kubectl", &[words, &["--namespace", &cluster.name]].concat()).await.success();
}

async fn apply(cluster: &Cluster, files: &[&str]) {
    let files = files.iter().map(|file| format!("{EXAMPLES}/{file}")).collect::<Vec<_>>().join(",");
    kubectl(cluster, &["apply", "--validate=strict", "--warnings-as-errors", "-f", &files]).await;
}

async fn both_reach(cluster: &Cluster, phase: &str) {
    for (kind, name) in WORKLOADS {
        until(&format!("{name} to be {phase}"), async || {
            let annotations = &cluster.get(kind, name).await["metadata"]["annotations"];
            annotations["splitway.io/rollout-phase"] == phase
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_examples_roll_out_and_the_guides_commands_mend_what_is_abandoned() {
    let cluster = Cluster::join().await;
    let _kubelet = Kubelet::start(&cluster).await;
    apply(&cluster, &["deployment.yaml", "statefulset.yaml"]).await;
    let replica = cluster.install(json!({"workloads": {"enabled": true}})).await.start().await;
    both_reach(&cluster, "promoted").await;
    let release = ["set", "image", "deployment/shop", "statefulset/store", "*=example:v2"];
    kubectl(&cluster, &release).await;
    both_reach(&cluster, "progressing").await;
    assert_eq!(replica.routes().await["problems"], json!([]));

    replica.stop_serving_webhook().await;
    drop(replica);
    let operations = read("docs/operations.md").replace("\\\n", "");
    let list = operations.lines().find(|line| line.starts_with("kubectl get ")).unwrap();
    assert_eq!(program("sh", &["-c", list]).await.success().matches(&cluster.name).count(), 2);
    let guide = read("docs/workloads.md").replace("\\\n", "");
    let (_, mending) = guide.split_once("## If Splitway is away").unwrap();
    for command in mending.lines().filter(|line| line.starts_with("kubectl ")) {
        program("sh", &["-c", &format!("{command} --namespace {}", cluster.name)]).await.success();
    }
    for (kind, name) in WORKLOADS {
        kubectl(&cluster, &["rollout", "status", kind, name, "--timeout=2m"]).await;
    }
    let pods = cluster.list("Pod").await;
    let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let images = Vec::from_iter(staying.map(|pod| &pod["spec"]["containers"][0]["image"]));
    assert_eq!(images, ["example:v2"; 5]);
}

/// Fills in the rule that an autoscaler names, as prometheus-adapter does.
fn adapters_query(autoscaler: &Value, namespace: &str) -> String {
    let metric = &autoscaler["spec"]["metrics"][0]["external"]["metric"];
    let rules = objects("prometheus-adapter.yaml")[0]["externalRules"].take();
    let rule = rules.as_array().unwrap().iter().find(|rule| rule["name"]["as"] == metric["name"]);
    let text = |field: &str| rule.unwrap()[field].as_str().unwrap();
    let mut labels = metric["selector"]["matchLabels"].as_object().unwrap().clone();
    labels.insert("namespace".to_owned(), json!(namespace));

    let matchers = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}")));
    let query = text("metricsQuery")
        .replace("<<.Series>>", text("seriesQuery"))
        .replace("<<.LabelMatchers>>", &matchers.join(","));
    labels.iter().fold(query, |query, (name, value)| {
        query.replace(&format!("<<.LabelValuesByName.{name}>>"), value.as_str().unwrap())
    })
}

/// Each example's query, after the name of the Deployment that it scales.
fn queries(namespace: &str) -> Vec<(String, String)> {
    let files = ["hpa.yaml", "hpa-two-services.yaml", "keda.yaml", "keda-two-services.yaml"];
    let query = |object: Value| {
        let query = match object["spec"]["triggers"][0]["metadata"]["query"].as_str() {
            Some(kedas) => kedas.replace("default", namespace),
            None => adapters_query(&object, namespace),
        };
        (object["spec"]["scaleTargetRef"]["name"].as_str().unwrap().to_owned(), query)
    };
    files.into_iter().flat_map(objects).map(query).collect()
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_autoscalers_queries_give_the_rate_over_all_replicas() {
    let cluster = Cluster::join().await;
    let _kubelet = Kubelet::start(&cluster).await;
    let files = ["deployment.yaml", "statefulset.yaml", "hpa.yaml", "hpa-two-services.yaml"];
    apply(&cluster, &files).await;
    let _pods = [cluster.service("api-v1", 1).await, cluster.service("api-v2", 1).await];
    let settings = [
        ("splitway.io/split", "api-v1=1, api-v2=0"),
        ("splitway.io/overrides", "[{header: x-for, equals: api-v2, to: api-v2}]"),
    ];
    cluster.apply(&ingress("api", "api.example.com", "api-v1", &settings)).await;
    let release = cluster.install(json!({"workloads": {"enabled": true}})).await;
    let replicas = [release.start().await, release.start().await];
    both_reach(&cluster, "promoted").await;
    for replica in &replicas {
        replica.routes_to("shop.example.com", "v1").await;
        replica.routes_to("store.example.com", "v1").await;
    }

    let [a, b] = replicas.each_ref().map(|replica| replica.address("metrics"));
    let prometheus = Prometheus::scraping(&[("splitway", "a", a), ("splitway", "b", b)]).await;
    let queries = queries(&cluster.name);
    for (_, query) in &queries {
        let both = query.replacen("sum(", "sum(count by (instance) (", 1) + " > bool 0)";
        until(&format!("{both} to be 2"), async || prometheus.value(&both).await == Some(2.0))
            .await;
    }
    // Requests in the last minute, so the rate does not depend on how fast they are sent.
    let traffic = [("shop", 240), ("store", 60), ("api-v1", 180), ("api-v2", 120)];
    for (name, requests) in traffic {
        let host = format!("{}.example.com", name.split('-').next().unwrap());
        for replica in replicas.iter().cycle().take(requests) {
            assert_eq!(replica.send(get("/").host(&host).header("x-for", name)).await.status, 200);
        }
    }
    for (target, query) in &queries {
        let rate = traffic.iter().find(|(name, _)| name == target).unwrap().1 as f64 / 60.0;
        until(&format!("{query} to be {rate}"), async || {
            prometheus.value(query).await.is_some_and(|found| (found / rate - 1.0).abs() < 0.1)
        })
        .await;
    }
}
