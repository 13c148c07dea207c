//! What the commands do with an experiment.

use std::fs;

use super::*;

async fn ask(proxy: &Proxy, words: &[&str]) -> Output {
    run(splitway(words)
        .args(["--admin", &proxy.address("admin").to_string()])
        .current_dir(proxy.dir.root()))
    .await
}

#[tokio::test]
async fn status_shows_the_results_as_text_and_as_json() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    shop(&proxy, 0..1000, &mut truth).await;
    counted(&proxy, truth).await;

    let json = ask(&proxy, &["experiment", "status", "checkout", "--json"]).await.success();
    assert_eq!(table(&json.parse().unwrap()), truth);
    let text = ask(&proxy, &["experiment", "status"]).await.success();
    assert!(
        text.starts_with("checkout: `new` wins over `control`: it changes conversion"),
        "{text}"
    );
    let row = format!("new {} {} 33.", truth[1][0], truth[1][1]);
    assert!(Vec::from_iter(text.split_whitespace()).join(" ").contains(&row), "{text}");

    let typo = ask(&proxy, &["experiment", "status", "chekout"]).await;
    assert!(typo.code == Some(1) && typo.stderr.contains("`checkout`"), "{typo:?}");
    let overview = ask(&proxy, &["status"]).await.success();
    assert!(
        overview.contains("`new` wins") && overview.contains("share of requests"),
        "{overview}"
    );
}

#[tokio::test]
async fn split_moves_the_arms_weights_and_the_counts_go_on() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    let read = || fs::read_to_string(proxy.dir.path(Proxy::FILE)).unwrap();
    let before = read();
    shop(&proxy, 0..100, &mut truth).await;
    let said = ask(&proxy, &["split", "checkout", "new=90", "control=10"]).await.success();
    assert!(said.contains("new 90%") && said.contains("Live"), "{said}");
    assert_eq!(read(), before.replace("control = 50, new = 50", "control = 10, new = 90"));
    shop(&proxy, 100..200, &mut truth).await;
    assert!(truth[1][0] > 120);
    assert_eq!(counted(&proxy, truth).await["periods"], 2);

    for (words, telling) in [(["checkout", "nwe=1"], "`new`"), (["shop", "v2=1"], "`checkout`")] {
        let refused = ask(&proxy, &[&["split"], &words[..]].concat()).await;
        assert!(refused.code == Some(1) && refused.stderr.contains(telling), "{refused:?}");
    }
    ask(&proxy, &["split", "checkout", "new=100%"]).await.success();
    assert_eq!(count(&proxy.client().await.sample(50, |user| by(user, get("/"))).await, "v2"), 50);
}

#[tokio::test]
async fn reset_starts_the_counts_again_and_moves_nobody() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    shop(&proxy, 0..100, &mut truth).await;
    counted(&proxy, truth).await;
    assert_eq!(ask(&proxy, &["experiment", "reset", "checkout"]).await.code, Some(1));
    run(splitway(&["experiment", "reset", "checkout"]).current_dir(proxy.dir.root()))
        .await
        .success();
    counted(&proxy, Table::default()).await;
    shop(&proxy, 0..100, &mut Table::default()).await;
    counted(&proxy, truth).await;
}

#[tokio::test]
async fn explain_names_the_arm_that_the_proxy_gives() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    for user in 0..6 {
        let real = proxy.send(by(user, get("/"))).await;
        let words = ["explain", "http://a/", "-H", &format!("x-user: user-{user}")];
        let text = ask(&proxy, &words).await.success();
        let arm = real.echoed("x-splitway-variant").unwrap();
        assert!([real.backend(), arm, "checkout"].iter().all(|it| text.contains(it)), "{text}");
    }
}

#[tokio::test]
async fn check_warns_of_plain_splits_that_sway_each_other() {
    let backends = String::from_iter(
        ["control", "a", "b"].map(|it| format!("backends.{it}.endpoints = ['127.0.0.1:1']\n")),
    );
    let route =
        |name, more| format!("[routes.{name}]\npath = '/{name}'\nsplit = {{ control = 7, {more}\n");
    for (second, is_tied) in
        [("b = 3 }", true), ("b = 3 }\nsalt = 'own'", false), ("a = 1 }", false)]
    {
        let dir = Dir::new();
        let file = dir.write(
            "a.toml",
            &(backends.clone() + &route("one", "a = 3 }") + &route("two", second)),
        );
        let output = run(splitway(&["check"]).arg(file)).await;
        let is_warned = (output.stdout.clone() + &output.stderr).contains("both have `control`");
        assert_eq!((output.code, is_warned), (Some(0), is_tied), "{output:?}");
    }
}
