//! What the admin port gives the page.

use super::*;

#[tokio::test]
async fn a_browser_gets_the_page_and_any_other_client_the_paths() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::launch().flag("--metrics", Proxy::ANY_PORT).start(&backend.config()).await;
    let listed = proxy.fetch("admin", "/").await;
    assert!(listed.text().contains("\n/api/v1/routes "), "{listed:?}");

    let mut client = Client::plain(proxy.address("admin"), Protocol::Http1).await;
    let page = client.send(get("/").header("accept", "text/html,*/*;q=0.8")).await;
    assert!(page.text().starts_with("<!doctype html>"));
    assert_eq!(page.header("vary"), Some("accept"));
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");

    for path in ["/page/main.js", "/page/overview.json", "/page/route.json?name=shop"] {
        let answer = proxy.fetch("admin", path).await;
        assert_eq!(
            (answer.status, answer.header("x-content-type-options")),
            (200, Some("nosniff"))
        );
        assert_eq!(proxy.fetch("metrics", path).await.status, 404, "{path}");
    }
    assert_eq!(proxy.fetch("admin", "/page/other.js").await.status, 404);
    let refusal = proxy.fetch("admin", "/page/overview.json?routes=many").await;
    assert!(refusal.status == 400 && refusal.text().contains("routes"), "{refusal:?}");
}

#[tokio::test]
async fn the_history_counts_each_request_once_and_outlives_a_reload() {
    let (v1, v2) = (Backend::echo("v1").await, failing_backend("v2").await);
    let file = |more| {
        let split = "split = { v1 = 3, v2 = 1 }";
        format!("{}{}[routes.shop]\n{split}\n{more}", v1.toml(), v2.toml())
    };
    let proxy = Proxy::start(&file("")).await;
    let answers = proxy.client().await.sample(200, |_| get("/")).await;
    proxy.edit(&file("path = '/other'")).await;

    let failed = count(&answers, "v2") as f64 / 200.0;
    let errors = async || {
        overview(&proxy, "routes=1").await["routes"]["items"][0]["recent"]["errors"].as_f64()
    };
    until("all in the history", async || {
        errors().await.is_some_and(|it| (it - failed).abs() < 1e-6)
    })
    .await;
    let route = proxy.fetch("admin", "/page/route.json?name=shop").await.json()["view"].take();
    let recent = |variant: usize, field| {
        route["variants"]["items"][variant]["recent"][field].as_f64().unwrap()
    };
    assert_eq!((recent(0, "errors"), recent(1, "errors")), (0.0, 1.0));
    assert!((recent(1, "rate") / (recent(0, "rate") + recent(1, "rate")) - failed).abs() < 1e-6);
    assert_eq!(route["health"], "failing");
}
