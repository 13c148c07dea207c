//! IPv6 on both sides.

use std::net::Ipv6Addr;

use super::server::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs an IPv6 loopback; tests/run includes it"]
async fn clients_and_backends_may_use_ipv6() {
    let backend = Backend::start_at((Ipv6Addr::LOCALHOST, 0).into(), "v1", echo).await;
    let config = config(backend.address, Protocol::Http1, "[trust]\nproxies = ['::1']");
    let proxy = Proxy::launch().flag("--http", "[::1]:0").start(&config).await;
    let host = proxy.address("http").to_string();
    for front in Protocol::ALL {
        let socket = Wire::connect(proxy.address("http")).await.0;
        let call = get("/").header("forwarded", "proto=http");
        let answer = Client::over(socket, front, "http", &host).await.send(call).await;
        assert_eq!(answer.echoed("host"), Some(&*host));
        assert_eq!(answer.echoed("x-forwarded-for"), Some("::1"));
        assert_eq!(answer.echoed("x-real-ip"), Some("::1"));
        // RFC 7239, section 6: in brackets, and so in quotes.
        assert!(answer.all("x-echo-forwarded").join(", ").contains(r#"for="[::1]""#), "{answer:?}");
    }
}

#[tokio::test]
async fn every_spelling_of_an_address_is_the_same_host() {
    let backends = Pair::start().await;
    let routes = "[routes.any]\nbackend = 'v1'\n[routes.own]\nhost = '[::1]'\nbackend = 'v2'\n";
    let proxy = Proxy::start(&(backends.toml() + routes)).await;
    assert_eq!(proxy.send(get("/").host("[0::0001]:80")).await.backend(), "v2");
}
