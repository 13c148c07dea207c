//! No other Ingress of a host opens a way around a guard.

use super::*;
use crate::kubernetes::tenant::next_second;
use crate::kubernetes::visits::*;

const OFFICE: (&str, &str) = ("allowlist-source-range", "10.0.0.0/8");

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_guard_holds_beside_aliases_expressions_and_auth_urls() {
    let tenant = Tenant::with(&["v1", "v2"]).await;
    let admin = |name: &str, path: &str| {
        routes(&format!("{name}-admin"), &[&format!("{name}.test{path} v2")], &[OFFICE])
    };
    let mut loose = admin("loose", "/admin");
    loose["spec"]["rules"][0]["http"]["paths"][0]["pathType"] = json!("ImplementationSpecific");
    let lone = routes("lone", &["lone.test/ v2"], &[("auth-tls-secret", "missing")]);
    tenant
        .apply([
            admin("aliased", "/admin"),
            admin("rival", "/"),
            admin("asked", "/admin"),
            loose,
            routes("lone-open", &["lone.test/ v1"], &[]),
        ])
        .await;
    next_second().await;
    tenant
        .apply([
            site("aliased", &[("server-alias", "other.test")]),
            site("rival", &[("use-regex", "true")]),
            site("asked", &[("auth-url", "http://$host/admin")]),
            site("loose", &[]),
            lone,
            site("server", &[("server-snippet", "location /beside { deny all; }")]),
            routes("beside", &["server.test/beside v2"], &[]),
        ])
        .await;
    let outcomes = [
        ("other.test/", "v1"),
        ("other.test/admin", "403"),
        ("rival.test/", "403"),
        ("asked.test/", "500"),
        ("loose.test/admin.php", "403"),
        ("lone.test/", "503"),
        ("server.test/beside", "503"),
    ];
    let proxy = serve(&tenant).await;
    assert_outcomes(&proxy, &outcomes).await;
    assert_eq!(tenant.pod("v2").requests(), 0);
}
