//! An experiment's card and its plot.

use super::browser::Browser;
use super::page_of;
use crate::experiments::{Table, backends, counted, file, results, shop};
use crate::support::*;

#[tokio::test]
#[ignore = "needs Chromium; tests/run installs it"]
async fn an_experiment_is_followed_to_its_winner_with_a_plot_of_its_lift() {
    let (backends, mut truth) = (backends().await, Table::default());
    let proxy = Proxy::start(&file(&backends, "sticky = 'header:x-user'")).await;
    let browser = Browser::open(&page_of(&proxy)).await;
    browser.sees(".experiment", "No visitors yet").await;

    let points = |it: &serde_json::Value| it["variants"][1]["history"].as_array().unwrap().len();
    let mut users = 0;
    while users < 1000 || points(&results(&proxy, |_| true).await) < 4 {
        shop(&proxy, users..users + 100, &mut truth).await;
        counted(&proxy, truth).await;
        users += 100;
    }
    for fragment in ["#", "#route=shop"] {
        browser.go(fragment).await;
        browser.sees(".experiment .badge", "new wins").await;
        browser.sees(".experiment tr", &format!(r"^new {} {} 33", truth[1][0], truth[1][1])).await;
        browser.sees(".lift figcaption", "Lift in order over control").await;
        let band =
            "[...document.querySelectorAll('.lift .band')].filter(it => it.checkVisibility())
            .flatMap(it => [it.getBBox().width, it.getBBox().height])";
        let size = browser.eval(band).await;
        assert!(size[0].as_f64() > Some(99.0) && size[1].as_f64() > Some(5.0), "{size}");
    }
    browser.picture("experiment").await;
    browser.resize(375, 1400).await;
    browser.picture("experiment-phone").await;
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").await, true);
    browser.finish().await;
}
