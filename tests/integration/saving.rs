//! However the file is saved, the proxy follows.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::Duration;

use crate::support::*;

/// Saves several times over, since a watch that is lost with the old file still sees one change.
async fn assert_follows(save: impl Fn(&Dir, &str)) {
    let (dir, backends) = (Dir::new(), Pair::start().await);
    save(&dir, &backends.v1.config());
    let proxy = Proxy::launch_in(dir).start_as_is().await;
    let mut client = proxy.client().await;
    for backend in [&backends.v2, &backends.v1, &backends.v2] {
        save(&proxy.dir, &backend.config());
        until("the edit", async || client.send(get("/")).await.backend() == backend.name).await;
    }
}

#[tokio::test]
async fn a_file_saved_in_place_goes_live() {
    assert_follows(|dir, text| drop(dir.write(Proxy::FILE, text))).await;
}

#[tokio::test]
async fn a_file_renamed_over_goes_live() {
    assert_follows(|dir, text| dir.replace(Proxy::FILE, text)).await;
}

#[tokio::test]
async fn a_file_moved_aside_and_written_anew_goes_live() {
    assert_follows(|dir, text| {
        let _ = fs::rename(dir.path(Proxy::FILE), dir.path("backup~"));
        dir.write(Proxy::FILE, text);
    })
    .await;
}

#[tokio::test]
async fn a_mounted_config_map_goes_live() {
    assert_follows(|dir, text| dir.mount(&[(Proxy::FILE, text)])).await;
}

#[tokio::test]
async fn a_file_behind_a_link_to_another_directory_goes_live() {
    assert_follows(|dir, text| {
        dir.replace("elsewhere/real.toml", text);
        let _ = symlink("elsewhere/real.toml", dir.path(Proxy::FILE));
    })
    .await;
}

#[tokio::test]
async fn a_hangup_reloads_a_change_that_no_watch_reports() {
    let (elsewhere, backends) = (Dir::new(), Pair::start().await);
    let proxy = Proxy::start(&backends.v1.config()).await;
    // A write through another hard link raises no event in the file's own directory.
    fs::hard_link(proxy.dir.path(Proxy::FILE), elsewhere.path("link")).unwrap();
    elsewhere.write("link", &backends.v2.config());
    proxy.process.signal("HUP").await;
    proxy.logged("configuration reloaded").await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v2");
}

#[tokio::test]
async fn a_half_written_file_is_not_read_until_its_writer_closes_it() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.v1.config()).await;
    let mut client = proxy.client().await;

    // The first half is a valid file by itself, which would send everything to v2.
    let mut file = File::create(proxy.dir.path(Proxy::FILE)).unwrap();
    file.write_all(backends.v2.config().as_bytes()).unwrap();
    proxy.dir.write("neighbour", "an event in the same directory");
    throughout(Duration::from_millis(1500), async || {
        assert_eq!(client.send(get("/")).await.backend(), "v1");
    })
    .await;

    file.write_all(b"path = '/new'\n").unwrap();
    drop(file);
    let metrics = proxy.metric_becomes(Proxy::RELOADS, 1.0).await;
    assert_eq!(metrics.sum(Proxy::REFUSALS), 0.0);
    assert_eq!(client.send(get("/new")).await.backend(), "v2");
}

#[tokio::test]
async fn a_deleted_file_keeps_serving_and_is_followed_when_it_returns() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.v1.config()).await;
    fs::remove_file(proxy.dir.path(Proxy::FILE)).unwrap();
    proxy.metric_exceeds(Proxy::REFUSALS, 0.0).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v1");
    proxy.edit(&backends.v2.config()).await;
    assert_eq!(proxy.send(get("/")).await.backend(), "v2");
}

#[tokio::test]
async fn a_file_from_a_windows_editor_is_read() {
    let (dir, backends) = (Dir::new(), Pair::start().await);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let certificate = Certificate::new(&["shop.test"]);
    dir.write("shop.crt", &windows(&certificate.pem));
    dir.write("shop.key", &windows(&certificate.key_pem));
    let route = backends.split(0, 1, "host = 'Shop.Test'\nsticky = 'Header:X-User'");
    let config = windows(&(Certificate::toml("shop") + &route));
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    let mut client = Client::tls(proxy.address("https"), "shop.test", Protocol::Http1).await;
    assert_eq!(client.send(get("/")).await.backend(), "v2");
}
