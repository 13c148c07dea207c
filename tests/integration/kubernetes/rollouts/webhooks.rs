//! Where an annotation may make the proxy call, and with whose credentials.

use http::{Request, Response};
use serde_json::json;

use super::{Fleet, declare};
use crate::support::cluster::Cluster;
use crate::support::{Backend, full};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_webhook_stays_in_its_namespace_unless_the_operator_allows_more() {
    let cluster = Cluster::join().await;
    let other = cluster.another_namespace().await;
    let _pods = [cluster.service("v1", 1).await, cluster.service("v2", 1).await];
    let (own, foreign) = (cluster.service("tests", 1).await, other.service("tests", 1).await);
    let local = Backend::echo("local").await;
    let urls = [
        ("own", "http://tests/run".to_owned()),
        ("foreign", format!("http://tests.{}.svc/run", other.name)),
        ("foreign-pod", format!("http://{}/run", foreign[0].address)),
        ("local", format!("http://{}/run", local.address)),
    ];
    for (name, url) in &urls {
        let webhooks = json!([{"url": url, "on": "start"}]);
        declare(&cluster, name, &json!({"to": "v2", "webhooks": webhooks})).await;
    }
    let values = json!({"config": Fleet::NO_DELAY, "watchNamespaces": [cluster.name, other.name]});
    let mut fleet = Fleet::of(cluster.install(values).await, 1).await;

    fleet.reaches("own", "v2", "progressing").await;
    for name in ["foreign", "foreign-pod", "local"] {
        assert_eq!(fleet.waits_for(name, "--allow-destination").await["weight"], 0.0);
    }
    assert_eq!([&own[0], &foreign[0], &local].map(Backend::requests), [1, 0, 0]);

    let allowed = format!("--allow-destination={}/tests,{}/32", other.name, local.address.ip());
    fleet.restart(1, &[&allowed]).await;
    for name in ["foreign", "local"] {
        fleet.reaches(name, "v2", "progressing").await;
    }
    assert!(foreign[0].requests() > 0 && local.requests() > 0);
    fleet.assert_no_api_errors().await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn credentials_come_only_from_a_secret_of_the_namespace_or_from_the_operator() {
    let cluster = Cluster::join().await;
    let other = cluster.another_namespace().await;
    let _pods = [cluster.service("v1", 1).await, cluster.service("v2", 1).await];
    let hook = Backend::start("hook", async |request: Request<_>| {
        let token = request.headers().get("authorization");
        let is_known = token.is_some_and(|it| it == "Bearer s3cret") || request.uri() == "/open";
        Response::builder().status(if is_known { 200 } else { 401 }).body(full("")).unwrap()
    })
    .await;
    let secret = |name: &str, token: &str| {
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"token": token},
            "metadata": {"name": name, "labels": {"splitway.io/credentials": "true"}}})
    };
    other.apply_json(secret("theirs", "s3cret")).await;
    let url = format!("http://{}/", hook.address);
    for (name, credentials) in [
        ("shop", json!({"secret": "hook"})),
        ("foreign", json!({"secret": format!("{}/theirs", other.name)})),
        ("file", json!({"token_file": "token"})),
    ] {
        let webhooks = json!([{"url": url, "on": "start", "credentials": credentials}]);
        declare(&cluster, name, &json!({"to": "v2", "webhooks": webhooks})).await;
    }
    declare(&cluster, "plain", &json!({"to": "v2"})).await;
    let defaults = format!("steps = [7]\nwebhooks = [{{ url = '{url}open', on = 'start' }}]");
    let config = format!("{}\n[rollout_defaults]\n{defaults}", Fleet::NO_DELAY);
    let values = json!({"config": config, "watchNamespaces": [cluster.name, other.name]});
    let mut fleet = Fleet::of(cluster.install(values).await, 1).await;

    // The operator's own webhook needs no `--allow-destination`, but lends that to no team.
    assert_eq!(fleet.reaches("plain", "v2", "progressing").await["weight"], 7.0);
    fleet.waits_for("shop", "--allow-destination").await;
    assert_eq!(hook.requests(), 1);

    fleet.restart(1, &[&format!("--allow-destination={}/32", hook.address.ip())]).await;
    fleet.waits_for("foreign", "in this namespace").await;
    assert!(fleet.status("file").await.is_null());
    fleet.waits_for("shop", "does not exist").await;
    let mut unlabelled = secret("hook", "s3cret");
    unlabelled["metadata"]["labels"].take();
    cluster.apply_json(unlabelled).await;
    fleet.waits_for("shop", "lacks the label").await;
    cluster.apply_json(secret("hook", "stale")).await;
    fleet.waits_for("shop", "401").await;
    cluster.apply_json(secret("hook", "s3cret\n")).await;
    let status = fleet.reaches("shop", "v2", "progressing").await;
    assert!(!format!("{status}{:?}", fleet.state("shop").await).contains("s3cret"));
}
