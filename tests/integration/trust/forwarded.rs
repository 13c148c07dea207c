//! What a backend is told about the client.

use crate::support::*;

const TRUST: &str = "[trust]\nproxies = ['127.0.2.0/24', '10.0.0.0/8']\n";
const BALANCER: [u8; 4] = [127, 0, 2, 1];
const STRANGER: [u8; 4] = [127, 0, 3, 1];

const CLAIMS: [(&str, &str); 8] = [
    ("x-forwarded-for", "192.0.2.1"),
    ("x-forwarded-host", "claimed.test"),
    ("x-forwarded-port", "443"),
    ("x-forwarded-proto", "https"),
    ("x-forwarded-prefix", "/claimed"),
    ("x-real-ip", "192.0.2.1"),
    ("x-request-id", "claimed"),
    ("forwarded", "for=192.0.2.1"),
];

async fn start() -> (Backend, Proxy) {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + TRUST)).await;
    (backend, proxy)
}

async fn ask(proxy: &Proxy, source: [u8; 4], headers: &[(&str, &str)]) -> Answer {
    let call = headers.iter().fold(get("/"), |call, (name, value)| call.header(name, value));
    let mut client =
        Client::plain_from(source.into(), proxy.address("http"), Protocol::Http1).await;
    client.send(call.host("shop.test")).await
}

#[track_caller]
fn assert_first_hand(answer: &Answer, peer: &str) {
    assert_eq!(answer.echoed("x-forwarded-for"), Some(peer));
    assert_eq!(answer.echoed("x-real-ip"), Some(peer));
    assert_eq!(answer.echoed("x-forwarded-host"), Some("shop.test"));
    assert_eq!(answer.echoed("x-forwarded-proto"), Some("http"));
    assert_eq!(answer.echoed("x-forwarded-port"), Some("80"));
    assert_eq!(answer.echoed("x-splitway-variant"), Some("v1"));
    assert_eq!(hex::decode(answer.echoed("x-request-id").unwrap()).unwrap().len(), 16);
}

#[tokio::test]
async fn every_request_says_who_sent_it_and_has_an_id_of_its_own() {
    let (_backend, proxy) = start().await;
    let (first, second) = (ask(&proxy, STRANGER, &[]).await, ask(&proxy, BALANCER, &[]).await);
    assert_first_hand(&first, "127.0.3.1");
    assert_first_hand(&second, "127.0.2.1");
    assert_ne!(first.echoed("x-request-id"), second.echoed("x-request-id"));
}

#[tokio::test]
async fn the_claims_of_a_stranger_are_dropped_in_any_spelling() {
    let (_backend, proxy) = start().await;
    let answer = ask(&proxy, STRANGER, &CLAIMS).await;
    assert_first_hand(&answer, "127.0.3.1");
    assert_eq!((answer.echoed("forwarded"), answer.echoed("x-forwarded-prefix")), (None, None));
    for name in ["x_forwarded_for", "x-forwarded_proto", "x_real_ip", "x_request_id"] {
        assert_eq!(ask(&proxy, STRANGER, &[(name, "claimed")]).await.echoed(name), None);
    }
}

#[tokio::test]
async fn connection_cannot_remove_what_the_proxy_adds() {
    let (_backend, proxy) = start().await;
    let names = "x-forwarded-for, x-forwarded-proto, x-real-ip, x-request-id, x-splitway-variant";
    for (source, peer) in [(STRANGER, "127.0.3.1"), (BALANCER, "127.0.2.1")] {
        assert_first_hand(&ask(&proxy, source, &[("connection", names)]).await, peer);
    }
}

#[tokio::test]
async fn the_claims_of_a_trusted_proxy_are_kept_and_it_joins_the_chains() {
    let (_backend, proxy) = start().await;
    let answer = ask(&proxy, BALANCER, &CLAIMS).await;
    assert_eq!(answer.echoed("x-forwarded-for"), Some("192.0.2.1, 127.0.2.1"));
    assert_eq!(answer.echoed("forwarded"), Some("for=192.0.2.1, for=127.0.2.1"));
    for (name, value) in &CLAIMS[1..7] {
        assert_eq!(answer.echoed(name), Some(*value));
    }
    let answer = ask(&proxy, BALANCER, &[("x-splitway-variant", "claimed")]).await;
    assert_eq!(answer.echoed("x-splitway-variant"), Some("v1"));
}

