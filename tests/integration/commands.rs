//! `splitway status` and `splitway explain`.

use serde_json::Value;

use crate::support::*;

async fn ask(proxy: &Proxy, arguments: &[&str]) -> Output {
    run(splitway(arguments).args(["--admin", &proxy.address("admin").to_string()])).await
}

fn json(output: Output) -> Value {
    serde_json::from_str(&output.success()).unwrap()
}

#[tokio::test]
async fn status_shows_wanted_and_observed_shares_and_problems() {
    let backends = Pair::start().await;
    let proxy = Proxy::start(&backends.split(75, 25, "sticky = 'query:user'")).await;
    proxy.client().await.sample(4, |_| get("/?user=ann")).await;
    proxy.metric_becomes("splitway_requests_total", 4.0).await;
    assert_eq!(json(ask(&proxy, &["status", "--json"]).await), proxy.routes().await);

    let text = ask(&proxy, &["status"]).await.success();
    let has_row =
        |name, share| text.lines().any(|line| line.contains(name) && line.contains(share));
    assert!(text.contains("shop") && has_row("v1", "75") && has_row("v2", "25"), "{text}");
    assert!(has_row("v1", "100") || has_row("v2", "100"), "{text}");

    proxy.edit_badly(&backends.split(1, 1, "stiky = 'ip'")).await;
    let output = ask(&proxy, &["status"]).await;
    assert!(output.stdout.contains("stiky"), "{output:?}");
}

#[tokio::test]
async fn status_finds_the_proxy_through_its_file() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let config = format!("{}[listen]\nadmin = '{}'", backend.config(), proxy.address("admin"));
    let file = proxy.dir.write("copy.toml", &config);
    let status = json(run(splitway(&["status", "--json", "--config"]).arg(file)).await);
    assert_eq!(status["routes"][0]["name"], "shop");
}

#[tokio::test]
async fn status_names_the_address_where_no_proxy_answers() {
    // Bound but not listening: it refuses connections, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(Proxy::ANY_PORT.parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let output = run(&mut splitway(&["status", "--admin", &address])).await;
    assert!(output.code == Some(1) && output.stderr.contains(&address), "{output:?}");
}

#[tokio::test]
async fn explain_agrees_with_where_requests_go() {
    let backends = Pair::start().await;
    let settings = "host = 'shop.test'\nsalt = 's'\nsticky = ['header:x-user', 'query:user', 'ip']";
    let proxy = Proxy::start(&backends.split(1, 1, settings)).await;
    let explain = async |arguments: &[&str]| {
        let explained = json(ask(&proxy, &[&["explain", "--json"], arguments].concat()).await);
        assert_eq!(explained["route"], "shop");
        explained["variant"].as_str().unwrap().to_owned()
    };
    for id in 1..=10 {
        let source = [127, 0, 1, id].into();
        let mut client = Client::plain_from(source, proxy.address("http"), Protocol::Http1).await;
        let mut real =
            async |call: Call| client.send(call.host("shop.test")).await.backend().to_owned();

        let explained = explain(&["http://shop.test/", "-H", &format!("X-User: {id}")]).await;
        assert_eq!(explained, real(get("/").header("x-user", &id.to_string())).await);
        let explained = explain(&[&format!("http://shop.test/?user=a%20{id}")]).await;
        assert_eq!(explained, real(get(&format!("/?user=a%20{id}"))).await);
        let explained = explain(&["http://shop.test/", "--ip", &source.to_string()]).await;
        assert_eq!(explained, real(get("/")).await);
    }
}

#[tokio::test]
async fn explain_says_why_and_sends_nothing_to_a_backend() {
    let backends = Pair::start().await;
    let settings = "path = '/shop'\noverrides = [{ header = 'x-beta', equals = 'yes', to = 'v2' }]";
    let proxy = Proxy::start(&backends.split(1, 0, settings)).await;
    let text =
        ask(&proxy, &["explain", "http://any.test/shop", "-H", "x-beta: yes"]).await.success();
    assert!(["shop", "v2", "x-beta"].iter().all(|word| text.contains(word)), "{text}");

    let Output { stdout, stderr, .. } = ask(&proxy, &["explain", "http://any.test/other"]).await;
    assert!(format!("{stdout}{stderr}").to_lowercase().contains("no route"), "{stdout}{stderr}");
    assert_eq!(backends.v1.requests() + backends.v2.requests(), 0);
}
