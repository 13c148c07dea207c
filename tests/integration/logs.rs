//! The process's log and the access log.

use serde_json::{Value, json};

use crate::support::*;

const ACCESS: &str = "[log]\naccess = true\n";

async fn access_line(proxy: &Proxy, path: &str) -> Value {
    serde_json::from_str(&proxy.process.stdout.containing(path).await).unwrap()
}

#[tokio::test]
async fn an_access_line_describes_the_request() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + ACCESS)).await;
    proxy.send(post("/cart", full("12345")).host("shop.test")).await;
    let line = access_line(&proxy, "/cart").await;
    let expected = json!({
        "method": "POST", "host": "shop.test", "path": "/cart", "protocol": "HTTP/1.1", "status": 200,
        "bytes": 5, "route": "shop", "variant": "v1", "why": "only", "endpoint": backend.address,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&line[field], value, "{field} in {line}");
    }
    assert!(line["client"].as_str().unwrap().starts_with("127.0.0.1"), "{line}");
    assert!(line["duration_ms"].is_number(), "{line}");
    line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[tokio::test]
async fn an_access_line_names_the_variant_and_why() {
    let backends = Pair::start().await;
    let settings = "overrides = [{ header = 'x-beta', to = 'v2' }]\n\
                    [routes.random]\npath = '/random'\nsplit = { v1 = 1, v2 = 1 }\nsticky = 'none'\n";
    let proxy = Proxy::start(&(backends.split(1, 1, settings) + ACCESS)).await;
    for (why, call) in [
        ("override", get("/override").header("x-beta", "1")),
        ("sticky", get("/sticky").header("cookie", "splitway=abc")),
        ("new_visitor", get("/new_visitor")),
        ("random", get("/random")),
    ] {
        let answer = proxy.send(call).await;
        let line = access_line(&proxy, &format!("/{why}")).await;
        assert_eq!([&line["why"], &line["variant"]], [why, answer.backend()]);
    }
}

#[tokio::test]
async fn trace_context_passes_through_and_a_valid_one_reaches_the_access_line() {
    const TRACE: &str = "5e1f0c9a7b3d4e26a8c1f07d92b4e653";
    const SPAN: &str = "1c7a9e04d2b6f385";
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + ACCESS)).await;
    for protocol in Protocol::ALL {
        let mut client = Client::plain(proxy.address("http"), protocol).await;
        for (version, ids) in [("00", json!([TRACE, SPAN])), ("ff", json!([null, null]))] {
            let (path, parent) =
                (format!("/{protocol:?}/{version}"), format!("{version}-{TRACE}-{SPAN}-01"));
            let call = get(&path).header("traceparent", &parent).header("tracestate", "a=1,b=2");
            let answer = client.send(call).await;
            assert_eq!(answer.echoed("traceparent"), Some(&*parent));
            assert_eq!(answer.echoed("tracestate"), Some("a=1,b=2"));
            let line = access_line(&proxy, &path).await;
            assert_eq!(json!([line["trace_id"], line["parent_id"]]), ids, "{line}");
        }
    }
}

#[tokio::test]
async fn the_access_log_is_off_until_an_edit_turns_it_on() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&backend.config()).await;
    let mut client = proxy.client().await;
    client.send(get("/before")).await;
    proxy.edit(&(backend.config() + ACCESS)).await;
    client.send(get("/after")).await;
    access_line(&proxy, "/after").await;
    assert_eq!(proxy.process.stdout.all().len(), 1);
}

#[tokio::test]
async fn an_access_log_that_nobody_reads_drops_lines_and_holds_up_no_request() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::launch().stdout_unread().start(&(backend.config() + ACCESS)).await;
    let (mut client, long_path) = (proxy.client().await, "/long".repeat(800));
    until("lines to be dropped", async || {
        client.sample(200, |_| get(&long_path)).await;
        proxy.metrics().await.sum(r#"splitway_log_lines_dropped_total{log="access"}"#) > 0.0
    })
    .await;
    assert_eq!(client.sample(20, |_| get("/")).await, ["v1"; 20]);
}

#[tokio::test]
async fn both_logs_are_plain_text_by_default() {
    let (dir, backend) = (Dir::new(), Backend::echo("v1").await);
    let mut command = splitway(&["run", "--http", Proxy::ANY_PORT, "--admin", Proxy::ANY_PORT]);
    command.arg("--config").arg(dir.write(Proxy::FILE, &(backend.config() + ACCESS)));
    let process = Process::spawn(&mut command);
    let ready = process.stderr.containing("ready").await;
    let address = ready.split(' ').find_map(|field| field.strip_prefix("http=")).unwrap();
    let mut client =
        Client::plain(address.trim_matches('"').parse().unwrap(), Protocol::Http1).await;
    client.send(get("/cart")).await;
    let access = process.stdout.containing("/cart").await;
    assert!(access.contains("v1") && access.contains("only"), "{access}");
    for line in [ready, access] {
        assert!(!line.starts_with('{') && !line.contains('\x1b'), "{line:?}");
    }
}
