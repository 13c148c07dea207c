//! Messages whose end could be found in two places (RFC 9112, section 6).

use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

const AMBIGUOUS: [&str; 11] = [
    "Content-Length: 5\r\nTransfer-Encoding: chunked",
    "Transfer-Encoding: chunked\r\nContent-Length: 5",
    "Content-Length: 5\r\nContent-Length: 6",
    "Content-Length: 5, 6",
    "Content-Length: +5",
    "Content-Length: 99999999999999999999",
    "Transfer-Encoding: gzip, chunked",
    "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked",
    "Transfer-Encoding: chunked, gzip",
    "Transfer-Encoding: chunked, chunked",
    "Transfer-Encoding: identity",
];

#[tokio::test]
async fn an_ambiguous_request_gets_400_and_nothing_after_it_is_read() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let malformed = ["Transfer-Encoding : chunked", "X-Folded: a\r\n Transfer-Encoding: chunked"];
    let heads = AMBIGUOUS.iter().chain(&malformed).map(|framing| ("1.1", *framing));
    for (version, framing) in heads.chain([("1.0", "Transfer-Encoding: chunked")]) {
        let mut client = Wire::connect(proxy.address("http")).await;
        client
            .send(format!("POST / HTTP/{version}\r\nHost: a\r\n{framing}\r\n\r\n0\r\n\r\n{GET}"))
            .await;
        assert_eq!(client.message().await.status(), 400, "{framing:?}");
        assert_eq!(client.rest().await, "", "{framing:?}");
    }
    assert_eq!(backend.requests(), 0);
}

#[tokio::test]
async fn an_ambiguous_request_is_noticed_behind_others_in_a_pipeline() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let post = |rest: &str| format!("POST / HTTP/1.1\r\nHost: a\r\n{rest}");
    for framing in &AMBIGUOUS[..2] {
        // The good requests carry the bad one as their body, where it is harmless.
        let bad = post(&format!("{framing}\r\n\r\n0\r\n\r\n"));
        let length = bad.len();
        let sized = post(&format!("Content-Length: {length}\r\n\r\n{bad}"));
        let chunked =
            post(&format!("Transfer-Encoding: Chunked\r\n\r\n{length:x}\r\n{bad}\r\n0\r\n\r\n"));
        let mut client = Wire::connect(proxy.address("http")).await;
        client.send(format!("{sized}{chunked}{sized}{chunked}{bad}")).await;
        for _ in 0..4 {
            assert_eq!(client.message().await.body, bad);
        }
        assert_eq!(client.message().await.status(), 400, "{framing:?}");
    }
}

#[tokio::test]
async fn a_malformed_chunk_gets_400() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&backend.config()).await;
    for chunks in ["zz\r\n", "2\r\nabc\r\n0\r\n\r\n", "1\na\r\n0\r\n\r\n", "fffffffffffffffff\r\n"]
    {
        let head = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
        let answer = Wire::ask(proxy.address("http"), format!("{head}{chunks}")).await;
        assert_eq!(answer.status(), 400, "{chunks:?}");
    }
}

#[tokio::test]
async fn an_ambiguous_answer_becomes_a_502() {
    let backend = RawBackend::scripted(|mut wire| async move {
        let index: usize = wire.head().await.header("x-case").unwrap().parse().unwrap();
        wire.send(format!("HTTP/1.1 200 OK\r\n{}\r\n\r\n0\r\n\r\n", AMBIGUOUS[index])).await;
    })
    .await;
    let proxy = Proxy::start(&backend.config()).await;
    for (index, framing) in AMBIGUOUS.iter().enumerate() {
        let answer = proxy.send(get("/").header("x-case", &index.to_string())).await;
        assert_eq!(answer.status, 502, "{framing:?}");
    }
    let invalid = r#"splitway_proxy_errors_total{reason="invalid_response"}"#;
    proxy.metric_becomes(invalid, AMBIGUOUS.len() as f64).await;
}
