//! `splitway check` points at the line and says what to do.

mod gateway;
mod input;
mod nginx;
mod objects;

use std::fs;
use std::path::Path;

use crate::support::*;

/// Five lines, so that a route's first setting is on line 6.
const HEAD: &str = "[backends.shop-v1]\nendpoints = ['127.0.0.1:1']\n\
                    [backends.shop-v2]\nendpoints = ['127.0.0.1:2']\n\
                    [routes.shop]\n";

async fn check(dir: &Dir, config: &str) -> Output {
    run(splitway(&["check"]).arg(dir.write("shop.toml", config))).await
}

#[track_caller]
fn assert_refused(output: &Output, line: usize, phrases: &[&str]) {
    assert_eq!(output.code, Some(1), "{output:?}");
    assert!(
        output.stderr.contains(&format!("shop.toml:{line}:")),
        "not line {line}:\n{}",
        output.stderr
    );
    // Long messages are wrapped.
    let words: Vec<_> = output.stderr.split_whitespace().filter(|word| *word != "│").collect();
    for phrase in phrases {
        assert!(words.join(" ").contains(phrase), "no {phrase:?} in:\n{}", output.stderr);
    }
}

async fn assert_route_refused(route: &str, line: usize, phrases: &[&str]) {
    assert_refused(&check(&Dir::new(), &format!("{HEAD}{route}\n")).await, line, phrases);
}

#[tokio::test]
async fn a_good_file_passes() {
    check(&Dir::new(), &format!("{HEAD}backend = 'shop-v1'")).await.success();
}

#[tokio::test]
async fn an_unknown_key_is_answered_with_the_nearest_known_one() {
    assert_route_refused("backend = 'shop-v1'\nstiky = 'ip'", 7, &["did you mean `sticky`"]).await;
    assert_route_refused("backend = 'shop-v1'\n[lisen]", 7, &["did you mean `listen`"]).await;
}

#[tokio::test]
async fn an_error_quotes_no_line_that_may_hold_a_secret() {
    for route in [
        "rollout = { to = 'shop-v2', checks = [{ credentials = { token = 's3cret' } }] }",
        "rollout = { to = 'shop-v2', webhooks = [{ url = 'https://chat.test/s3cret' }] }\nstiky = 'ip'",
        "stiky = 'ip'\n[[notify]]\nurl = 'https://chat.test/s3cret'\nfromat = 'slack'",
    ] {
        let output = check(&Dir::new(), &format!("{HEAD}backend = 'shop-v1'\n{route}\n")).await;
        assert!(output.code == Some(1) && !output.stderr.contains("s3cret"), "{output:?}");
    }
}

#[tokio::test]
async fn an_unknown_backend_is_answered_with_the_nearest_known_one() {
    let advice = &["did you mean `shop-v2`"];
    assert_route_refused("backend = 'shopp-v2'", 6, advice).await;
    assert_route_refused("[routes.shop.split]\nshop-v1 = 1\nshopp-v2 = 1", 8, advice).await;
    let overridden = "backend = 'shop-v1'\noverrides = [{ header = 'x', to = 'shopp-v2' }]";
    assert_route_refused(overridden, 7, advice).await;
}

#[tokio::test]
async fn weights_that_cannot_be_served_are_refused() {
    for (v1, v2, cause) in [
        ("1", "-1", "negative"),
        ("1", "nan", "cannot be a weight"),
        ("0", "0", "give at least one variant a positive weight"),
        ("'90%'", "'5%'", "add up to 95"),
    ] {
        assert_route_refused(&format!("split = {{ shop-v1 = {v1}, shop-v2 = {v2} }}"), 6, &[cause])
            .await;
    }
}

#[tokio::test]
async fn routes_that_clash_are_both_named() {
    let routes = "backend = 'shop-v1'\nhost = 'Shop.test'\npath = '/a/'\n\
                  [routes]\ntwin = { backend = 'shop-v2', host = 'shop.test', path = '/a' }";
    assert_route_refused(routes, 10, &["`shop`", "`twin`"]).await;
}

#[tokio::test]
async fn a_key_that_does_not_fit_its_certificate_is_refused() {
    let dir = Dir::new();
    let section = Certificate::new(&["shop.test"]).write(&dir, "shop");
    dir.write("shop.key", &Certificate::new(&["shop.test"]).key_pem);
    let output = check(&dir, &format!("{HEAD}backend = 'shop-v1'\n{section}")).await;
    assert_refused(&output, 9, &["the key does not fit the certificate"]);
}

#[tokio::test]
async fn bad_syntax_is_located_despite_a_byte_order_mark_and_crlf() {
    let config = format!("\u{feff}{HEAD}backend = 'shop-v1'\n= 1\n").replace('\n', "\r\n");
    assert_refused(&check(&Dir::new(), &config).await, 7, &[]);
}

#[tokio::test]
async fn a_missing_file_is_named() {
    let output = run(splitway(&["check"]).arg(Dir::new().path("absent.toml"))).await;
    assert!(output.code == Some(1) && output.stderr.contains("absent.toml"), "{output:?}");
}

#[tokio::test]
async fn the_proxy_does_not_start_on_a_broken_file() {
    let dir = Dir::new();
    let mut command = splitway(&["run", "--http", Proxy::ANY_PORT, "--admin", Proxy::ANY_PORT]);
    command.arg("--config").arg(dir.write("shop.toml", &format!("{HEAD}backend = 'shopp-v2'")));
    assert_refused(&run(&mut command).await, 6, &["did you mean `shop-v2`"]);
}

#[tokio::test]
async fn every_example_passes() {
    let examples = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("config")).unwrap();
    let mut examples: Vec<_> = examples.map(|entry| entry.unwrap().path()).collect();
    examples.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    assert!(!examples.is_empty());

    for path in examples {
        let (dir, text) = (Dir::new(), fs::read_to_string(&path).unwrap());
        let example: toml::Table = text.parse().unwrap();
        let sections = example.get("certificates").and_then(toml::Value::as_array);
        for (index, section) in sections.into_iter().flatten().enumerate() {
            let certificate = Certificate::new(&[&format!("host-{index}.test")]);
            for (key, pem) in [("cert", &certificate.pem), ("key", &certificate.key_pem)] {
                let name = section[key].as_str().unwrap();
                assert!(
                    Path::new(name).is_relative(),
                    "{path:?} names {name}, outside its directory"
                );
                dir.write(name, pem);
            }
        }
        let output = check(&dir, &text).await;
        assert_eq!(output.code, Some(0), "{path:?}:\n{}", output.stderr);
    }
}
