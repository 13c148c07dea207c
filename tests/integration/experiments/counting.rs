//! Who is counted, and what reaches a goal.

use std::fs;

use http::Method;
use serde_json::json;

use super::*;

#[tokio::test]
async fn busy_users_sway_neither_the_split_nor_the_conversion() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    let (mut client, mut truth) = (proxy.client().await, Table::default());
    for user in 0..2800 {
        let arm = arm_of(&client.send(by(user, get("/"))).await);
        truth[arm][0] += 1;
        let buys = truth[arm][0].is_multiple_of(10);
        truth[arm][1] += u64::from(buys);
        // The control's buyers click a lot, and order three times.
        for round in 0..usize::from(buys) * [15, 1][arm] {
            client.send(by(user, if round < 3 { order() } else { get("/") })).await;
        }
    }
    let results = counted(&proxy, truth).await;
    assert_eq!([&results["winner"], &results["sample_ratio"]["ok"]], [&json!(null), &json!(true)]);
    assert!(results["verdict"].as_str().unwrap().contains("more visitors"), "{results}");

    let metrics = proxy.metrics().await;
    let of_new = |name, more| {
        metrics.get(&format!(
            "splitway_experiment_{name}{{experiment=\"checkout\",variant=\"new\"{more}}}"
        ))
    };
    assert_eq!(
        [of_new("visitors", ""), of_new("conversions", ",goal=\"order\"")],
        truth[1].map(|it| Some(it as f64))
    );
    assert!(of_new("lift_ratio", ",goal=\"order\",bound=\"low\"") < Some(0.0));
    assert!(of_new("lift_ratio", ",goal=\"order\",bound=\"high\"") > Some(0.0));
}

#[tokio::test]
async fn bots_health_checks_overrides_and_clients_that_keep_no_cookie_are_served_and_left_out() {
    let backends = backends().await;
    let settings =
        "overrides = [{ header = 'x-beta', to = 'new' }]\nignore = [{ header = 'x-staff' }]";
    let route = "overrides = [{ header = 'x-debug', to = 'v2' }]\n";
    let proxy = Proxy::start(&(file(&backends, settings) + route)).await;
    let mut client = proxy.client().await;
    let agent = |agent| get("/").header("accept", "text/html").header("user-agent", agent);
    let calls: [&dyn Fn() -> Call; 7] = [
        &|| agent("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"),
        &|| agent("Slackbot-LinkExpanding 1.0"),
        &|| agent("kube-probe/1.33"),
        &|| page("/healthz"),
        &|| page("/").header("x-staff", "1"),
        &|| page("/").header("x-beta", "1"),
        &|| page("/").header("x-debug", "1"),
    ];
    for (index, call) in calls.iter().enumerate() {
        let mut jar = Jar::default();
        for _ in 0..3 {
            let answer = jar.send(&mut client, call()).await;
            assert!(answer.status == 200 && (index < 5 || answer.backend() == "v2"));
        }
    }
    for _ in 0..20 {
        client.send(agent("curl/8.5.0")).await;
        client.send(page("/").header("sec-purpose", "prefetch")).await;
    }

    // A browser counts although it never comes back, and an app counts when it does.
    let (mut truth, mut app) = (Table::default(), Jar::default());
    truth[arm_of(&client.send(page("/")).await)][0] += 1;
    app.send(&mut client, agent("okhttp/4.12.0")).await;
    let arm = arm_of(&app.send(&mut client, order()).await);
    truth[arm] = [truth[arm][0] + 1, 1];
    counted(&proxy, truth).await;
}

#[tokio::test]
async fn a_request_reaches_a_goal_by_its_method_path_and_condition_if_it_succeeds() {
    let backends = backends().await;
    let goals = "goals.paid = { path = '/done', path_type = 'exact', query = 'paid', equals = '1' }\n\
                 goals.signup = { host = 'id.test', path = '/users/[0-9]+$', path_type = 'regex' }";
    let others = "path = '/shop'\nhost = 'shop.test'\n[routes.rest]\nbackend = 'v1'\n";
    let proxy = Proxy::start(&(file(&backends, &format!("{BY_USER}\n{goals}")) + others)).await;
    let mut client = proxy.client().await;
    let on_shop = |call: Call| call.host("shop.test");
    let misses = [
        on_shop(get("/orders")),
        on_shop(post("/ordersheet", full(""))),
        on_shop(order().header("x-status", "402")),
        on_shop(order().header("x-status", "500")),
        order().host("elsewhere.test"),
        on_shop(get("/done?paid=0")),
        on_shop(get("/done/x?paid=1")),
        on_shop(Call::new(Method::HEAD, "/done?paid=1", full(""))),
        on_shop(get("/users/7")),
    ];
    let hits = [
        on_shop(post("/orders/new", full("")).header("x-status", "303")),
        on_shop(post("//%6frders", full(""))),
        on_shop(get("/done?a=b&paid=1")),
        get("/users/7").host("ID.test"),
    ];
    // This one orders without ever having seen the experiment.
    client.send(by(99, on_shop(order()))).await;
    for (user, call) in misses.into_iter().chain(hits).enumerate() {
        client.send(by(user, on_shop(get("/shop")))).await;
        client.send(by(user, call)).await;
    }
    let sum = |it: &Value, goal: &str| {
        (0..2)
            .map(|arm| it["variants"][arm]["goals"][goal]["visitors"].as_u64().unwrap())
            .sum::<u64>()
    };
    let results = results(&proxy, |it| sum(it, "signup") == 1).await;
    let [control, new] = table(&results);
    assert_eq!([control[0] + new[0], sum(&results, "order"), sum(&results, "paid")], [13, 2, 1]);
}

