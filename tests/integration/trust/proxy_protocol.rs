//! The PROXY protocol, versions 1 and 2.

use std::net::Ipv6Addr;

use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 198.51.100.1\r\n\r\n";
const V1: &str = "PROXY TCP4 192.0.2.1 192.0.2.2 4711 80\r\n";

async fn start() -> (Backend, Proxy) {
    let (backend, dir) = (Backend::echo("v1").await, Dir::new());
    let config = Certificate::new(&["shop.test"]).write(&dir, "shop")
        + &backend.config()
        + "[trust]\nproxies = ['127.0.0.1', '10.0.0.0/8']\nproxy_protocol = true\n";
    (backend, Proxy::launch_in(dir).https().start(&config).await)
}

fn v2(command: u8, family: u8, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u16).to_be_bytes();
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[0x20 | command, family], &length, payload].concat()
}

fn v2_ipv4(extensions: &[u8]) -> Vec<u8> {
    v2(1, 0x11, &[&[192, 0, 2, 1, 192, 0, 2, 2, 18, 103, 0, 80], extensions].concat())
}

#[tokio::test]
async fn the_source_in_the_header_becomes_the_peer() {
    let (_backend, proxy) = start().await;
    let ipv6 = "2001:db8::1".parse::<Ipv6Addr>().unwrap().octets();
    let padding = [&[4, 4, 0][..], &[0; 1024]].concat();
    for (header, chain) in [
        (V1.into(), "192.0.2.1"),
        ("PROXY TCP6 2001:db8::1 2001:db8::2 4711 80\r\n".into(), "2001:db8::1"),
        (v2_ipv4(&[]), "192.0.2.1"),
        (v2_ipv4(&padding), "192.0.2.1"),
        (v2(1, 0x21, &[&ipv6[..], &ipv6, &[18, 103, 0, 80]].concat()), "2001:db8::1"),
        // These peers are trusted in turn, so their own claim counts.
        ("PROXY TCP4 10.0.0.1 10.0.0.2 4711 80\r\n".into(), "198.51.100.1, 10.0.0.1"),
        ("PROXY UNKNOWN\r\n".into(), "198.51.100.1, 127.0.0.1"),
        (v2(0, 0, &[]), "198.51.100.1, 127.0.0.1"),
    ] {
        let mut client = Wire::connect(proxy.address("http")).await;
        client.send([&header, GET.as_bytes(), GET.as_bytes()].concat()).await;
        for _ in 0..2 {
            assert_eq!(client.message().await.echoed("x-forwarded-for"), Some(chain));
        }
    }
}

#[tokio::test]
async fn the_header_may_come_in_pieces_and_before_http2() {
    let (_backend, proxy) = start().await;
    for header in [V1.into(), v2_ipv4(&[])] {
        let mut wire = Wire::connect(proxy.address("http")).await;
        for piece in header.chunks(7) {
            wire.send(piece).await;
            // A round trip gives the proxy the chance to read each piece alone.
            proxy.fetch("admin", "/healthz").await;
        }
        let answer = Client::over(wire.0, Protocol::Http2, "http", "a").await.send(get("/")).await;
        assert_eq!(answer.echoed("x-real-ip"), Some("192.0.2.1"));
    }
}

#[tokio::test]
async fn the_header_comes_before_the_tls_handshake() {
    let (_backend, proxy) = start().await;
    for header in [V1.into(), v2_ipv4(&[])] {
        let mut wire = Wire::connect(proxy.address("https")).await;
        wire.send(header).await;
        let mut client = Wire::over(handshake_over(wire.0.into_inner(), "shop.test", &[]).await);
        client.send(GET).await;
        let answer = client.message().await;
        assert_eq!(answer.echoed("x-real-ip"), Some("192.0.2.1"));
        assert_eq!(answer.echoed("x-forwarded-proto"), Some("https"));
    }
}

#[tokio::test]
async fn a_trusted_connection_without_a_good_header_is_closed() {
    let (backend, proxy) = start().await;
    for header in [
        Vec::new(),
        "PROXY TCP4 192.0.2.1\r\n".into(),
        "PROXY TCP4 192.0.2.256 192.0.2.2 4711 80\r\n".into(),
        format!("PROXY UNKNOWN {}\r\n", "x".repeat(200)).into(),
        v2(1, 0x11, &[192, 0, 2, 1]),
        v2(7, 0x11, &[0; 12]),
    ] {
        let mut client = Wire::connect(proxy.address("http")).await;
        client.send([&header, GET.as_bytes()].concat()).await;
        assert_eq!(client.rest().await, "", "{}", header.escape_ascii());
    }
    assert_eq!(backend.requests(), 0);
}

#[tokio::test]
async fn a_stranger_needs_no_header_and_cannot_use_one() {
    let (_backend, proxy) = start().await;
    let stranger = || Wire::connect_from([127, 0, 3, 1].into(), proxy.address("http"));
    let mut client = stranger().await;
    client.send(GET).await;
    assert_eq!(client.message().await.echoed("x-forwarded-for"), Some("127.0.3.1"));

    let mut client = stranger().await;
    client.send(format!("{V1}{GET}")).await;
    assert_eq!(client.message().await.status(), 400);
}
