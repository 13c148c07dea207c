//! `error_page`.

use http::Response;

use crate::support::*;

#[tokio::test]
async fn the_proxys_own_errors_get_the_routes_pages_and_the_backends_do_not() {
    let (closed, (slow, _gate), dir) = (Port::closed(), Backend::gated("slow").await, Dir::new());
    let busy = async |_| Response::builder().status(503).body(full("busy")).unwrap();
    let busy = Backend::start("busy", busy).await;
    dir.write("down.html", "<h1>Back soon</h1>");
    dir.write("slow.json", "{}");
    let pages = "error_page = [{ file = 'down.html' }, { file = 'slow.json', statuses = [504] }]";
    let route = |name| format!("[routes.{name}]\npath = '/{name}'\nbackend = '{name}'\n{pages}\n");
    let backends = [backend_at("dead", &[closed.address]), slow.toml(), busy.toml()].concat();
    let config = format!(
        "{backends}{}timeouts.total = '50ms'\n",
        ["dead", "busy", "slow"].map(route).concat()
    );
    let proxy = Proxy::launch_in(dir).start(&config).await;

    let down = proxy.send(get("/dead")).await;
    assert_eq!((down.status, down.text()), (502, "<h1>Back soon</h1>"));
    let head = ["content-type", "cache-control"].map(|name| down.header(name).unwrap());
    assert_eq!(head, ["text/html; charset=utf-8", "no-store"]);
    let late = proxy.send(get("/slow")).await;
    assert_eq!(
        (late.status, late.text(), late.header("content-type")),
        (504, "{}", Some("application/json"))
    );
    assert_eq!(proxy.send(get("/busy")).await.text(), "busy");

    proxy.dir.replace("down.html", "<h1>Back at noon</h1>");
    until("the edited page", async || proxy.send(get("/dead")).await.text().contains("noon")).await;
    proxy.edit_badly(&config.replace("down.html", "gone.html")).await;
    assert!(proxy.status().await.contains("gone.html: no such file"));
}
