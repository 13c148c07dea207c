//! `splitway rollout start`.

use std::fs;
use std::process::Command;

use http::Response;

use crate::support::*;

/// As an editor on Windows saves it.
fn file(v1: &Backend) -> String {
    let text = format!(
        "\u{feff}# The shop.\n[rollout_defaults]\nsteps = [50]\nmin_step = '0s'\n\n\
         [backends.v1]  # since March\nendpoints = '{}'\n\n\
         # All traffic.\n[routes.shop]\nbackend = 'v1'  # live\nsalt = 'a'\n# The end.\n",
        v1.address
    );
    text.replace('\n', "\r\n")
}

fn command(proxy: &Proxy, words: &str) -> Command {
    let mut command = splitway(&["rollout"]);
    command.args(words.split(' ')).arg("--config").arg(proxy.dir.path(Proxy::FILE));
    command
}

async fn start(proxy: &Proxy, backend: &Backend) -> Output {
    let admin = proxy.address("admin");
    run(&mut command(proxy, &format!("start shop --to {} --admin {admin}", backend.address))).await
}

fn text(proxy: &Proxy) -> String {
    fs::read_to_string(proxy.dir.path(Proxy::FILE)).unwrap()
}

async fn assert_serves(proxy: &Proxy, name: &str) {
    assert_eq!(proxy.client().await.sample(20, |_| get("/")).await, [name; 20]);
}

/// A machine that has the file, and no state.
async fn assert_replacement_serves(proxy: &Proxy, name: &str, phase: &str) {
    let replacement = Proxy::start(&text(proxy)).await;
    assert_serves(&replacement, name).await;
    replacement.metric_becomes(&format!("splitway_rollout_phase{{phase={phase:?}}}"), 1.0).await;
    assert_serves(&replacement, name).await;
}

#[tokio::test]
async fn a_promotion_is_committed_with_the_comments_and_so_is_its_undoing() {
    let Pair { v1, v2 } = Pair::start().await;
    let proxy = Proxy::start(&file(&v1)).await;
    let said = start(&proxy, &v2).await.success();
    assert!(said.contains("shop serves `shop-v2`") && !said.contains("To commit"), "{said}");
    let added = format!(
        "\r\n# Added by `splitway rollout start`, which removes it once it is out of use.\r\n\
         [backends.shop-v2]\r\nendpoints = [\"{}\"]\r\n\r\n# All",
        v2.address
    );
    let expected = file(&v1).replace("\r\n# All", &added).replace("= 'v1'", "= \"shop-v2\"");
    assert_eq!(
        text(&proxy),
        expected.replace("# The end", "rollout = { to = \"shop-v2\" }\r\n# The end")
    );
    assert_serves(&proxy, "v2").await;
    assert_replacement_serves(&proxy, "v2", "promoted").await;
    assert!(start(&proxy, &v2).await.stderr.contains("already sends traffic"));

    run(&mut command(&proxy, "undo shop")).await.success();
    assert_serves(&proxy, "v1").await;
    assert_replacement_serves(&proxy, "v1", "rolled_back").await;

    let advice = run(&mut command(&proxy, "retry shop")).await.stderr;
    run_as_printed(&advice).await;
    assert_replacement_serves(&proxy, "v2", "promoted").await;
}

/// Runs the last command in the text.
async fn run_as_printed(text: &str) {
    let printed = text.split('`').rfind(|it| it.starts_with("splitway ")).expect(text);
    run(&mut splitway(
        &shlex::split(printed).unwrap().iter().map(String::as_str).collect::<Vec<_>>()[1..],
    ))
    .await
    .success();
}

#[tokio::test]
async fn a_file_that_declares_what_was_rolled_back_is_a_problem_until_it_is_mended() {
    let Pair { v1, v2 } = Pair::start().await;
    let proxy = Proxy::start(&(file(&v1) + &v2.toml())).await;
    start(&proxy, &v2).await.success();
    // Like the bake, an order that has no file cannot write it.
    run(splitway(&["rollout", "undo", "shop", "--state-dir"]).arg(proxy.dir.path("state")))
        .await
        .success();
    proxy.metric_becomes("splitway_config_problems", 1.0).await;
    run_as_printed(&proxy.status().await).await;
    proxy.metric_becomes("splitway_config_problems", 0.0).await;
    assert_replacement_serves(&proxy, "v1", "rolled_back").await;
}

