//! What a backend learns of a request that came through a Service.

use serde_json::json;

use super::rig::*;
use crate::support::cluster::ingress;
use crate::support::{Protocol, get};

async fn assert_forwarded(endpoint: Endpoint, scheme: &str) {
    endpoint.leads_to(HOST, "v1").await;
    let port = endpoint.address.port().to_string();
    for protocol in Protocol::ALL {
        let answer = endpoint.connect(protocol).await.unwrap().send(get("/")).await;
        let got = (answer.echoed("x-forwarded-proto"), answer.echoed("x-forwarded-port"));
        assert_eq!(got, (Some(scheme), Some(&*port)), "{endpoint:?} over {protocol:?}");
    }
}

#[tokio::test]
#[ignore = "needs a node; tests/run node starts one"]
async fn the_forwarded_port_is_the_one_that_the_client_dialled() {
    let node = Node::join().await;
    node.deploy("v1").await;
    node.apply(&ingress("shop", HOST, "v1", &[])).await;
    let node_ports = json!({"http": 30080, "https": 30043});
    let service = json!({"nodePorts": node_ports, "loadBalancerSourceRanges": ["10.244.0.0/24"]});
    let mut splitway = node.install(json!({"service": service})).await;
    assert_eq!([splitway.http(), splitway.https()].map(|it| it.address.port()), [80, 443]);
    assert_forwarded(splitway.http(), "http").await;
    assert_forwarded(splitway.https(), "https").await;

    assert_forwarded(Endpoint::plain((NODE_ADDRESS, 30080)), "http").await;
    assert_forwarded(Endpoint::tls((NODE_ADDRESS, 30043)), "https").await;
    assert_forwarded(node.gateway("splitway", 8000, "v1").await, "http").await;

    splitway.upgrade(json!({"service": {"ports": {"http": 81, "https": 444}}})).await;
    assert_forwarded(splitway.http(), "http").await;
    assert_forwarded(splitway.https(), "https").await;
}
