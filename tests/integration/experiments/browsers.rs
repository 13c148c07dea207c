//! A first page load, in a real Chromium.

use serde_json::json;

use super::*;
use crate::page::browser::Browser;

const PAGE: &str = "<!doctype html><link rel=icon href=data:,><p></p><script>
    const call = n => fetch('/api/' + n).then(answer => answer.headers.get('x-backend'));
    Promise.all([1, 2, 3, 4, 5, 6].map(call))
      .then(all => document.querySelector('p').textContent = [...new Set(all)].join() + ';' + document.cookie);
</script>";

/// Loads an unsplit page as twelve new visitors. Returns the backends of each one's parallel first
/// calls, and the cookies that the page's script could read.
async fn first_loads(config: &str) -> (Proxy, Vec<String>) {
    let html =
        async |_| Response::builder().header("content-type", "text/html").body(full(PAGE)).unwrap();
    let site = Backend::start("site", html).await;
    let proxy = Proxy::start(&format!(
        "{config}path = '/api'\n[routes.site]\nbackend = 'site'\n{}",
        site.toml()
    ))
    .await;
    let (browser, mut seen) = (Browser::open("about:blank").await, Vec::new());
    for visitor in 0..12 {
        let url = format!("http://v{visitor}.localhost:{}/", proxy.address("http").port());
        browser.call("url", json!({ "url": url })).await;
        browser.sees("p", ";").await;
        seen.extend(browser.texts("p").await);
    }
    (proxy, seen)
}

#[tokio::test]
#[ignore = "needs Chromium; tests/run installs it"]
async fn the_first_calls_of_an_unsplit_page_get_one_arm_which_its_script_can_read() {
    let backends = backends().await;
    let (proxy, seen) = first_loads(&file(&backends, "")).await;
    let arms = ["v1;splitway.checkout=control", "v2;splitway.checkout=new"]
        .map(|it| count(&seen, it) as u64);
    assert_eq!(arms[0] + arms[1], 12, "{seen:?}");
    counted(&proxy, arms.map(|visitors| [visitors, 0])).await;
}

#[tokio::test]
#[ignore = "needs Chromium; tests/run installs it"]
async fn the_first_calls_of_an_unsplit_page_get_one_variant_of_a_plain_split() {
    let backends = backends().await;
    let (_proxy, seen) = first_loads(&backends.split(1, 1, "")).await;
    assert_eq!(count(&seen, "v1;") + count(&seen, "v2;"), 12, "{seen:?}");
}