#[tokio::test]
async fn routes_are_released_at_once_and_each_tells_who_still_needs_the_old_version() {
    let (Pair { v1, v2 }, v3) = (Pair::start().await, Backend::echo("v3").await);
    let others =
        ["api", "docs"].map(|name| format!("[routes.{name}]\npath = '/{name}'\nbackend = 'v1'\n"));
    let proxy = Proxy::start(&(file(&v1) + &others.concat())).await;
    let mut api = command(
        &proxy,
        &format!("start api --to {} --admin {}", v3.address, proxy.address("admin")),
    );
    let outputs = tokio::join!(start(&proxy, &v2), run(&mut api));
    for said in [outputs.0, outputs.1].map(Output::success) {
        assert!(said.contains("Keep `v1` running") && said.trim_end().ends_with("docs."), "{said}");
    }
    let replacement = Proxy::start(&text(&proxy)).await;
    for (path, backend) in [("/", "v2"), ("/api", "v3"), ("/docs", "v1")] {
        assert_eq!(replacement.send(get(path)).await.backend(), backend);
    }
}

#[tokio::test]
async fn a_verdict_that_nobody_waited_for_is_reported_and_not_tried_again() {
    let Pair { v1, v2 } = Pair::start().await;
    let proxy = Proxy::start(&file(&v1).replace("'0s'", "'1h'")).await;
    let words = format!("start shop --to {} --admin {}", v2.address, proxy.address("admin"));
    Process::spawn(&mut command(&proxy, &words)).stdout.containing("now gets 50%").await;
    run(&mut command(&proxy, "abort shop")).await.success();
    let output = start(&proxy, &v2).await;
    assert!(
        output.code == Some(1) && output.stderr.contains("`shop-v2` was rolled back"),
        "{output:?}"
    );
    assert_replacement_serves(&proxy, "v1", "rolled_back").await;
}

#[tokio::test]
async fn a_rollback_fails_the_command_and_the_same_address_can_be_tried_again() {
    let (v1, port) = (Backend::echo("v1").await, Port::closed());
    let broken = async |_| Response::builder().status(500).body(full("")).unwrap();
    let broken = Backend::start_at(port.address, "v2", broken).await;
    let proxy = Proxy::start(&file(&v1).replace("'0s'", "'1h'")).await;
    let traffic = async {
        let mut client = proxy.client().await;
        while client.send(get("/")).await.status == 200 {}
    };
    let output = tokio::select! {
        output = start(&proxy, &broken) => output,
        () = traffic => panic!("a user saw the bad release"),
    };
    assert!(output.code == Some(1) && output.stderr.contains("was rolled back"), "{output:?}");
    assert_replacement_serves(&proxy, "v1", "rolled_back").await;

    drop(broken);
    until_refused(port.address).await;
    let mended = port.echo("v2").await;
    proxy.edit(&text(&proxy).replace("'1h'", "'0s'")).await;
    start(&proxy, &mended).await.success();
    assert_replacement_serves(&proxy, "v2", "promoted").await;
    assert!(!text(&proxy).contains("rolled_back") && !text(&proxy).contains("shop-v3"));
}

#[tokio::test]
async fn the_file_does_not_grow_with_each_release() {
    let (Pair { v1, v2 }, v3) = (Pair::start().await, Backend::echo("v3").await);
    let proxy = Proxy::start(&file(&v1)).await;
    for backend in [&v2, &v3, &v1] {
        start(&proxy, backend).await.success();
        assert_serves(&proxy, &backend.name).await;
    }
    let text = text(&proxy);
    assert_eq!(
        Vec::from_iter(text.lines().filter(|it| it.starts_with("[backends"))),
        ["[backends.v1]  # since March", "[backends.shop-v3]"]
    );
}

#[tokio::test]
async fn a_release_that_cannot_start_leaves_the_file_as_it_was() {
    let Pair { v1, v2 } = Pair::start().await;
    let proxy = Proxy::start(&file(&v1)).await;
    let (new, admin) = (v2.address, proxy.address("admin"));
    for (words, cause) in [
        (format!("start shoop --to {new}"), "did you mean `shop`?"),
        (format!("start shop --to {}", v1.address), "already sends traffic"),
        (format!("start shop --to {new} --from v3"), "one of v1"),
        ("start shop --to http://shop:80".to_owned(), "leave out the scheme"),
    ] {
        let output = run(&mut command(&proxy, &format!("{words} --admin {admin}"))).await;
        assert!(output.code != Some(0) && output.stderr.contains(cause), "{output:?}");
        assert_eq!(text(&proxy), file(&v1));
    }
    let unserved = Dir::new();
    let mut command =
        splitway(&["rollout", "start", "shop", "--to", &new.to_string(), "--patience", "100ms"]);
    let path = unserved.write(Proxy::FILE, &file(&v1));
    let output = run(command.args(["--admin", &admin.to_string(), "--config"]).arg(&path)).await;
    assert!(output.stderr.contains("did not start"), "{output:?}");
    assert_eq!(fs::read_to_string(path).unwrap(), file(&v1));
}
