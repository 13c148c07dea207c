//! How long a pod is waited for, and when another is tried.

use std::time::{Duration, Instant};

use http::Response;
use tokio::net::TcpListener;

use super::*;
use crate::kubernetes::visits::*;
use crate::support::cluster::{pod, pod_address};

async fn failing_pod() -> Backend {
    let unavailable = async |_| Response::builder().status(503).body(full("")).unwrap();
    Backend::start_at((pod_address(), 0).into(), "failing", unavailable).await
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn each_timeout_ends_its_own_wait() {
    let tenant = Tenant::with(&[]).await;
    let hole = BlackHole::at(pod_address()).await;
    // The kernel accepts its connections, and nothing reads them.
    let deaf = TcpListener::bind((pod_address(), 0)).await.unwrap();
    let mut silent = Vec::new();
    for _ in 0..3 {
        let address = (pod_address(), 0).into();
        silent.push(Backend::start_at(address, "silent", |_| std::future::pending()).await);
    }
    tenant.apply(service_at("hole", &[hole.address])).await;
    tenant.apply(service_at("deaf", &[deaf.local_addr().unwrap()])).await;
    tenant.apply(service_at("silent", &Vec::from_iter(silent.iter().map(|it| it.address)))).await;
    let (once, read) = (("proxy-next-upstream", "off"), ("proxy-read-timeout", "1"));
    let briefly = [("proxy-next-upstream", "timeout"), ("proxy-next-upstream-timeout", "1"), read];
    tenant
        .apply([
            site_of("connect", "hole", &[once, ("proxy-connect-timeout", "1")]),
            site_of("read", "deaf", &[once, read]),
            site_of(
                "send",
                "deaf",
                &[once, read, ("proxy-send-timeout", "2"), ("proxy-body-size", "0")],
            ),
            site_of("briefly", "silent", &briefly),
        ])
        .await;
    let proxy = serve(&tenant).await;
    let times_out = async |host: &str, call: Call| {
        let mut client = Client::plain(proxy.address("http"), Protocol::Http2).await;
        let start = Instant::now();
        assert_eq!(client.send(call.host(host)).await.status, 504, "{host}");
        assert!(start.elapsed() > Duration::from_millis(900), "{host}");
        start.elapsed()
    };
    let (connecting, _, sending, _) = tokio::join!(
        times_out("connect.test", get("/")),
        times_out("read.test", get("/")),
        times_out("send.test", post("/", full(vec![0; 32 << 20]))),
        times_out("briefly.test", get("/")),
    );
    assert!(connecting < Duration::from_secs(5), "that is the default");
    assert!(sending > Duration::from_millis(1900), "that is the timeout for reading");
    assert_eq!(silent.iter().map(Backend::requests).sum::<usize>(), 1);
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn the_next_pod_is_tried_for_the_listed_reasons_and_so_many_times() {
    let tenant = Tenant::with(&[]).await;
    let (good, closed) = (pod("good").await, Port::closed_at(pod_address()));
    let mut failing = Vec::new();
    for _ in 0..4 {
        failing.push(failing_pod().await);
    }
    let addresses = Vec::from_iter(failing.iter().map(|pod| pod.address));
    tenant.apply(service_at("failing", &addresses)).await;
    tenant.apply(service_at("half", &[good.address, closed.address])).await;
    let on_503 = ("proxy-next-upstream", "error timeout http_503");
    tenant
        .apply([
            site_of("half", "half", &[]),
            site_of("default", "failing", &[]),
            site_of("thrice", "failing", &[on_503]),
            site_of("twice", "failing", &[on_503, ("proxy-next-upstream-tries", "2")]),
            own_site_of("twice", "failing", &[("retries", "{on: [503], attempts: 2}")]),
            site_of("posts", "failing", &[("proxy-next-upstream", "http_503 non_idempotent")]),
        ])
        .await;
    let proxy = serve_cleanly(&tenant).await;
    assert_pinned(&proxy, "half.test/", &[], "good").await;
    let attempts = || failing.iter().map(Backend::requests).sum::<usize>();
    for (host, call, wanted) in [
        ("default.test", get("/"), 1),
        ("thrice.test", get("/"), 3),
        ("thrice.test", post("/", full("")), 1),
        ("twice.test", get("/"), 2),
        ("own-twice.test", get("/"), 2),
        ("posts.test", post("/", full("")), 3),
    ] {
        let before = attempts();
        let status = proxy.send(call.host(host)).await.status;
        assert_eq!((status, attempts() - before), (503, wanted), "{host}");
    }
}
