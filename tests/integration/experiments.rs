//! A/B tests, with a file.

mod arms;
mod browsers;
mod commands;
mod cookies;
mod counting;
mod lasting;
mod mistakes;

use std::collections::BTreeMap;

use http::{HeaderName, Request, Response};
use hyper::body::Incoming;
use serde_json::Value;

use crate::support::*;

const CHROME: &str = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) \
                      Chrome/131.0.0.0 Safari/537.36";
const BY_USER: &str = "sticky = 'header:x-user'";

/// Echoes. It answers with the status that `x-status` asks for, and reports what `x-report` says.
pub async fn obliging(request: Request<Incoming>) -> Response<Body> {
    let [status, report] = ["x-status", "x-report"].map(|it| request.headers().get(it).cloned());
    let mut answer = echo(request).await;
    if let Some(status) = status {
        *answer.status_mut() = status.as_bytes().try_into().unwrap();
    }
    answer.headers_mut().extend(report.map(|it| (HeaderName::from_static("x-splitway-goal"), it)));
    answer
}

pub async fn backends() -> Pair {
    Pair { v1: Backend::start("v1", obliging).await, v2: Backend::start("v2", obliging).await }
}

/// The experiment `checkout` with these settings too, on the route `shop`, which is the file's last table.
pub fn file(backends: &Pair, settings: &str) -> String {
    format!(
        "{}[experiments.checkout]\nsplit = {{ control = 50, new = 50 }}\n{settings}\n\
         goals.order = {{ method = 'POST', path = '/orders' }}\n\
         [routes.shop]\nexperiment = {{ name = 'checkout', backends = {{ control = 'v1', new = 'v2' }} }}\n",
        backends.toml()
    )
}

pub fn by(user: usize, call: Call) -> Call {
    call.header("x-user", &format!("user-{user}"))
}

pub fn order() -> Call {
    post("/orders", full(""))
}

/// What a browser sends for a page.
pub fn page(target: &str) -> Call {
    let call = get(target).header("accept", "text/html").header("upgrade-insecure-requests", "1");
    call.header("user-agent", CHROME)
}

/// A client's cookies.
#[derive(Default)]
pub struct Jar(pub BTreeMap<String, String>);

impl Jar {
    pub async fn send(&mut self, client: &mut Client, call: Call) -> Answer {
        let pairs = Vec::from_iter(self.0.iter().map(|(name, value)| format!("{name}={value}")));
        let call = if pairs.is_empty() { call } else { call.header("cookie", &pairs.join("; ")) };
        let answer = client.send(call).await;
        for cookie in answer.all("set-cookie") {
            let (name, value) = cookie.split(';').next().unwrap().split_once('=').unwrap();
            match cookie.contains("Max-Age=0") {
                true => self.0.remove(name),
                false => self.0.insert(name.to_owned(), value.to_owned()),
            };
        }
        answer
    }
}

/// The visitors of the control and of the other arm, and how many of them have ordered.
pub type Table = [[u64; 2]; 2];

pub fn arm_of(answer: &Answer) -> usize {
    usize::from(answer.echoed("x-splitway-variant") != Some("control"))
}

pub fn table(results: &Value) -> Table {
    [0, 1].map(|arm| {
        let arm = &results["variants"][arm];
        [&arm["visitors"], &arm["goals"]["order"]["visitors"]].map(|it| it.as_u64().unwrap_or(0))
    })
}

/// Waits until the results of the proxy's first experiment hold, and returns them.
pub async fn results(proxy: &Proxy, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("the results", async || {
        let results =
            proxy.fetch("admin", "/api/v1/experiments").await.json()["experiments"][0].take();
        println!("{:?}: {}", table(&results), results["verdict"]);
        (!results.is_null() && holds(&results)).then_some(results)
    })
    .await
}

pub async fn counted(proxy: &Proxy, expected: Table) -> Value {
    println!("expected: {expected:?}");
    results(proxy, |it| table(it) == expected).await
}

/// These users visit. Every tenth of the control's orders, and every third of the others.
pub async fn shop(proxy: &Proxy, users: std::ops::Range<usize>, truth: &mut Table) {
    let mut client = proxy.client().await;
    for user in users {
        let arm = arm_of(&client.send(by(user, get("/").host("shop.test"))).await);
        truth[arm][0] += 1;
        if truth[arm][0].is_multiple_of([10, 3][arm]) {
            let order = order().host("shop.test").header("x-report", "order=12.50");
            client.send(by(user, order)).await;
            truth[arm][1] += 1;
        }
    }
}
