//! Certificates, SNI and ALPN.

use std::process::Command;

use crate::support::*;

async fn presents(proxy: &Proxy, name: &str, certificate: &Certificate) -> bool {
    let stream = handshake(proxy.address("https"), name, &[]).await;
    stream.get_ref().1.peer_certificates().unwrap()[0] == certificate.der
}

async fn start(backend: &Backend, stem: &str) -> (Proxy, Certificate) {
    let (dir, certificate) = (Dir::new(), Certificate::new(&["shop.test"]));
    let config = certificate.write(&dir, stem) + &backend.config();
    (Proxy::launch_in(dir).https().start(&config).await, certificate)
}

#[tokio::test]
async fn sni_picks_the_exact_name_then_a_wildcard_then_the_first_certificate() {
    let (dir, backend) = (Dir::new(), Backend::echo("v1").await);
    // An address is no DNS name, so only being the default can select this one.
    let first = Certificate::new(&["first.test", "127.0.0.1"]);
    let wild = Certificate::new(&["*.shop.test"]);
    let exact = Certificate::new(&["www.shop.test", "shop.test"]);
    let config =
        first.write(&dir, "first") + &wild.write(&dir, "wild") + &exact.write(&dir, "exact");
    let proxy = Proxy::launch_in(dir).https().start(&(config + &backend.config())).await;
    for (name, certificate) in [
        ("www.shop.test", &exact),
        ("SHOP.test", &exact),
        ("eu.shop.test", &wild),
        ("127.0.0.1", &first),
    ] {
        assert!(presents(&proxy, name, certificate).await, "{name}");
    }
}

#[tokio::test]
async fn alpn_prefers_http2_and_a_client_without_it_gets_http1() {
    let backend = Backend::echo("v1").await;
    let (proxy, _) = start(&backend, "shop").await;
    for (offered, agreed, protocol) in [
        (&["http/1.1", "h2"][..], Some("h2"), Protocol::Http2),
        (&["http/1.1"], Some("http/1.1"), Protocol::Http1),
        (&[], None, Protocol::Http1),
    ] {
        let stream = handshake(proxy.address("https"), "shop.test", offered).await;
        assert_eq!(stream.get_ref().1.alpn_protocol(), agreed.map(str::as_bytes));
        let mut client = Client::over(stream, protocol, "https", "shop.test").await;
        assert_eq!(client.send(get("/")).await.backend(), "v1");
    }
}

#[tokio::test]
async fn a_certificate_saved_in_place_or_renamed_over_goes_live_and_cuts_nobody() {
    let backend = Backend::echo("v1").await;
    let (proxy, _) = start(&backend, "elsewhere/shop").await;
    let mut client = Client::tls(proxy.address("https"), "shop.test", Protocol::Http2).await;

    let second = Certificate::new(&["shop.test"]);
    second.write(&proxy.dir, "elsewhere/shop");
    until("the rewritten certificate", async || presents(&proxy, "shop.test", &second).await).await;

    let third = Certificate::new(&["shop.test"]);
    proxy.dir.replace("elsewhere/shop.crt", &third.pem);
    proxy.dir.replace("elsewhere/shop.key", &third.key_pem);
    until("the renamed certificate", async || presents(&proxy, "shop.test", &third).await).await;

    assert_eq!(client.send(get("/")).await.backend(), "v1");
}

#[tokio::test]
async fn a_certificate_in_a_mounted_secret_follows_every_swap() {
    let (secret, backend) = (Dir::new(), Backend::echo("v1").await);
    let renew = || {
        let certificate = Certificate::new(&["shop.test"]);
        secret.mount(&[("tls.crt", &certificate.pem), ("tls.key", &certificate.key_pem)]);
        certificate
    };
    renew();
    let config = Certificate::toml(secret.path("tls").to_str().unwrap()) + &backend.config();
    let proxy = Proxy::launch().https().start(&config).await;
    for _ in 0..3 {
        let renewed = renew();
        until("the new certificate", async || presents(&proxy, "shop.test", &renewed).await).await;
    }
}

#[tokio::test]
async fn a_new_certificate_waits_for_its_key() {
    let backend = Backend::echo("v1").await;
    let (proxy, old) = start(&backend, "shop").await;
    let new = Certificate::new(&["shop.test"]);

    proxy.dir.replace("shop.crt", &new.pem);
    proxy.metric_exceeds(Proxy::REFUSALS, 0.0).await;
    assert!(presents(&proxy, "shop.test", &old).await);

    proxy.dir.replace("shop.key", &new.key_pem);
    proxy.metric_exceeds(Proxy::RELOADS, 0.0).await;
    assert!(presents(&proxy, "shop.test", &new).await);
}

#[tokio::test]
#[ignore = "needs curl; tests/run installs it"]
async fn curl_is_served_in_every_protocol() {
    let backend = Backend::echo("v1").await;
    let (proxy, _) = start(&backend, "shop").await;
    let authority = proxy.dir.write("authority.pem", &Certificate::authority_pem());
    for (scheme, flags, version) in [
        ("http", "--http1.1", "1.1"),
        ("http", "--http2-prior-knowledge", "2"),
        ("https", "--http1.1 --tls-max 1.2", "1.1"),
        ("https", "--http2 --tlsv1.3", "2"),
    ] {
        let host = format!("shop.test:{}", proxy.address(scheme).port());
        let mut curl = Command::new("curl");
        curl.args([
            "-sS",
            "--noproxy",
            "*",
            "--data",
            "hello",
            "-w",
            " %{http_code} %{http_version}",
        ]);
        curl.args(flags.split(' ')).arg("--cacert").arg(&authority);
        curl.args(["--resolve", &format!("{host}:127.0.0.1"), &format!("{scheme}://{host}/")]);
        assert_eq!(run(&mut curl).await.success(), format!("hello 200 {version}"));
    }
}
