//! gRPC: streams in both directions, and a status in the trailers or in the head alone.

use std::process::Command;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use super::server::*;
use super::trailers::ending_with;
use crate::support::*;

/// The service of `echo.proto`. Both directions carry one type, so it need not decode them.
async fn service(request: Request<Incoming>) -> Response<Body> {
    assert_eq!(request.headers()["te"], "trailers");
    let head = Response::builder().header("content-type", "application/grpc");
    if request.uri().path() == "/test.Echo/Refuse" {
        let head = head.header("grpc-status", "5").header("grpc-message", "no such note");
        return head.body(full("")).unwrap();
    }
    head.body(ending_with(echo(request).await.into_body(), "grpc-status", "0")).unwrap()
}

fn call(method: &str, body: Body) -> Call {
    let call = post(&format!("/test.Echo/{method}"), body);
    call.header("content-type", "application/grpc").header("te", "trailers")
}

fn note(text: &str) -> Vec<u8> {
    let length = text.len() as u8;
    [&[0, 0, 0, 0, length + 2, 0x0a, length], text.as_bytes()].concat()
}

#[tokio::test]
async fn messages_stream_both_ways_and_the_status_follows_them() {
    let (_backend, proxy) = proxied(Protocol::Http2, service).await;
    let mut client = client(&proxy, Protocol::Http2).await;
    let (feed, body) = channel();
    // The head comes before any message, as it does where the server speaks first.
    let mut answer = client.open(call("Chat", body)).await.unwrap().into_body();
    for text in ["one", "two", "three"] {
        feed.send(note(text));
        assert_eq!(next_chunk(&mut answer).await.unwrap(), note(text));
    }
    drop(feed);
    let rest = within("the trailers", answer.collect()).await.unwrap();
    assert_eq!(rest.trailers().unwrap()["grpc-status"], "0");
}

#[tokio::test]
async fn a_status_without_messages_stays_one_frame() {
    let (_backend, proxy) = proxied(Protocol::Http2, service).await;
    let mut client = client(&proxy, Protocol::Http2).await;
    let answer = client.open(call("Refuse", full(note("one")))).await.unwrap();
    assert_eq!(answer.headers()["grpc-status"], "5");
    assert!(answer.body().is_end_stream());
}

#[tokio::test]
#[ignore = "needs grpcurl; tests/run installs it"]
async fn grpcurl_is_served_plain_and_over_tls() {
    let backend = RawBackend::scripted(|wire| serve(wire.0, Protocol::Http2, service)).await;
    let dir = Dir::new();
    dir.write("echo.proto", include_str!("echo.proto"));
    dir.write("ca.pem", &Certificate::authority_pem());
    let certificate = Certificate::new(&["127.0.0.1"]).write(&dir, "own");
    let config = config(backend.address, Protocol::Http2, &certificate);
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    for (listener, flag) in [("http", "-plaintext"), ("https", "-cacert=ca.pem")] {
        let grpcurl = async |method: &str, notes: &str| {
            let mut command = Command::new("grpcurl");
            command.current_dir(proxy.dir.root()).args([flag, "-proto=echo.proto", "-d", notes]);
            run(command.arg(proxy.address(listener).to_string()).arg(format!("test.Echo/{method}")))
                .await
        };
        for (method, notes) in [("Say", r#"{"text":"a"}"#), ("Chat", r#"{"text":"a"}{"text":"b"}"#)]
        {
            assert_eq!(grpcurl(method, notes).await.success().replace([' ', '\n'], ""), notes);
        }
        let error = grpcurl("Refuse", "{}").await.stderr;
        assert!(error.contains("NotFound") && error.contains("no such note"), "{error}");
    }
}