#[tokio::test]
async fn the_client_is_the_last_address_that_is_not_trusted() {
    const XFF: &str = "x-forwarded-for";
    let (_backend, proxy) = start().await;
    for (headers, client) in [
        (&[(XFF, "192.0.2.9, 192.0.2.1, 10.0.0.1")][..], "192.0.2.1"),
        (&[(XFF, "192.0.2.9"), (XFF, "192.0.2.1"), (XFF, "10.0.0.1")], "192.0.2.1"),
        (&[(XFF, "nonsense,192.0.2.1:4711")], "192.0.2.1"),
        (&[(XFF, "2001:db8::1, ::ffff:10.0.0.1")], "2001:db8::1"),
        (&[(XFF, "10.0.0.2, 10.0.0.1")], "10.0.0.2"),
        // Nobody trusted vouches for what lies beyond an entry that cannot be read.
        (&[(XFF, "192.0.2.9, unknown")], "127.0.2.1"),
        (&[("forwarded", "for=192.0.2.9"), (XFF, "192.0.2.1")], "192.0.2.1"),
        (&[("forwarded", "for=192.0.2.9, proto=http;For=192.0.2.1, for=10.0.0.1")], "192.0.2.1"),
        (&[("forwarded", r#"for="[2001:db8::1]:4711""#)], "2001:db8::1"),
        (&[("x-real-ip", "192.0.2.1")], "192.0.2.1"),
    ] {
        let answer = ask(&proxy, BALANCER, headers).await;
        assert_eq!(answer.echoed("x-real-ip"), Some(client), "{headers:?}");
    }
}

#[tokio::test]
async fn ranges_and_stickiness_go_by_the_client_behind_a_trusted_proxy() {
    let backends = Pair::start().await;
    let overrides = "overrides = [{ cidr = '192.0.2.0/24', to = 'v2' }]";
    let proxy = Proxy::start(&(backends.split(1, 0, overrides) + TRUST)).await;
    assert_eq!(ask(&proxy, BALANCER, &CLAIMS).await.backend(), "v2");
    assert_eq!(ask(&proxy, STRANGER, &CLAIMS).await.backend(), "v1");

    proxy.edit(&(backends.split(1, 1, "sticky = 'ip'") + TRUST)).await;
    let (mut direct, mut relayed) = (Vec::new(), Vec::new());
    for last in 1..=60 {
        direct.push(ask(&proxy, [127, 0, 4, last], &CLAIMS).await.backend().to_owned());
        let claim = [("x-forwarded-for", &*format!("127.0.4.{last}"))];
        relayed.push(ask(&proxy, BALANCER, &claim).await.backend().to_owned());
    }
    assert_eq!(direct, relayed);
    assert_share(&direct, "v2", 0.5);
}

#[tokio::test]
async fn only_a_trusted_claim_of_https_makes_the_cookie_secure() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&(backends.split(1, 1, "") + TRUST)).await;
    for (source, is_secure) in [(BALANCER, true), (STRANGER, false)] {
        let answer = ask(&proxy, source, &CLAIMS).await;
        assert_eq!(answer.header("set-cookie").unwrap().contains("Secure"), is_secure);
    }
}

#[tokio::test]
async fn a_stranger_cannot_make_claims_in_trailers() {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&backend.config()).await;
    let mut client = Wire::connect(proxy.address("http")).await;
    let request = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\
                   Trailer: x-sum, x-real-ip\r\n\r\n\
                   1\r\na\r\n0\r\nX-Sum: 42\r\nX-Real-IP: 192.0.2.1\r\n\r\n";
    client.send(request).await;
    let trailers = backend.accept().await.message().await.trailers;
    assert_eq!(trailers, [("x-sum".to_owned(), "42".to_owned())]);
}

#[tokio::test]
async fn only_a_trusted_proxy_can_vouch_for_a_client_certificate() {
    let (_backend, proxy) = start().await;
    let claims = [("ssl-client-verify", "SUCCESS"), ("ssl_client_verify", "SUCCESS")];
    for (source, expected) in [(STRANGER, [None, None]), (BALANCER, [Some("SUCCESS"), None])] {
        let answer = ask(&proxy, source, &claims).await;
        assert_eq!(claims.map(|(name, _)| answer.echoed(name)), expected);
    }
}

#[tokio::test]
async fn status_names_the_line_that_would_trust_a_proxy_in_front() {
    let backend = Backend::echo("v1").await;
    let config = |line: &str| format!("{}[trust]\n{line}", backend.config());
    let proxy = Proxy::start(&config("proxies = '10.0.0.0/8'")).await;
    let forwarded = || get("/").header("x-forwarded-for", "203.0.113.7");
    proxy.send(get("/").header("x-request-id", "7")).await;
    assert!(!proxy.status().await.contains("[trust]"));

    assert_eq!(proxy.send(forwarded()).await.echoed("x-real-ip"), Some("127.0.0.1"));
    let status = proxy.status().await;
    let line = r#"proxies = ["10.0.0.0/8", "127.0.0.1"]"#;
    assert!(status.contains(&format!("[trust]\n  {line}")), "{status}");
    assert_eq!(proxy.metrics().await.get("splitway_config_problems"), Some(0.0));

    proxy.edit(&config(line)).await;
    assert_eq!(proxy.send(forwarded()).await.echoed("x-real-ip"), Some("203.0.113.7"));
    assert!(!proxy.status().await.contains("[trust]"));
}
