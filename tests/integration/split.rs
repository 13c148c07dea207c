//! `splitway split` on a file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::*;

const BACKENDS: &str =
    "[backends.v1]\nendpoints = ['127.0.0.1:1']\n[backends.v2]\nendpoints = ['127.0.0.1:2']\n";

async fn split(file: &Path, arguments: &[&str]) -> Output {
    run(splitway(&["split", "--config"]).arg(file).args(arguments)).await
}

#[tokio::test]
async fn the_weights_are_live_when_the_command_returns() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.split(1, 0, "")).await;
    let (file, admin) = (proxy.dir.path(Proxy::FILE), proxy.address("admin").to_string());
    for (weights, backend) in
        [(&["v1=0", "v2=1"][..], "v2"), (&["v1=100%"], "v1"), (&["v1=1"], "v1")]
    {
        let text = split(&file, &[&["shop", "--admin", &admin], weights].concat()).await.success();
        assert!(text.contains(&format!("{backend} 100%")) && text.contains("Live"), "{text}");
        assert_eq!(proxy.send(get("/")).await.backend(), backend);
    }
}

#[tokio::test]
async fn only_the_weights_change_in_the_file_behind_a_link() {
    let dir = Dir::new();
    let text = |line: &str| {
        format!("\u{feff}# Shop\n{BACKENDS}\n[routes.shop]\n  {line}  # why\n")
            .replace('\n', "\r\n")
    };
    let (file, link) =
        (dir.write("real/a.toml", &text("backend = 'v1'")), dir.path("splitway.toml"));
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("real/a.toml", &link).unwrap();

    let mut command = splitway(&["split", "shop", "v1=99.5", "v2=.5", "--no-wait"]);
    run(command.current_dir(dir.root())).await.success();
    assert_eq!(fs::read_to_string(&file).unwrap(), text("split = { v1 = 99.5, v2 = 0.5 }"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(dir.path("real")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_mistake_is_refused_and_nothing_is_written() {
    let dir = Dir::new();
    let text = format!("{BACKENDS}[routes.shop]\nbackend = 'v1'\n");
    let file = dir.write("a.toml", &text);
    for ([route, weights], cause) in [
        (["shopp", "v1=1"], "did you mean `shop`"),
        (["shop", "v3=1"], "unknown backend `v3`"),
        (["shop", "v1=0"], "every weight is 0"),
        (["shop", "v1=90%,v2=5%"], "add up to 95"),
        (["shop", "v1"], "not `variant=weight`"),
    ] {
        let output = split(&file, &[route, weights, "--no-wait"]).await;
        assert!(output.code == Some(1) && output.stderr.contains(cause), "{output:?}");
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
    let output = split(&dir.path("none.toml"), &["shop", "v1=1", "--no-wait"]).await;
    assert!(output.code == Some(1) && output.stderr.contains("no such file"), "{output:?}");
}

#[tokio::test]
async fn it_says_so_if_no_proxy_runs() {
    // Bound but not listening: it refuses connections, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(Proxy::ANY_PORT.parse().unwrap()).unwrap();
    let (dir, admin) = (Dir::new(), socket.local_addr().unwrap());
    let text = format!("listen.admin = '{admin}'\n{BACKENDS}[routes.shop]\nbackend = 'v1'\n");
    let output = split(&dir.write("a.toml", &text), &["shop", "v2=1"]).await;
    let note = format!("No proxy is running at {admin}");
    assert!(output.code == Some(0) && output.stderr.contains(&note), "{output:?}");
}

#[tokio::test]
async fn it_fails_if_the_proxy_does_not_follow_in_time() {
    let config = Pair::start().await.split(1, 0, "");
    let (proxy, elsewhere) = (Proxy::start(&config).await, Dir::new());
    let admin = proxy.address("admin").to_string();
    let arguments = ["shop", "v2=1", "--admin", &admin, "--timeout", "100ms"];
    let output = split(&elsewhere.write("copy.toml", &config), &arguments).await;
    assert!(output.code == Some(1) && output.stderr.contains("not live"), "{output:?}");
}

#[tokio::test]
async fn a_route_that_only_redirects_has_no_split() {
    let dir = Dir::new();
    let file = dir.write("a.toml", "[routes.old]\nredirect = { host = 'new.test' }\n");
    let text = run(splitway(&["check"]).arg(&file)).await.success();
    assert!(text.contains("redirect") && !text.contains("split:"), "{text}");
    let output = split(&file, &["old", "v1=1", "--no-wait"]).await;
    assert!(output.stderr.contains("no `backend` or `split`"), "{output:?}");
}
