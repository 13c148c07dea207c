//! `undo` and `history` in a cluster, and a namespace's own notifications.

use std::sync::{Arc, Mutex};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{Fleet, HOST, declare, says};
use crate::support::cluster::{Cluster, ingress};
use crate::support::{full, run, splitway, until};

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn undo_moves_every_replica_back_and_the_history_says_who_asked() {
    let cluster = Cluster::join().await;
    let _pods = [cluster.service("v1", 1).await, cluster.service("v2", 1).await];
    let fleet = Fleet::start(&cluster, 2).await;
    let (name, rollout) =
        (format!("{}/shop", cluster.name), json!({"to": "v2", "skip_analysis": true}));
    declare(&cluster, "shop", &rollout).await;
    fleet.reaches("shop", "v2", "promoted").await;
    // The promotion is committed, so that the Ingress no longer names the old Service.
    cluster
        .apply(&ingress("shop", HOST, "v2", &[("splitway.io/rollout", &rollout.to_string())]))
        .await;
    let status =
        fleet.until("shop", "the commit", |it| says(&it["advice"], "can now be removed")).await;

    let advice = status["advice"].as_str().unwrap();
    let command = advice.split('`').find_map(|part| part.strip_prefix("splitway ")).unwrap();
    let said = run(&mut splitway(&Vec::from_iter(command.split(' ')))).await.success();
    assert!(said.contains("rolled back") && !said.contains("Waiting"), "{said}");
    fleet.assert_all_reach(HOST, "v1").await;

    let history = fleet.command(&["history", &name, "--json"]).finish().await.success();
    let release = &history.parse::<Value>().unwrap()["releases"][0];
    assert!(
        release["verdict"] == "undone" && says(&release["orders"][0]["by"], "admin"),
        "{release:#}"
    );
    fleet.assert_no_api_errors().await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_namespace_is_told_by_its_own_secret_under_the_destination_policy() {
    let cluster = Cluster::join().await;
    let _pods = [cluster.service("v1", 1).await, cluster.service("v2", 1).await];
    let events = Arc::<Mutex<Vec<Value>>>::default();
    let log = events.clone();
    let chat = cluster.service_with("chat", move |request: Request<Incoming>| {
        let log = log.clone();
        async move {
            let body = request.into_body().collect().await.unwrap().to_bytes();
            log.lock()
                .unwrap()
                .push(serde_json::from_slice::<Value>(&body).unwrap()["event"].take());
            Response::new(full(""))
        }
    });
    let chat = chat.await;
    for (name, url) in
        [("a", format!("http://{}/s3cret", chat.address)), ("b", "http://chat/".to_owned())]
    {
        let metadata = json!({"name": name, "labels": {"splitway.io/notify": "true"}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"url": url}});
        cluster.apply_json(secret).await;
    }
    let _fleet = Fleet::start(&cluster, 1).await;
    declare(&cluster, "shop", &json!({"to": "v2", "skip_analysis": true})).await;
    until("both messages", async || *events.lock().unwrap() == ["started", "promoted"]).await;
    let warning = cluster.warning("shop", "RolloutWebhookFailed").await["message"].take();
    assert!(says(&warning, "--allow-destination") && !says(&warning, "s3cret"), "{warning}");
}
