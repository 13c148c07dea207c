//! A body that is cut short reaches the other side as an error, never as a whole message.

use http_body_util::BodyExt;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use super::frames::{self, CANCEL, DATA, INTERNAL_ERROR, NO_ERROR};
use super::server::*;
use crate::support::*;

const HALVES: [&str; 2] =
    ["Content-Length: 10\r\n\r\nhello", "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"];

#[tokio::test]
async fn an_answer_cut_by_a_backend_of_http1_is_an_error() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    for front in Protocol::ALL {
        for half in HALVES {
            let mut client = client(&proxy, front).await;
            let (answer, server) = tokio::join!(client.open(get("/")), async {
                let mut server = backend.accept().await;
                server.head().await;
                server.send(format!("HTTP/1.1 200 OK\r\n{half}")).await;
                server
            });
            let mut body = answer.unwrap().into_body();
            assert_eq!(next_chunk(&mut body).await.unwrap(), "hello");
            drop(server);
            assert!(within("an error", body.collect()).await.is_err(), "{front:?} {half:?}");
        }
    }
}

#[tokio::test]
async fn an_answer_cut_by_a_backend_of_http2_is_an_error() {
    for front in Protocol::ALL {
        // Only END_STREAM completes a message, whatever the code (RFC 9113, section 8.1).
        for code in [Some(INTERNAL_ERROR), Some(CANCEL), Some(NO_ERROR), None] {
            let (backend, proxy) = by_hand(Protocol::Http2).await;
            let mut client = Wire::connect(proxy.address("http")).await;
            let half = async {
                let mut server = frames::accept(&backend).await;
                server.send(frames::head(&[(":status", "200")])).await;
                server.send(frames::frame(DATA, 0, b"hello")).await;
                server
            };
            let cut = async |server: &mut Wire| match code {
                Some(code) => server.send(frames::reset(code)).await,
                None => server.finish().await,
            };
            if front == Protocol::Http1 {
                client.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
                let (head, mut server) = tokio::join!(client.head(), half);
                cut(&mut server).await;
                assert!(client.body_of(head).await.is_none(), "code {code:?}");
            } else {
                // hyper's client would hide a reset with NO_ERROR.
                let (mut sender, connection) = h2::client::handshake(client.0).await.unwrap();
                tokio::spawn(connection);
                let request = http::Request::get("http://a/").body(()).unwrap();
                let (answer, _) = sender.send_request(request, true).unwrap();
                let (answer, mut server) = tokio::join!(within("an answer", answer), half);
                let mut body = answer.unwrap().into_body();
                assert_eq!(within("data", body.data()).await.unwrap().unwrap(), "hello");
                cut(&mut server).await;
                let end = within("an error", body.data()).await;
                assert!(matches!(end, Some(Err(_))), "code {code:?} gave {end:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_client_of_http10_is_reset_when_its_answer_is_cut() {
    let (backend, proxy) = by_hand(Protocol::Http1).await;
    let (mut client, mut server) = both_ends(&backend, &proxy, "GET / HTTP/1.0\r\n\r\n").await;
    server.head().await;
    server.send(format!("HTTP/1.1 200 OK\r\n{}", HALVES[1])).await;
    client.head().await;
    drop(server);
    // A plain close is how a whole answer ends here.
    assert!(within("a reset", client.0.read_to_end(&mut Vec::new())).await.is_err());
}

/// A backend that tells when a request has begun, and then how it ended.
async fn watching(
    protocol: Protocol,
) -> (RawBackend, Proxy, mpsc::UnboundedReceiver<&'static str>) {
    let (tell, told) = mpsc::unbounded_channel();
    let backend = RawBackend::scripted(move |mut wire| {
        let tell = tell.clone();
        async move {
            let is_whole = if protocol == Protocol::Http1 {
                let head = wire.head().await;
                tell.send("begun").unwrap();
                wire.body_of(head).await.is_some()
            } else {
                let mut connection = h2::server::handshake(wire.0).await.unwrap();
                let (request, _respond) = connection.accept().await.unwrap().unwrap();
                tokio::spawn(async move { connection.accept().await.map(drop) });
                tell.send("begun").unwrap();
                let mut body = request.into_body();
                loop {
                    match body.data().await {
                        Some(Ok(_)) => {}
                        end => break end.is_none(),
                    }
                }
            };
            tell.send(if is_whole { "whole" } else { "cut" }).unwrap();
        }
    })
    .await;
    let proxy = Proxy::start(&config(backend.address, protocol, "")).await;
    (backend, proxy, told)
}

#[tokio::test]
async fn an_upload_cut_by_a_client_of_http1_is_an_error() {
    for back in Protocol::ALL {
        for (half, then) in [(HALVES[0], None), (HALVES[1], None), (HALVES[1], Some("zz\r\n"))] {
            let (_backend, proxy, mut told) = watching(back).await;
            let mut client = Wire::connect(proxy.address("http")).await;
            client.send(format!("POST / HTTP/1.1\r\nHost: a\r\n{half}")).await;
            assert_eq!(within("the request", told.recv()).await, Some("begun"));
            match then {
                Some(bad_chunk) => client.send(bad_chunk).await,
                None => client.finish().await,
            }
            assert_eq!(within("its end", told.recv()).await, Some("cut"), "{back:?} {half:?}");
        }
    }
}

#[tokio::test]
async fn an_upload_cut_by_a_client_of_http2_is_an_error() {
    for back in Protocol::ALL {
        for code in [Some(CANCEL), Some(NO_ERROR), None] {
            let (_backend, proxy, mut told) = watching(back).await;
            let mut client = frames::connect(&proxy).await;
            let head =
                [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")];
            client.send([frames::head(&head), frames::frame(DATA, 0, b"hello")].concat()).await;
            assert_eq!(within("the request", told.recv()).await, Some("begun"));
            match code {
                Some(code) => client.send(frames::reset(code)).await,
                None => client.finish().await,
            }
            assert_eq!(within("its end", told.recv()).await, Some("cut"), "{back:?} {code:?}");
        }
    }
}
