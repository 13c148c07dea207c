//! docs/one-host.md, by its own commands, in namespaces where ports 80 and 443 are the test's.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

use crate::support::*;

/// There is no systemd here: `systemctl` runs the unit's command, and signals that process.
const HOST: &str = r#"
set -euo pipefail
PATH=$PWD/usr/local/bin:$PATH
export NO_PROXY='*' no_proxy='*' CURL_CA_BUNDLE=$PWD/root.pem PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0
ip link set lo up
mount --bind hosts /etc/hosts
pebble -config pebble.json >pebble.log &
curl --silent --retry 30 --retry-delay 1 --retry-all-errors --cacert ca.pem -o root.pem https://127.0.0.1:15000/roots/0
useradd() { :; }
systemd-run() {
  "${@:3}" &>/dev/null &
  until curl --silent --output /dev/null "127.0.0.1:$6"; do sleep 0.05; done
}
systemctl() {
  case $1 in
  enable) $(sed -n "/^ExecStart=/{s///;s| /| $PWD/|g;p}" etc/systemd/system/splitway.service | sed "s|^/|$PWD/|") & main=$! ;;
  kill) kill "-${2#--signal=}" "$main" && wait "$main" ;;
  esac
}
"#;

#[tokio::test]
#[ignore = "needs pebble, curl, ip and python3; tests/run installs the first three"]
async fn the_guide_leads_to_https_a_release_and_an_upgrade() {
    let dir = Dir::new();
    Pebble::configure(
        &dir,
        [14000, 15000].map(|port| ([127, 0, 0, 1], port).into()),
        [80, 443],
        86_400,
    );
    dir.write("hosts", "127.0.0.1 localhost shop.example.com\n");
    for directory in ["usr/local/bin", "etc/systemd/system", "target/release"] {
        fs::create_dir_all(dir.path(directory)).unwrap();
    }
    symlink(env!("CARGO_BIN_EXE_splitway"), dir.path("target/release/splitway")).unwrap();
    symlink(fs::canonicalize("config").unwrap(), dir.path("config")).unwrap();

    let (guide, mut script) = (fs::read_to_string("docs/one-host.md").unwrap(), HOST.to_owned());
    for (language, block) in
        guide.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap())
    {
        let rebase = |block: String, top: &str| {
            block.replace(top, &format!("{}{top}", dir.root().display()))
        };
        let block = ["/usr/local/", "/etc/", "/var/lib/", "/srv/"]
            .into_iter()
            .fold(block.to_owned(), rebase);
        script += &match language {
            "toml" => {
                // The authority is Pebble, and the steps are short.
                let own = "[rollout_defaults]\nmin_step = '0s'\n[acme]\ndirectory = 'https://127.0.0.1:14000/dir'\nca = '../../ca.pem'";
                dir.write("written.toml", &block.replace("[acme]", own));
                "cp written.toml etc/splitway/splitway.toml\n".to_owned()
            }
            _ if block.contains("splitway rollout") || block.contains("USR2") => {
                format!("{block}curl --silent https://shop.example.com/\n")
            }
            _ => block,
        };
    }
    // When the script ends, so does every process that it has started.
    let namespaces =
        ["--user", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"];
    let mut command = Command::new("unshare");
    command
        .args(namespaces)
        .args(["bash", "-c", &format!("{script}echo done")])
        .current_dir(dir.root());
    let mut shell = Process::spawn(&mut command);
    until_within(Duration::from_secs(90), "the guide to end", async || shell.stdout.ended()).await;
    let text = shell.finish().await.success();
    let versions = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("version ")));
    assert_eq!(versions, ["1", "2", "1", "1"], "{text}");
    assert!(
        text.contains("Certificate shop.example.com (acme)") && text.contains("No problems"),
        "{text}"
    );
}
