//! What the page says when it cannot say everything.

use super::browser::Browser;
use super::*;

#[tokio::test]
#[ignore = "needs Chromium; tests/run installs it"]
async fn the_page_says_that_it_is_stale_and_goes_on_after_a_restart() {
    let (pair, port) = (Pair::start().await, Port::closed());
    let launch = || Proxy::launch().flag("--admin", &port.address.to_string());
    let proxy = launch().start(&pair.split(1, 0, "")).await;
    proxy.client().await.sample(20, |_| get("/")).await;
    let browser = Browser::open(&page_of(&proxy)).await;
    browser.sees("#verdict", "^All is well").await;
    browser.press("/sho").await;
    browser.sees("section", "1 of 1 found .* v1 100% wanted 100% observed").await;

    drop(proxy);
    browser.sees("[role=alert]", r"^Cannot reach the proxy .* stale: it is from \d\d:\d\d").await;
    browser.sees("#pulse", "^Stale for ").await;
    browser.sees("#verdict", "^Last known: All is well").await;
    assert_eq!(browser.texts(".routes a").await, ["shop"]);
    browser.picture("stale").await;

    let proxy = launch().start(&pair.split(0, 1, "")).await;
    proxy.send(get("/")).await;
    browser.sees(".routes", "v1 0% wanted 0% observed v2 100% wanted 100% observed").await;
    assert_eq!(browser.texts("[role=alert], #pulse").await, ["Live", ""]);
    assert_eq!(browser.eval("document.activeElement.value").await, "sho");
    browser.finish().await;
}

#[tokio::test]
#[ignore = "needs Chromium; tests/run installs it"]
async fn a_replica_gives_its_name_even_before_it_has_reached_its_cluster() {
    let (dir, api) = (Dir::new(), Port::closed());
    let kubeconfig = format!(
        "current-context: test
clusters: [{{name: test, cluster: {{server: 'http://{}'}}}}]
contexts: [{{name: test, context: {{cluster: test}}}}]",
        api.address
    );
    let mut command = splitway(&["run", "--kubernetes", "--log-format", "json"]);
    command
        .args(["--http", "--admin", "--peer"].into_iter().flat_map(|flag| [flag, Proxy::ANY_PORT]));
    command
        .env("KUBECONFIG", dir.write("kubeconfig", &kubeconfig))
        .env("POD_NAME", "splitway-7d9c-x2k4");
    let replica = Process::spawn(command.env_remove("KUBERNETES_SERVICE_HOST"));
    let admin =
        |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["admin"].as_str()?.to_owned());
    let admin = replica.stderr.find("its admin port", admin).await;

    let browser = Browser::open(&format!("http://{admin}/")).await;
    browser.sees("#scope", "^This replica only: splitway-7d9c-x2k4$").await;
    browser
        .sees(
            "#notes",
            "not ready.* this replica’s alone.* over all replicas.* splitway status --kubernetes",
        )
        .await;
    browser.sees(".empty", "^The routes are not loaded yet").await;
    browser.picture("replica").await;
    browser.finish().await;
}
