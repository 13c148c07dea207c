//! Nothing is dropped silently: an annotation is followed, reported, or closes its route.

use super::passwords::{ANN, users};
use super::*;
use crate::kubernetes::visits::*;

const SNIPPET: (&str, &str) = ("configuration-snippet", "deny all;");
const MODSECURITY: (&str, &str) = ("enable-modsecurity", "true");

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_guard_that_cannot_be_followed_closes_its_route_until_it_is_mended() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let neighbour = tenant.neighbour_with(&[]).await;
    neighbour.apply([users("users")]).await;
    let (basic, theirs) = (("auth-type", "basic"), neighbour.key("users"));
    let cases = [
        (site("snippet", &[SNIPPET]), "configuration-snippet"),
        (site("server", &[("server-snippet", "deny all;")]), "server-snippet"),
        (site("firewall", &[MODSECURITY]), "enable-modsecurity"),
        (site("rules", &[("modsecurity-snippet", "SecRuleEngine On")]), "modsecurity-snippet"),
        (site("unknown", &[("auth-magic", "on")]), "auth-magic"),
        (site("digest", &[("auth-type", "digest"), ("auth-secret", "present")]), "auth-type"),
        (site("late", &[basic, ("auth-secret", "users")]), "users"),
        (own_site("late", &[("basic_auth", "users: users")]), "users"),
        (site("foreign", &[basic, ("auth-secret", &theirs)]), "namespace"),
        (site("cidr", &[("whitelist-source-range", "127.0.0.0/8,10.0.0.0/33")]), "10.0.0.0/33"),
        (own_site("cidr", &[("deny", "10.0.0.0/33")]), "10.0.0.0/33"),
        (site("rate", &[("limit-rps", "ten")]), "limit-rps"),
        (own_site("typo", &[("alow", "127.0.0.1")]), "alow"),
    ];
    let office = |range| site("office", &[("allowlist-source-range", range)]);
    tenant.apply(cases.iter().map(|(ingress, _)| ingress.clone())).await;
    tenant
        .apply([
            users("present"),
            office("127.0.0.0/8"),
            routes("beside", &["snippet.test/beside v2"], &[]),
        ])
        .await;
    let proxy = tenant.serve_with(&neighbour, &["--ingress-nginx"]).await;
    let as_ann = async |url: &str| outcome(&proxy, visit(url).header("authorization", ANN)).await;
    for (ingress, telling) in &cases {
        let name = ingress["metadata"]["name"].as_str().unwrap();
        assert_eq!(as_ann(&format!("{name}.test/")).await, "503", "{name}");
        tenant.warned(name, "RouteClosed", telling).await;
    }
    assert_eq!(tenant.pod("v1").requests(), 0);
    assert_outcomes(&proxy, &[("snippet.test/beside", "v2"), ("office.test/", "v1")]).await;

    tenant.apply([users("users")]).await;
    for url in both("late.test/") {
        until_outcome(&proxy, &url, "401").await;
        assert_eq!(as_ann(&url).await, "v1");
    }
    assert_eq!(as_ann("foreign.test/").await, "503");

    // A guard has no last good value.
    for (range, wanted) in [("127.0.0.0/88", "503"), ("127.0.0.2", "403")] {
        tenant.apply([office(range)]).await;
        until_outcome(&proxy, "office.test/", wanted).await;
    }
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn what_is_meaningless_or_listed_as_safe_is_reported_once_and_served() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let buffered = |service| site_of("buffered", service, &[("proxy-buffer-size", "8k")]);
    tenant
        .apply([
            buffered("v1"),
            site("errors", &[("custom-http-errors", "404")]),
            site("snippet", &[SNIPPET]),
            site("firewall", &[MODSECURITY]),
            site("unlisted", &[SNIPPET, ("server-snippet", "deny all;")]),
        ])
        .await;
    let safe =
        "--ignore-annotation=configuration-snippet,nginx.ingress.kubernetes.io/enable-modsecurity";
    let proxy = tenant.serve(&["--ingress-nginx", safe]).await;
    for (name, reason, telling, wanted) in [
        ("buffered", "IgnoredAnnotation", "proxy-buffer-size", "v1"),
        ("errors", "UnsupportedAnnotation", "custom-http-errors", "v1"),
        ("snippet", "IgnoredAnnotation", "configuration-snippet", "v1"),
        ("firewall", "IgnoredAnnotation", "enable-modsecurity", "v1"),
        ("unlisted", "RouteClosed", "server-snippet", "503"),
    ] {
        assert_outcomes(&proxy, &[(&format!("{name}.test/"), wanted)]).await;
        tenant.warned(name, reason, telling).await;
    }

    tenant.apply([buffered("v2")]).await;
    until_outcome(&proxy, "buffered.test/", "v2").await;
    // Once a later Event has come, a repeat of the first would have come too.
    tenant.apply([site("later", &[("proxy-buffering", "on")])]).await;
    tenant.warned("later", "IgnoredAnnotation", "proxy-buffering").await;
    let events = tenant.list("Event").await;
    let reports = events.iter().filter(|event| event["involvedObject"]["name"] == "buffered");
    let times = |event: &Value| event["series"]["count"].as_u64().or(event["count"].as_u64());
    assert_eq!(reports.map(|event| times(event).unwrap_or(1)).sum::<u64>(), 1);
}
