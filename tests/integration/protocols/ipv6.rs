//! IPv6 on both sides.

use std::net::{Ipv6Addr, TcpListener};

use super::server::*;
use crate::support::*;

#[tokio::test]
async fn clients_and_backends_may_use_ipv6() {
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    }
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
