//! Server-sent events, and other answers that must not wait for their end.

use std::sync::{Arc, Mutex};

use super::server::*;
use crate::support::*;

#[tokio::test]
async fn the_head_and_each_event_arrive_before_the_next_is_sent() {
    for (front, back) in PAIRINGS {
        let (feed, body) = channel();
        let body = Arc::new(Mutex::new(Some(body)));
        let (_backend, proxy) = proxied(back, move |_| {
            let head = http::Response::builder().header("content-type", "text/event-stream");
            std::future::ready(head.body(body.lock().unwrap().take().unwrap()).unwrap())
        })
        .await;
        let mut client = client(&proxy, front).await;
        let mut events = client.open(get("/")).await.unwrap().into_body();
        for event in ["data: 1\n\n", ":\n", "data: 2\n\n"] {
            feed.send(event);
            assert_eq!(next_chunk(&mut events).await.unwrap(), event, "{front:?} to {back:?}");
        }
        drop(feed);
        assert_eq!(next_chunk(&mut events).await, None);
    }
}

#[tokio::test]
async fn an_open_stream_to_a_backend_of_http2_holds_up_no_other() {
    let (_backend, proxy) = proxied(Protocol::Http2, echo).await;
    let mut client = client(&proxy, Protocol::Http2).await;
    let (feed, body) = channel();
    let mut open = client.open(post("/", body)).await.unwrap().into_body();
    assert_eq!(client.send(post("/", full("other"))).await.text(), "other");
    feed.send("still");
    assert_eq!(next_chunk(&mut open).await.unwrap(), "still");
}
