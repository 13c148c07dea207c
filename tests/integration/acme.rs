//! `[acme]`, against Pebble.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;

use crate::support::*;

const EXPIRY: &str =
    r#"splitway_certificate_expiry_timestamp_seconds{certificate="shop.test",source="acme"}"#;
const NINETY_DAYS: u32 = 90 * 86_400;
const STORED: &str = "state/acme/certificates/shop.test.json";

struct Site {
    backend: Backend,
    http: Port,
    https: Port,
    /// Where the authority finds nobody.
    closed: Port,
}

impl Site {
    async fn new() -> Self {
        let [http, https, closed] = [(); 3].map(|()| Port::closed());
        Self { backend: Backend::echo("v1").await, http, https, closed }
    }

    fn config(&self, pebble: &Pebble) -> String {
        format!(
            "{}{}host = 'Shop.Test'\nhttps_redirect = true\ndeny = '127.0.0.2'\n",
            pebble.toml(),
            self.backend.config()
        )
    }

    async fn start(&self, dir: Dir, config: &str) -> Proxy {
        let launch = Proxy::launch_in(dir).flag("--http", &self.http.address.to_string());
        launch.flag("--https", &self.https.address.to_string()).start(config).await
    }

    /// Whether curl, trusting only `root`, gets the backend's answer.
    async fn serves(&self, host: &str, root: &Path) -> bool {
        let port = self.https.address.port();
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--include",
            "--noproxy",
            "*",
            "--resolve",
            &format!("{host}:{port}:127.0.0.1"),
        ]);
        let output =
            run(curl.arg("--cacert").arg(root).arg(format!("https://{host}:{port}/"))).await;
        output.stdout.contains("x-backend: v1")
    }
}

async fn until_status_says(proxy: &Proxy, words: &str) -> String {
    eventually(words, async || Some(proxy.status().await).filter(|it| it.contains(words))).await
}

