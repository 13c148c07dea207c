//! Fields that follow a body.

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::server::*;
use crate::support::*;

pub fn ending_with(body: Body, name: &'static str, value: &str) -> Body {
    let trailers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
    body.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed_unsync()
}

fn signed() -> Body {
    let (feed, body) = channel();
    feed.send("hello");
    ending_with(body, "x-sum", "42")
}

/// Sends the body back with its trailers.
async fn mirror(request: Request<Incoming>) -> Response<Body> {
    let mut answer = echo(request).await;
    answer.headers_mut().insert("trailer", "x-sum".parse().unwrap());
    answer
}

#[tokio::test]
async fn trailers_cross_every_pairing_in_both_directions() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, mirror).await;
        let call = post("/", signed()).header("te", "trailers").header("trailer", "x-sum");
        let mut client = client(&proxy, front).await;
        let (head, body) = client.open(call).await.unwrap().into_parts();
        assert_eq!(head.headers["x-echo-te"], "trailers");
        assert_eq!(head.headers["x-echo-trailer"], "x-sum");
        let body = within("the body", body.collect()).await.unwrap();
        let sum = body.trailers().map(|trailers| trailers["x-sum"].to_str().unwrap());
        assert_eq!(sum, Some("42"), "{front:?} to {back:?}");
        assert_eq!(body.to_bytes(), "hello");
    }
}

#[tokio::test]
async fn a_client_that_did_not_ask_for_trailers_gets_a_whole_answer_without_them() {
    let backend = RawBackend::answering(
        "HTTP/1.1 200 OK\r\nTrailer: x-sum\r\nTransfer-Encoding: chunked\r\n\r\n\
         5\r\nhello\r\n0\r\nX-Sum: 42\r\n\r\n",
    )
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    let answer = Wire::ask(proxy.address("http"), "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    assert_eq!((&*answer.body, answer.header("x-sum"), answer.trailers.len()), ("hello", None, 0));
}

#[tokio::test]
async fn of_the_codings_that_a_client_takes_only_trailers_is_passed_on() {
    for back in Protocol::ALL {
        let (_backend, proxy) = proxied(back, report).await;
        let call = get("/").header("connection", "TE").header("te", "gzip;q=0.5, Trailers");
        assert_eq!(proxy.send(call).await.echoed("te"), Some("trailers"));
    }
}
