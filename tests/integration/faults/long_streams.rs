//! Timeouts measure silence, so a stream that keeps moving may outlast them all.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::sleep;

use crate::support::*;

const PARTS: usize = 25;
const PAUSE: Duration = Duration::from_millis(100);
/// Far above `PAUSE`, and well below the length of a stream.
const LIMIT: &str = "1500ms";

fn timeouts(names: &[&str]) -> String {
    names.iter().fold("[timeouts]\n".to_owned(), |text, name| format!("{text}{name} = '{LIMIT}'\n"))
}

fn drip() -> Body {
    let (feed, body) = channel();
    tokio::spawn(async move {
        for _ in 0..PARTS {
            feed.send("x");
            sleep(PAUSE).await;
        }
    });
    body
}

async fn serve(request: Request<Incoming>) -> Response<Body> {
    match request.uri().path() {
        "/upload" => Response::new(full(request.collect().await.unwrap().to_bytes())),
        "/sized" => Response::builder().header("content-length", PARTS).body(drip()).unwrap(),
        "/echo" => echo(request).await,
        _ => Response::new(drip()),
    }
}

#[tokio::test]
async fn no_timeout_cuts_a_body_or_a_tunnel_that_keeps_moving() {
    let (backend, raw) = (Backend::start("v1", serve).await, RawBackend::start().await);
    let route = "[routes.bodies]\nhost = 'bodies.test'\nbackend = 'v1'\n";
    let all = timeouts(&[
        "handshake",
        "request_header",
        "client_idle",
        "backend_idle",
        "connect",
        "response",
        "stall",
        "stream_idle",
    ]);
    let proxy = &Proxy::start(&(raw.config() + &backend.toml() + route + &all)).await;
    let bodies = Protocol::ALL.into_iter().flat_map(|protocol| {
        let calls =
            [post("/upload", drip()), post("/echo", drip()), get("/sized"), get("/unsized")];
        calls.map(|call| async move {
            let mut client = Client::plain(proxy.address("http"), protocol).await;
            assert_eq!(client.send(call.host("bodies.test")).await.text(), "x".repeat(PARTS));
        })
    });
    let tunnels = async {
        let (mut up, mut down) =
            (super::tunnel(proxy, &raw).await, super::tunnel(proxy, &raw).await);
        for _ in 0..PARTS {
            for (from, to) in [(&mut up.0, &mut up.1), (&mut down.1, &mut down.0)] {
                from.send("x").await;
                assert_eq!(to.take(1).await.unwrap(), "x");
            }
            sleep(PAUSE).await;
        }
    };
    tokio::join!(join_all(bodies), tunnels);
}

#[tokio::test]
async fn an_open_ended_stream_may_be_silent_for_longer_than_stall() {
    let backend = RawBackend::start().await;
    let short = "[timeouts]\nstall = '200ms'\nclient_idle = '1s'\nbackend_idle = '200ms'";
    let proxy = Proxy::start(&(backend.config() + short)).await;
    let (mut tunnel, mut far_end) = super::tunnel(&proxy, &backend).await;
    let mut client = Client::plain(proxy.address("http"), Protocol::Http2).await;
    let (events, mut server) = tokio::join!(client.open(get("/")), async {
        let mut server = backend.accept().await;
        server.head().await;
        server.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").await;
        server
    });
    throughout(Duration::from_millis(1300), async || {
        assert_eq!(proxy.metrics().await.sum("splitway_tunnels_open"), 1.0);
    })
    .await;

    server.send("1\r\nx\r\n").await;
    assert_eq!(next_chunk(events.unwrap().body_mut()).await, Some(Bytes::from("x")));
    far_end.send("x").await;
    assert_eq!(tunnel.take(1).await.unwrap(), "x");
}
