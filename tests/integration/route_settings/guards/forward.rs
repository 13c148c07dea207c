//! Asking another service.

use http::Response;

use crate::support::*;

/// Lets in whoever has a cookie, as `alice`.
async fn authority() -> Backend {
    Backend::start("auth", |request| async move {
        let status = if request.headers().contains_key("cookie") { 200 } else { 401 };
        Response::builder().status(status).header("x-user", "alice").body(full("")).unwrap()
    })
    .await
}

fn signed_in() -> Call {
    get("/").header("cookie", "session=1")
}

#[tokio::test]
async fn a_client_cannot_supply_what_the_service_vouches_for() {
    let (backend, auth) = (Backend::echo("v1").await, authority().await);
    let guard = format!(
        "forward_auth = {{ url = 'http://{}/check', response_headers = ['x-user', 'x-groups'] }}",
        auth.address
    );
    let proxy = Proxy::start(&(backend.config() + &guard)).await;
    let names = ["x-user", "x_user", "x-groups", "x_groups"];
    let forged = |call| names.iter().fold(call, |call: Call, name| call.header(name, "root"));
    assert_eq!(proxy.send(forged(get("/"))).await.status, 401);
    for call in [signed_in(), signed_in().header("connection", "x-user")] {
        let answer = proxy.send(forged(call)).await;
        assert_eq!(names.map(|name| answer.echoed(name)), [Some("alice"), None, None, None]);
    }
}

#[tokio::test]
async fn a_url_on_the_own_host_needs_a_route_of_its_own() {
    let (backend, auth) = (Backend::echo("v1").await, authority().await);
    let config =
        auth.toml() + &backend.config() + "forward_auth.url = 'https://${host}/oauth2/auth'\n";
    let proxy = Proxy::start(&config).await;
    // The application answers 200 to anything, and must not be taken for the service.
    assert_eq!((proxy.send(signed_in()).await.status, backend.requests()), (500, 0));
    proxy.metric_becomes(r#"splitway_proxy_errors_total{reason="auth_failed"}"#, 1.0).await;

    proxy.edit(&(config + "[routes.auth]\npath = '/oauth2'\nbackend = 'auth'")).await;
    assert_eq!(proxy.send(get("/")).await.status, 401);
    assert_eq!(proxy.send(signed_in()).await.backend(), "v1");
}

#[tokio::test]
async fn an_https_url_is_resolved_and_verified_and_a_backend_need_not_be() {
    let (backend, auth, dir) = (Backend::echo("v1").await, authority().await, Dir::new());
    let roots = dir.write("roots.pem", &Certificate::authority_pem());
    let config = Certificate::new(&["localhost"]).write(&dir, "own") + &auth.config();
    let secure = Proxy::launch_in(dir).https().start(&config).await;
    let port = secure.address("https").port();
    let config = |host| format!("{}forward_auth.url = 'https://{host}:{port}'", backend.config());
    let roots = format!("SSL_CERT_FILE={}", roots.display());
    let proxy = Proxy::launch().under(&["env", &roots]).start(&config("localhost")).await;
    assert_eq!(proxy.send(signed_in()).await.backend(), "v1");

    // The certificate is not for this name.
    proxy.edit(&config("127.0.0.1")).await;
    assert_eq!(proxy.send(signed_in()).await.status, 500);

    let unverified = backend_at("a", &[secure.address("https")]) + "tls.verify = false\n";
    proxy.edit(&(unverified + "[routes.shop]\nbackend = 'a'")).await;
    assert_eq!(proxy.send(signed_in()).await.backend(), "auth");
}