#[tokio::test]
async fn a_backend_reports_goals_and_values_in_a_header_that_no_client_sees_or_can_send() {
    let backends = backends().await;
    let other = "[routes.other]\nhost = 'other.test'\nbackend = 'v1'\n";
    let proxy =
        Proxy::start(&(file(&backends, &format!("{BY_USER}\ngoals.signup = {{}}")) + other)).await;
    let mut client = proxy.client().await;
    client.send(by(2, get("/").header("x-splitway-goal", "order=1000"))).await;
    let reports = [
        "order=49.90",
        " Order = 0.10 , unknown=3",
        "order=NaN",
        "order=-5",
        "order=1e300",
        "signup",
    ];
    let mut arm = 0;
    for report in reports {
        for call in [get("/").host("other.test"), by(1, get("/"))] {
            let answer = client.send(call.header("x-report", report)).await;
            assert_eq!(answer.header("x-splitway-goal"), None);
            arm = arm_of(&answer);
        }
    }
    let results =
        results(&proxy, |it| it["variants"][arm]["goals"]["signup"]["visitors"] == 1).await;
    let order = &results["variants"][arm]["goals"]["order"];
    assert_eq!([&order["visitors"], &order["value"]["total"]], [&json!(1), &json!(50.0)]);
    proxy.logged("a backend's X-Splitway-Goal has a mistake").await;
    assert_eq!(table(&results).map(|arm| arm[1]).iter().sum::<u64>(), 1);
}

#[tokio::test]
async fn a_prefetch_reaches_no_goal() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, BY_USER).replace("method = 'POST', ", "")).await;
    let (mut client, mut truth) = (proxy.client().await, Table::default());
    let signs = [
        ("sec-purpose", "prefetch;prerender"),
        ("purpose", "prefetch"),
        ("next-router-prefetch", "1"),
    ];
    for (user, (name, value)) in signs.into_iter().enumerate() {
        let prefetch = get("/orders").header(name, value).header("x-report", "order=1");
        truth[arm_of(&client.send(by(user, prefetch)).await)][0] += 1;
    }
    let arm = arm_of(&client.send(by(9, get("/orders"))).await);
    truth[arm] = [truth[arm][0] + 1, 1];
    counted(&proxy, truth).await;
}

#[tokio::test]
async fn a_goal_in_a_trailer_counts_and_is_removed_too() {
    let backend = RawBackend::answering(
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ntrailer: x-splitway-goal, x-kept\r\n\r\n\
         2\r\nok\r\n0\r\nx-splitway-goal: order=7\r\nx-kept: 1\r\n\r\n",
    )
    .await;
    let experiment = format!(
        "[experiments.checkout]\nsplit = {{ a = 1, b = 0 }}\n{BY_USER}\ngoals.order = {{}}\n"
    );
    let route = "[routes.shop]\nbackend = 'app'\nexperiment = 'checkout'\n";
    let proxy = Proxy::start(&(backend.toml("app") + &experiment + route)).await;
    let mut wire = Wire::connect(proxy.address("http")).await;
    wire.send(
        "GET / HTTP/1.1\r\nhost: a\r\nx-user: 1\r\nte: trailers\r\nconnection: te, close\r\n\r\n",
    )
    .await;
    let answer = wire.rest().await;
    assert!(answer.contains("x-kept: 1") && !answer.contains("order=7"), "{answer}");
    counted(&proxy, [[1, 1], [0, 0]]).await;
}

#[tokio::test]
async fn an_arm_that_fails_its_visitors_does_not_win() {
    let backends = backends().await;
    let proxy = Proxy::start(&file(&backends, BY_USER)).await;
    let (mut client, mut truth) = (proxy.client().await, Table::default());
    shop(&proxy, 0..1000, &mut truth).await;
    assert_eq!(counted(&proxy, truth).await["winner"], "new");
    for user in 0..400 {
        if arm_of(&client.send(by(user, get("/"))).await) == 1 {
            client.send(by(user, get("/").header("x-status", "500"))).await;
        }
    }
    let results = results(&proxy, |it| it["winner"].is_null()).await;
    assert_eq!(results["variants"][1]["guardrails"]["breached"], json!(["errors"]));
}

#[tokio::test]
async fn the_exposure_log_has_one_line_for_each_visitor() {
    let (backends, dir) = (backends().await, Dir::new());
    let config = "[log]\nexposures = 'exposures.jsonl'\n".to_owned()
        + &file(&backends, "sticky = ['header:x-user', 'set-cookie']");
    let proxy = Proxy::launch_in(dir).start(&config).await;
    let (mut client, mut jar, mut expected) = (proxy.client().await, Jar::default(), Vec::new());
    for _ in 0..3 {
        let known = client.send(get("/").header("x-user", "a\"b\\")).await;
        let anonymous = jar.send(&mut client, page("/")).await;
        expected = vec![
            json!(["checkout", known.echoed("x-splitway-variant"), null, "a\"b\\"]),
            json!(["checkout", anonymous.echoed("x-splitway-variant"), jar.0["splitway"], null]),
        ];
    }
    let mut process = proxy.process;
    process.signal("TERM").await;
    process.finish().await.success();
    let log = fs::read_to_string(proxy.dir.path("exposures.jsonl")).unwrap();
    let mut lines = Vec::from_iter(log.lines().map(|line| line.parse::<Value>().unwrap()));
    lines.sort_by_key(|line| line["user_id"].is_null());
    let columns = |it: &Value| {
        json!(["experiment_id", "variation_id", "anonymous_id", "user_id"].map(|key| &it[key]))
    };
    assert_eq!(Vec::from_iter(lines.iter().map(columns)), expected);
    assert!(
        lines.iter().all(|it| it["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok())
    );
}
