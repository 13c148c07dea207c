//! Guards in the file: the files that they name, reloads, and attempts to get around them.

mod certificates;
mod forward;

use crate::support::*;

/// Both have the password `password`.
const ALICE: (&str, &str) =
    ("alice:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\n", "Basic YWxpY2U6cGFzc3dvcmQ=");
const BOB: (&str, &str) = ("bob:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\n", "Basic Ym9iOnBhc3N3b3Jk");

async fn with_password(config: &str) -> Proxy {
    let dir = Dir::new();
    dir.write("htpasswd", ALICE.0);
    Proxy::launch_in(dir).start(&format!("{config}\nbasic_auth.users = 'htpasswd'")).await
}

fn signed_in((_, credentials): (&str, &str)) -> Call {
    get("/").header("authorization", credentials)
}

#[tokio::test]
async fn a_changed_htpasswd_takes_effect_and_a_broken_one_is_refused() {
    let backend = Backend::echo("v1").await;
    let proxy = with_password(&backend.config()).await;
    let mut client = proxy.client().await;
    let mut statuses = async || {
        [client.send(signed_in(ALICE)).await.status, client.send(signed_in(BOB)).await.status]
    };
    assert_eq!(statuses().await, [200, 401]);

    proxy.dir.replace("htpasswd", BOB.0);
    proxy.metric_exceeds(Proxy::RELOADS, 0.0).await;
    assert_eq!(statuses().await, [401, 200]);

    proxy.dir.replace("htpasswd", "alice\n");
    proxy.metric_exceeds(Proxy::REFUSALS, 0.0).await;
    assert_eq!(statuses().await, [401, 200]);
    let problems = proxy.routes().await["problems"].to_string();
    assert!(
        problems.contains("splitway.toml:6:12: ") && problems.contains("htpasswd: "),
        "{problems}"
    );
}

#[tokio::test]
async fn nothing_is_mirrored_before_authentication() {
    let backends = Pair::start().await;
    let proxy = with_password(&backends.split(1, 0, "mirror.to = 'v2'")).await;
    for call in [get("/"), post("/", full("order")), signed_in(BOB)] {
        assert_eq!(proxy.send(call).await.status, 401);
    }
    assert_eq!(proxy.send(signed_in(ALICE)).await.echoed("authorization"), None);
    proxy.metric_exceeds("splitway_mirrored_requests_total", 0.0).await;
    assert_eq!((backends.v1.requests(), backends.v2.requests()), (1, 1));
}

#[tokio::test]
async fn limits_survive_a_reload() {
    let backends = Pair::start().await;
    let limits = "client_limits = { per_minute = 1, burst = 0 }";
    let proxy = Proxy::start(&backends.split(1, 0, limits)).await;
    assert_eq!(proxy.send(get("/")).await.status, 200);
    for other in ["", "path = '/a'", "deny = '192.0.2.1'"] {
        proxy.edit(&backends.split(0, 1, &format!("{limits}\n{other}"))).await;
        assert_eq!(proxy.send(get("/a")).await.status, 429, "{other}");
    }
    let mut neighbour =
        Client::plain_from([127, 0, 0, 2].into(), proxy.address("http"), Protocol::Http1).await;
    assert_eq!(neighbour.send(get("/a")).await.backend(), "v2");
}

#[tokio::test]
async fn only_a_trusted_proxy_can_name_an_allowed_address() {
    let backend = Backend::echo("v1").await;
    let config = backend.config() + "allow = '192.0.2.0/24'\n[trust]\nproxies = '127.0.0.2'";
    let proxy = Proxy::start(&config).await;
    for (last, status) in [(1, 403), (2, 200)] {
        let mut client =
            Client::plain_from([127, 0, 0, last].into(), proxy.address("http"), Protocol::Http1)
                .await;
        assert_eq!(
            client.send(get("/").header("x-forwarded-for", "192.0.2.7")).await.status,
            status
        );
    }
}
