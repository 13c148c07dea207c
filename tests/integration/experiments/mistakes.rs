//! A mistake in an experiment is named with its place, and the last good version goes on.

use super::*;

#[tokio::test]
async fn each_mistake_is_refused_with_its_cause() {
    let backends = backends().await;
    let good = file(&backends, BY_USER);
    let proxy = Proxy::start(&good).await;
    let mut truth = Table::default();
    shop(&proxy, 0..50, &mut truth).await;
    let seven = "a = 1, b = 1, c = 1, d = 1, e = 1, control = 1, new = 1";
    for (old, new, telling) in [
        ("name = 'checkout'", "name = 'chekout'", "unknown experiment `chekout`"),
        ("new = 'v2'", "nwe = 'v2'", "`nwe` is no arm"),
        ("new = 'v2'", "new = 'v3'", "`v3`"),
        (", new = 'v2'", "", "the arm `new` has no backend"),
        ("control = 50, new = 50", "new = 1", "2 to 6 arms"),
        ("control = 50, new = 50", seven, "2 to 6 arms"),
        ("control = 50, new = 50", "control = '50%', new = '40%'", "100"),
        (BY_USER, "primary = 'ordr'", "`ordr` is no goal"),
        (BY_USER, "goals.Order = {}", "defined twice"),
        (BY_USER, "sticky = 'set-cookie:splitway.checkout'", "hold arms"),
        (BY_USER, "control = 'old'", "`old` is no arm"),
        (BY_USER, "sticky = 'none'", "needs their keys"),
        (BY_USER, "overrides = [{ header = 'a', to = 'v2' }]", "`v2` is no arm"),
        ("path = '/orders'", "path = 'orders'", "/"),
        (
            "[routes.shop]",
            "[routes.shop]\nsplit = { v1 = 1, v2 = 1 }",
            "the weights are those of the experiment",
        ),
        ("[routes.shop]", "[routes.shop]\nsticky = 'ip'", "one key"),
    ] {
        proxy.edit_badly(&good.replace(old, new)).await;
        let said = run(splitway(&["check"]).arg(proxy.dir.path(Proxy::FILE))).await;
        let is_placed = said.stderr.contains("splitway.toml:");
        assert!(
            said.code == Some(1) && is_placed && said.stderr.contains(telling),
            "{new}: {said:?}"
        );
    }
    shop(&proxy, 50..100, &mut truth).await;
    counted(&proxy, truth).await;
}