#[tokio::test]
#[ignore = "needs pebble and curl; tests/run installs them"]
async fn http_01_gives_each_host_a_certificate_that_a_restart_keeps() {
    let site = Site::new().await;
    let pebble = Pebble::start(site.http.address, site.closed.address, NINETY_DAYS).await;
    let (config, root) = (site.config(&pebble), pebble.root().await);
    let proxy = site.start(Dir::new(), &config).await;
    until("a certificate", async || site.serves("shop.test", &root).await).await;
    let config = format!("{config}www_redirect = true\naliases = 'api.test'\n");
    proxy.edit(&config).await;
    until("the alias's certificate", async || site.serves("api.test", &root).await).await;
    let status = until_status_says(&proxy, "Certificate www.shop.test (acme): until 2").await;
    assert!(status.contains("No problems"), "{status}");
    // A backend's own client still gets its challenges.
    let foreign = proxy.send(get("/.well-known/acme-challenge/other").host("shop.test")).await;
    assert_eq!(foreign.backend(), "v1");

    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let accounts = Vec::from_iter(fs::read_dir(proxy.dir.path("state/acme/accounts")).unwrap());
    let [Ok(account)] = &accounts[..] else { panic!("{accounts:?}") };
    assert_eq!(
        [&proxy.dir.path("state/acme"), &account.path(), &proxy.dir.path(STORED)]
            .map(|it| mode(it)),
        [0o700, 0o600, 0o600]
    );

    let Proxy { dir, process, .. } = proxy;
    drop(process);
    let requests = pebble.logged("calling handler");
    let _proxy = site.start(dir, &config).await;
    assert!(requests > 0 && site.serves("shop.test", &root).await);
    throughout(Duration::from_millis(500), async || {
        assert_eq!(pebble.logged("calling handler"), requests)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs pebble and curl; tests/run installs them"]
async fn tls_alpn_01_serves_where_port_80_is_shut_and_renews() {
    let site = Site::new().await;
    let pebble = Pebble::start(site.closed.address, site.https.address, 4).await;
    let proxy = site.start(Dir::new(), &site.config(&pebble)).await;
    let first = proxy.metric_exceeds(EXPIRY, 0.0).await.sum(EXPIRY);
    proxy.metric_exceeds(EXPIRY, first).await;
    let root = pebble.root().await;
    until("a valid certificate", async || site.serves("shop.test", &root).await).await;
    // The renewal began with the challenge that had passed.
    assert_eq!(pebble.logged("set INVALID by completed challenge"), 1);
}

#[tokio::test]
#[ignore = "needs pebble and curl; tests/run installs them"]
async fn a_failing_renewal_shows_while_the_old_certificate_serves() {
    let (site, dir) = (Site::new().await, Dir::new());
    let mut pebble = Pebble::start(site.http.address, site.https.address, NINETY_DAYS).await;
    let config = site.config(&pebble);
    let first = site.start(dir, &config).await;
    first.metric_exceeds(EXPIRY, 0.0).await;
    let Proxy { dir, process, .. } = first;
    drop(process);

    // Version 1 of the format, with 10 of its 90 days left.
    let end = Timestamp::now().as_second() + 10 * 86_400;
    let Certificate { pem, key_pem, .. } = Certificate::until(&["shop.test"], end);
    let directory = config.split('\'').find(|it| it.ends_with("/dir")).unwrap();
    let stored =
        serde_json::json!({"version": 1, "directory": directory, "chain": pem, "key": key_pem});
    dir.write(STORED, &stored.to_string());
    let old_root = dir.write("old.pem", &Certificate::authority_pem());
    pebble.process = None;
    let proxy = site.start(dir, &config).await;
    let status = until_status_says(&proxy, "Problem with ACME for shop.test").await;
    assert!(status.contains("refused") && status.contains("certificate serves until"), "{status}");
    assert!(site.serves("shop.test", &old_root).await);

    // It has forgotten the account too.
    pebble.restart().await;
    proxy.metric_exceeds(EXPIRY, end as f64).await;
    assert!(site.serves("shop.test", &pebble.root().await).await);
    until_status_says(&proxy, "No problems").await;
}

#[tokio::test]
#[ignore = "needs pebble; tests/run installs it"]
async fn a_host_that_cannot_be_proven_is_tried_again_only_later_or_when_asked() {
    let site = Site::new().await;
    let pebble = Pebble::start(site.closed.address, site.closed.address, NINETY_DAYS).await;
    let proxy = site.start(Dir::new(), &site.config(&pebble)).await;
    let status = until_status_says(&proxy, "60s apart").await;
    assert!(
        status.contains("by HTTP-01, ")
            && status.contains("by TLS-ALPN-01, ")
            && status.contains("no valid certificate"),
        "{status}"
    );
    assert_eq!(pebble.logged("Added order"), 2);
    assert_eq!(proxy.metrics().await.get("splitway_certificate_order_failing"), Some(1.0));
    proxy.process.signal("HUP").await;
    until_status_says(&proxy, "2m apart").await;
}

#[tokio::test]
#[ignore = "needs pebble; tests/run installs it"]
async fn nothing_is_ordered_that_could_not_be_kept() {
    let site = Site::new().await;
    let pebble = Pebble::start(site.http.address, site.https.address, NINETY_DAYS).await;
    for (file, text, words) in [
        ("state/acme", "", "cannot write"),
        (STORED, r#"{"version": 2, "new": []}"#, "a later Splitway"),
    ] {
        let dir = Dir::new();
        dir.write(file, text);
        until_status_says(&site.start(dir, &site.config(&pebble)).await, words).await;
    }
    assert_eq!(pebble.logged("calling handler"), 0);

    let dir = Dir::new();
    dir.write(STORED, r#"{"version": 1, "chain": "#);
    site.start(dir, &site.config(&pebble)).await.metric_exceeds(EXPIRY, 0.0).await;
}

#[tokio::test]
async fn check_says_which_hosts_can_get_none() {
    let dir = Dir::new();
    let route = "backends.a.endpoints = 'a:1'\nroutes.a.backend = 'a'\n\
                 routes.a.host = 'shop.example.com, *.example.org, shop.internal, 192.0.2.1'";
    let file = dir.write("a.toml", &format!("acme.email = 'ops@example.com'\n{route}"));
    let text = run(splitway(&["check"]).arg(&file)).await.success();
    let warned =
        text.lines().filter_map(|line| line.split("no certificate for ").nth(1)?.split(':').next());
    assert_eq!(Vec::from_iter(warned), ["192.0.2.1", "shop.internal", "*.example.org"]);
    assert!(
        run(splitway(&["check", "--kubernetes"]).arg(&file)).await.stderr.contains("cert-manager")
    );
    dir.write("a.toml", &format!("acme.email = 'ops'\n{route}"));
    assert!(run(splitway(&["check"]).arg(&file)).await.stderr.contains("a.toml:1"));
}

#[tokio::test]
async fn check_finds_a_stored_certificate_that_has_expired() {
    let dir = Dir::new();
    let Certificate { pem, key_pem, .. } =
        Certificate::until(&["shop.test"], Timestamp::now().as_second() - 1);
    dir.write(
        STORED,
        &serde_json::json!({"version": 1, "directory": "", "chain": pem, "key": key_pem})
            .to_string(),
    );
    let config = "acme = { email = 'a@a.test', directory = 'https://localhost:1/' }\n\
                  backends.a.endpoints = 'a:1'\nroutes.a = { host = 'shop.test', backend = 'a' }";
    let output = run(splitway(&["check"]).arg(dir.write("a.toml", config))).await;
    assert!(output.code == Some(1) && output.stderr.contains("shop.test expired at"), "{output:?}");
}
