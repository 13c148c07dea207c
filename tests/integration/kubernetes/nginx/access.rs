//! Lists of addresses, limits and CORS.

use http::Method;

use super::*;
use crate::kubernetes::visits::*;

/// The status that a client at `127.0.0.LAST` gets.
async fn status_from(proxy: &Proxy, last: u8, call: Call) -> u16 {
    let source = [127, 0, 0, last].into();
    Client::plain_from(source, proxy.address("http"), Protocol::Http1).await.send(call).await.status
}

/// How many requests in a row pass before a 503.
async fn allowance(proxy: &Proxy, last: u8, url: &str) -> usize {
    for passed in 0..100 {
        match status_from(proxy, last, visit(url)).await {
            200 => {}
            503 => return passed,
            other => panic!("{url} gave {other}"),
        }
    }
    usize::MAX
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn clients_are_admitted_and_limited_by_address() {
    let tenant = Tenant::with(&["v1"]).await;
    let (gated, gate) = tokio::sync::watch::channel(false);
    let slow = tenant
        .service_with("slow", move |request| {
            let mut gate = gate.clone();
            async move {
                let _ = gate.wait_for(|is_open| *is_open).await;
                echo(request).await
            }
        })
        .await;
    let office = "127.0.0.2, 127.0.0.8/30";
    let (rpm, small_burst) = (("limit-rpm", "1"), ("limit-burst-multiplier", "2"));
    tenant
        .apply([
            site("white", &[("whitelist-source-range", office)]),
            site("allow", &[("allowlist-source-range", office)]),
            own_site("allow", &[("allow", "[127.0.0.2, 127.0.0.8/30]")]),
            site("deny", &[("denylist-source-range", office)]),
            own_site("deny", &[("deny", "[127.0.0.2, 127.0.0.8/30]")]),
            site(
                "mixed",
                &[("allowlist-source-range", office), ("denylist-source-range", "127.0.0.9")],
            ),
            site("second", &[("limit-rps", "1")]),
            site("minute", &[rpm]),
            site("burst", &[rpm, small_burst, ("limit-whitelist", "127.0.0.2")]),
            site("exempt", &[rpm, small_burst, ("limit-allowlist", "127.0.0.2")]),
            own_site(
                "burst",
                &[("client_limits", "{per_minute: 1, burst: 2, exempt: 127.0.0.2, status: 503}")],
            ),
            site_of("busy", "slow", &[("limit-connections", "1")]),
        ])
        .await;
    let proxy = serve_cleanly(&tenant).await;
    for (hosts, statuses) in [
        (&["white.test", "allow.test", "own-allow.test"][..], [403, 200, 200]),
        (&["deny.test", "own-deny.test"], [200, 403, 403]),
        (&["mixed.test"], [403, 200, 403]),
    ] {
        for host in hosts {
            for (last, wanted) in [1, 2, 9].into_iter().zip(statuses) {
                let call = get("/").host(host).header("x-forwarded-for", "127.0.0.2");
                assert_eq!(status_from(&proxy, last, call).await, wanted, "{host} from {last}");
            }
        }
    }

    // nginx lets the burst pass on top of the first request.
    assert!((5..100).contains(&allowance(&proxy, 1, "second.test/").await));
    for last in [1, 3] {
        assert!((5..=6).contains(&allowance(&proxy, last, "minute.test/").await));
    }
    for url in ["burst.test/", "own-burst.test/", "exempt.test/"] {
        assert!((2..=3).contains(&allowance(&proxy, 1, url).await), "{url}");
        assert_eq!(allowance(&proxy, 2, url).await, usize::MAX, "{url}");
    }
    until_outcome(&proxy, "second.test/", "v1").await;

    let busy = |last| status_from(&proxy, last, visit("busy.test/"));
    let statuses = tokio::join!(busy(1), busy(2), async {
        until("both to arrive", async || slow.requests() == 2).await;
        let status = busy(1).await;
        gated.send_replace(true);
        status
    });
    assert_eq!(statuses, (200, 200, 503));
    until_outcome(&proxy, "busy.test/", "slow").await;
}

/// An `Access-Control-*` header, without the spaces of a list.
fn control(answer: &Answer, name: &str) -> String {
    answer.header(&format!("access-control-{name}")).unwrap_or("").replace(' ', "")
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn other_origins_are_answered_as_cors_says() {
    let tenant = Tenant::with(&["v1"]).await;
    let narrow = [
        ("enable-cors", "true"),
        ("cors-allow-origin", "https://app.test:4443, https://*.shop.test"),
        ("cors-allow-methods", "PUT, GET"),
        ("cors-allow-headers", "X-One, X-Two"),
        ("cors-expose-headers", "X-Total"),
        ("cors-allow-credentials", "false"),
        ("cors-max-age", "600"),
    ];
    let own = "origins: ['https://app.test:4443', 'https://*.shop.test']\nmethods: [PUT, GET]\n\
               headers: [X-One, X-Two]\nexpose: X-Total\nmax_age: 10m";
    tenant
        .apply([
            site("wide", &narrow[..1]),
            site("narrow", &narrow),
            own_site("narrow", &[("cors", own)]),
            site("off", &narrow[1..]),
        ])
        .await;
    let proxy = serve(&tenant).await;
    let preflight = async |host: &str, origin| {
        let call = Call::new(Method::OPTIONS, "/", full("")).host(host).header("origin", origin);
        let answer = proxy.send(call.header("access-control-request-method", "PUT")).await;
        assert_eq!((answer.status, answer.header("x-backend")), (204, None), "{host}");
        ["allow-origin", "allow-methods", "allow-headers", "allow-credentials", "max-age"]
            .map(|name| control(&answer, name))
    };
    let headers = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,\
                   Content-Type,Range,Authorization";
    assert_eq!(
        preflight("wide.test", "https://any.test").await,
        ["*", "GET,PUT,POST,DELETE,PATCH,OPTIONS", headers, "true", "1728000"]
    );
    for host in both("narrow.test") {
        for origin in ["https://app.test:4443", "https://eu.shop.test"] {
            assert_eq!(
                preflight(&host, origin).await,
                [origin, "PUT,GET", "X-One,X-Two", "", "600"]
            );
            let answer = proxy.send(get("/").host(&host).header("origin", origin)).await;
            assert_eq!(answer.backend(), "v1");
            let told = ["allow-origin", "expose-headers"].map(|name| control(&answer, name));
            assert_eq!(told, [origin, "X-Total"]);
        }
        for origin in ["https://app.test", "https://a.eu.shop.test", "http://eu.shop.test"] {
            let answer = proxy.send(get("/").host(&host).header("origin", origin)).await;
            assert_eq!((answer.backend(), &*control(&answer, "allow-origin")), ("v1", ""));
        }
    }
    let answer = proxy.send(visit("off.test/").header("origin", "https://eu.shop.test")).await;
    assert_eq!((answer.backend(), &*control(&answer, "allow-origin")), ("v1", ""));
}
