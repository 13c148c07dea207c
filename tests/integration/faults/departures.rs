//! An HTTP/1 client that leaves takes its request with it.

use tokio::io::{AsyncRead, AsyncWrite};

use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: shop.test\r\n\r\n";
const POST: &str = "POST / HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 2\r\n\r\nhi";
const HALF: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n";

async fn leaves<S>(mut client: Wire<S>, backend: &RawBackend, (request, answer): (&str, &str))
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    client.send(request).await;
    let mut server = backend.accept().await;
    server.message().await;
    if !answer.is_empty() {
        server.send(answer).await;
        client.head().await;
    }
    client.finish().await;
    assert_eq!(server.rest().await, "");
}

#[tokio::test]
async fn the_backend_is_let_go_before_or_during_the_answer() {
    let (dir, backend) = (Dir::new(), RawBackend::start().await);
    let config = Certificate::new(&["shop.test"]).write(&dir, "shop") + &backend.config();
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    for exchange in [(GET, ""), (POST, ""), (GET, HALF), (POST, HALF)] {
        leaves(Wire::connect(proxy.address("http")).await, &backend, exchange).await;
        let tls = handshake(proxy.address("https"), "shop.test", &[]).await;
        leaves(Wire::over(tls), &backend, exchange).await;
    }
    proxy.metric_becomes(r#"splitway_requests_total{code="499"}"#, 4.0).await;
}

#[tokio::test]
async fn a_request_that_comes_while_another_waits_is_served_next() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&backend.config()).await;
    let mut client = Wire::connect(proxy.address("http")).await;
    client.send(GET).await;
    let mut server = backend.accept().await;
    server.message().await;
    client.send(POST).await;
    server.send(HALF).await;
    let head = client.head().await;
    server.send("0\r\n\r\n").await;
    assert_eq!(client.body_of(head).await.unwrap().body, "hi");
    assert_eq!(server.message().await.body, "hi");
}
