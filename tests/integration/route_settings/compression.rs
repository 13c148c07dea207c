//! `compress`.

use std::io::{Read, Write};

use http::{Method, Request, Response};
use hyper::body::Incoming;

use crate::support::*;

const ENCODINGS: [&str; 3] = ["gzip", "br", "zstd"];

/// Long enough to be spliced if it were not compressed, and for several turns of an encoder.
fn page() -> String {
    (0..40_000).map(|number| format!("<li>{number}</li>")).collect()
}

/// Answers with the page, and with each `x-say-NAME` of the request as the header `NAME`.
async fn obedient(request: Request<Incoming>) -> Response<Body> {
    let mut answer =
        Response::new(full(if request.uri() == "/short" { "hello".into() } else { page() }));
    answer.headers_mut().insert("content-type", "Text/HTML; charset=utf-8".parse().unwrap());
    for (name, value) in request.headers() {
        match name.as_str().strip_prefix("x-say-") {
            Some("status") => *answer.status_mut() = value.to_str().unwrap().parse().unwrap(),
            Some(name) => drop(
                answer
                    .headers_mut()
                    .insert(name.parse::<http::HeaderName>().unwrap(), value.clone()),
            ),
            None => {}
        }
    }
    answer
}

async fn start(setting: &str) -> (Backend, Proxy) {
    let backend = Backend::start("v1", obedient).await;
    let proxy = Proxy::start(&format!("{}{setting}", backend.config())).await;
    (backend, proxy)
}

fn decode(encoding: &str, bytes: &[u8]) -> String {
    let mut decoder: Box<dyn Read> = match encoding {
        "gzip" => Box::new(flate2::read::GzDecoder::new(bytes)),
        "br" => Box::new(brotli::Decompressor::new(bytes, 4096)),
        _ => Box::new(zstd::Decoder::new(bytes).unwrap()),
    };
    let mut text = String::new();
    decoder.read_to_string(&mut text).unwrap();
    text
}

/// What a client can read of a body that has not ended.
fn decode_so_far(encoding: &str, bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    let mut decoder: Box<dyn Write> = match encoding {
        "gzip" => Box::new(flate2::write::GzDecoder::new(&mut text)),
        "br" => Box::new(brotli::DecompressorWriter::new(&mut text, 4096)),
        _ => Box::new(zstd::stream::write::Decoder::new(&mut text).unwrap()),
    };
    decoder.write_all(bytes).and_then(|()| decoder.flush()).unwrap();
    drop(decoder);
    text
}

#[tokio::test]
async fn each_encoding_gives_the_page_with_a_head_that_fits() {
    let (_backend, proxy) =
        start("compress = true\nrequest_headers.remove = ['accept-encoding']").await;
    let ask = |method, encoding| {
        let call = Call::new(method, "/", full("")).header("accept-encoding", encoding);
        call.header("x-say-etag", "\"7\"")
            .header("x-say-vary", "Origin")
            .header("x-say-accept-ranges", "bytes")
    };
    for protocol in Protocol::ALL {
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        for encoding in ENCODINGS {
            let [whole, head] = [
                client.send(ask(Method::GET, encoding)).await,
                client.send(ask(Method::HEAD, encoding)).await,
            ];
            assert!(decode(encoding, &whole.body) == page() && whole.body.len() < page().len() / 4);
            assert!(head.body.is_empty());
            for answer in [whole, head] {
                let names = ["content-encoding", "etag", "vary", "content-length", "accept-ranges"];
                let expected =
                    [Some(encoding), Some("W/\"7\""), Some("Origin, Accept-Encoding"), None, None];
                assert_eq!(names.map(|name| answer.header(name)), expected);
            }
        }
        let plain = client.send(ask(Method::GET, "deflate")).await;
        assert!(plain.text() == page());
        assert_eq!(
            ["etag", "vary"].map(|it| plain.header(it).unwrap()),
            ["\"7\"", "Origin, Accept-Encoding"]
        );

        for held in ["W/\"7\"", "\"7\""] {
            let call = ask(Method::GET, "gzip")
                .header("if-none-match", held)
                .header("x-say-status", "304");
            let answer = client.send(call).await;
            assert_eq!(
                (answer.header("etag"), answer.header("content-encoding")),
                (Some(held), None)
            );
            assert_eq!(answer.header("vary"), Some("Origin, Accept-Encoding"));
        }
    }
}

