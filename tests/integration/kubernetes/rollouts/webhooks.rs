//! Where an annotation may make the proxy call.

use serde_json::json;

use super::{Fleet, declare};
use crate::support::Backend;
use crate::support::cluster::Cluster;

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
