//! The templates under `config/analysis`, whose queries Flagger and Argo Rollouts judge a canary by.

use std::fs;
use std::time::Duration;

use http::Response;
use serde_json::Value;

use super::gateway::site::{Site, route};
use super::objects::{Object, canary, ingress};
use crate::support::*;

/// In place of a minute, so that a query soon forgets the traffic before.
const INTERVAL: &str = "2s";

/// The queries of each tool for the error rate and the duration, filled in as the tool would.
fn queries(namespace: &str) -> [[String; 2]; 2] {
    let read = |file: &str| -> Vec<Value> {
        let yaml = fs::read_to_string(format!("config/analysis/{file}.yaml")).unwrap();
        serde_saphyr::from_multiple(&yaml).unwrap()
    };
    let fill = |query: &Value| {
        let variables = [
            ("{{ namespace }}", namespace),
            ("{{ service }}", "shop"),
            (r#"{{ or interval "1m" }}"#, INTERVAL),
            ("{{ args.namespace }}", namespace),
            ("{{ args.canary-service }}", "shop-canary"),
            ("{{ args.interval }}", INTERVAL),
        ];
        let query = query.as_str().unwrap().to_owned();
        variables.iter().fold(query, |query, (name, value)| query.replace(name, value))
    };
    let (flagger, argo) = (read("flagger"), &read("argo-rollouts")[0]["spec"]["metrics"]);
    [
        [0, 1].map(|index| fill(&flagger[index]["spec"]["query"])),
        [0, 1].map(|index| fill(&argo[index]["provider"]["prometheus"]["query"])),
    ]
}

/// Answers with the status that the path names, and takes 600 ms if there is a query.
async fn obedient(request: http::Request<hyper::body::Incoming>) -> Response<Body> {
    if request.uri().query().is_some() {
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    Response::builder().status(&request.uri().path()[1..]).body(full("")).unwrap()
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_queries_tell_a_good_canary_from_a_failing_a_slow_and_an_idle_one() {
    let site = Site::start(1, &[]).await;
    let _pods = [
        site.service_with("shop-primary", obedient).await,
        site.service_with("shop-canary", obedient).await,
    ];
    let overrides = "[{header: x-canary, to: shop-canary}]";
    for object in [
        route("shop", &[("shop-primary", 100), ("shop-canary", 0)]).setting("overrides", overrides),
        ingress("shop", &["shop.test/ shop-primary"]),
        canary("shop-canary", &["shop.test/ shop-canary"]).nginx("canary-by-header", "x-canary"),
    ] {
        site.apply_json(object).await;
    }
    let (replica, door) = (&site.fleet.replicas[0], site.doors[0]);
    let to_canary = |target: &str| get(target).host("shop.test").header("x-canary", "always");
    let prometheus = Prometheus::scraping(&[("splitway", "a", replica.address("metrics"))]).await;
    let queries = queries(&site.name);
    // True if both tools get an error rate and a duration, and those pass `check`.
    let both_find = async |check: fn(f64, f64) -> bool| {
        for [errors, duration] in &queries {
            let values = prometheus.value(errors).await.zip(prometheus.value(duration).await);
            if !values.is_some_and(|(errors, duration)| check(errors, duration)) {
                return false;
            }
        }
        true
    };
    // The primary fails throughout, which must count for nothing.
    let fail_on_primary = async || door.send(get("/500").host("shop.test")).await.status == 500;
    let finds_nothing = async || {
        fail_on_primary().await;
        for query in queries.as_flattened() {
            if prometheus.ask("query?query", query).await["result"][0] != Value::Null {
                return false;
            }
        }
        true
    };
    until("the route to be served", fail_on_primary).await;
    assert!(finds_nothing().await);

    until("no errors behind the HTTPRoute", async || {
        fail_on_primary().await;
        for target in ["/200", "/404"] {
            door.send(to_canary(target)).await;
        }
        both_find(|errors, duration| errors == 0.0 && duration < 500.0).await
    })
    .await;
    until("a quarter to fail behind the Ingress", async || {
        for target in ["/200", "/404", "/200", "/503"] {
            replica.send(to_canary(target)).await;
        }
        both_find(|errors, _| (errors - 25.0).abs() < 3.0).await
    })
    .await;
    until("slow answers, and the errors to be forgotten", async || {
        door.send(to_canary("/200?slow")).await;
        both_find(|errors, duration| errors == 0.0 && duration > 500.0).await
    })
    .await;
    until("an idle canary to give no value", finds_nothing).await;
}