#[tokio::test]
async fn what_must_not_be_compressed_passes_as_it_is() {
    let (backend, proxy) = start("compress.types = '*'\ncompress.encodings = 'gzip'").await;
    let ask =
        |target| get(target).header("accept-encoding", "br, gzip").header("x-say-etag", "\"7\"");
    assert_eq!(proxy.send(ask("/")).await.header("content-encoding"), Some("gzip"));
    for (name, value) in [
        ("content-type", "text/event-stream"),
        ("content-type", "application/grpc+proto"),
        ("content-encoding", "br"),
        ("cache-control", "max-age=60, No-Transform"),
        ("status", "206"),
    ] {
        let answer = proxy.send(ask("/").header(&format!("x-say-{name}"), value)).await;
        assert!(
            answer.text() == page() && answer.header("etag") == Some("\"7\""),
            "{name}: {value}"
        );
    }
    assert_eq!(proxy.send(ask("/short")).await.text(), "hello");

    proxy.edit(&format!("{}compress = true", backend.config())).await;
    let image = proxy.send(ask("/").header("x-say-content-type", "image/png")).await;
    proxy.edit(&backend.config()).await;
    for answer in [image, proxy.send(ask("/")).await] {
        assert!(answer.text() == page() && answer.header("vary").is_none());
    }
}

#[tokio::test]
async fn each_part_of_a_stream_arrives_before_the_next_is_sent_and_a_cut_shows() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&format!("{}compress = true", backend.config())).await;
    for encoding in ENCODINGS {
        let mut client = proxy.client().await;
        let serve = async {
            let mut wire = backend.accept().await;
            wire.head().await;
            wire.send("HTTP/1.1 200 OK\r\ncontent-type: application/x-ndjson\r\ntransfer-encoding: chunked\r\n\r\n").await;
            wire
        };
        let (mut wire, answer) =
            tokio::join!(serve, client.open(get("/").header("accept-encoding", encoding)));
        let (mut body, mut received, mut sent) =
            (answer.unwrap().into_body(), Vec::new(), String::new());
        for line in ["{}\n", "[]\n"] {
            wire.send(format!("3\r\n{line}\r\n")).await;
            sent += line;
            while decode_so_far(encoding, &received) != sent.as_bytes() {
                received.extend(next_chunk(&mut body).await.unwrap());
            }
        }
        drop(wire);
        assert!(within("the cut", http_body_util::BodyExt::collect(body)).await.is_err());
    }
}

#[tokio::test]
async fn stalled_readers_move_others_to_gzip_and_then_to_none_until_they_leave() {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ntransfer-encoding: chunked\r\n\r\n";
    let backend = RawBackend::scripted(move |mut wire| async move {
        wire.head().await;
        wire.send(head).await;
        wire.try_head().await;
    })
    .await;
    let proxy = Proxy::with_one_worker(&format!("{}compress = true", backend.config())).await;
    let open = async || {
        let mut client = Wire::connect(proxy.address("http")).await;
        client.send("GET / HTTP/1.1\r\nhost: a\r\naccept-encoding: br, gzip\r\n\r\n").await;
        (client.head().await.header("content-encoding").unwrap_or("none").to_owned(), client)
    };
    let (mut encodings, mut clients) = (Vec::new(), Vec::new());
    for _ in 0..100 {
        let (encoding, client) = open().await;
        encodings.push(encoding);
        clients.push(client);
    }
    assert_eq!(["br", "gzip", "none"].map(|name| count(&encodings, name)), [10, 88, 2]);
    drop(clients);
    until("Brotli again", async || open().await.0 == "br").await;
}
