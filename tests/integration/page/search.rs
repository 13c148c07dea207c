//! Finding one route among thousands.

use super::browser::{Browser, DOWN, ENTER, ESCAPE, TAB};
use super::*;

#[tokio::test]
#[ignore = "needs Chromium; tests/run installs it"]
async fn the_keyboard_alone_finds_one_of_five_thousand_routes() {
    let (pair, bad) = (Pair::start().await, failing_backend("bad").await);
    let last = "[routes.zz-failing]\nhost = 'failing.test'\nbackend = 'bad'\n\
        [routes.zz-released]\nhost = 'released.test'\nbackend = 'v1'\nrollout = { to = 'v2' }\n";
    let proxy =
        Proxy::start(&[pair.toml(), bad.toml(), many_routes(4998), last.into()].concat()).await;
    let _traffic = steady_traffic(&proxy, "failing.test");
    proxy.process.stderr.containing("RolloutStepped").await;
    let abort = ["rollout", "abort", "zz-released", "--config"];
    run(splitway(&abort).arg(proxy.dir.path(Proxy::FILE))).await.success();

    let browser = Browser::open(&page_of(&proxy)).await;
    browser
        .sees(
            "#verdict",
            "^1 route is failing 1 rollout was rolled back · 4,999 routes are healthy",
        )
        .await;
    let names = browser.texts(".routes a").await;
    assert_eq!(
        (&names[..3], names.len()),
        (&["zz-failing", "zz-released", "app-0000"].map(String::from)[..], 50)
    );
    browser.picture("thousands").await;

    browser.press(&[TAB, TAB, "TEAM432 v1"].concat()).await;
    browser.sees("section", "^Routes 11 of 5,000 found").await;
    browser.press(&[DOWN, DOWN].concat()).await;
    assert_eq!(browser.texts(":focus-visible").await, ["app-4320"]);
    browser.press(ENTER).await;
    browser.sees("h1:focus", "^app-4320$").await;
    browser.sees(".rule", "team4320.example.com/").await;
    browser.sees(".empty", "^No requests in the last five minutes").await;
    assert_eq!(browser.eval("location.hash").await, "#route=app-4320");

    browser.press(ESCAPE).await;
    browser.sees(".routes :focus", "^app-4320$").await;
    assert_eq!(browser.eval("document.querySelector('input').value").await, "TEAM432 v1");
    browser.press("/nowhere").await;
    browser.sees(".empty", "^No route matches “nowhere”").await;
    browser.press(&[ESCAPE, "app-0007", ENTER].concat()).await;
    browser.sees("h1:focus", "^app-0007$").await;

    browser.go("#search=https://team7.example.com/").await;
    browser.sees("section", "^Routes 1 of 5,000 found .* app-0007").await;
    for (fact, route) in [("h1", "zz-failing"), ("p", "zz-released")] {
        browser.eval(&format!("document.querySelector('#verdict {fact} a').click()")).await;
        browser.sees("section", &format!("^Routes 1 of 5,000 found .* {route}")).await;
    }

    browser.go("#search=app-1").await;
    browser.sees(".more", "^Showing the first 50 of 1,000").await;
    browser.press(&[&DOWN.repeat(50), TAB, ENTER].concat()).await;
    browser.sees(".more", "^Showing the first 200 of 1,000. Search to find").await;

    let sizes = "performance.getEntriesByType('resource').map(it => it.decodedBodySize)";
    let largest = browser.eval(&format!("Math.max(...{sizes})")).await.as_u64().unwrap();
    assert!((10_000..100_000).contains(&largest), "{largest} bytes");
    browser.finish().await;

    let greedy = overview(&proxy, "routes=5000").await;
    assert_eq!(greedy["routes"]["items"].as_array().unwrap().len(), 200);
}

#[tokio::test]
async fn the_api_has_every_route_however_many_chunks_they_take() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.toml() + &many_routes(500))).await;
    proxy.edit_badly("routes = 1").await;
    let all = proxy.routes().await;
    let names =
        all["routes"].as_array().unwrap().iter().map(|route| route["name"].as_str().unwrap());
    assert!(names.eq((0..500).map(|n| format!("app-{n:04}"))));
    assert_eq!(all["problems"].as_array().unwrap().len(), 1);
}
