//! TLS Secrets, and cert-manager's challenges.

use super::{objects::*, tenant::Tenant, visits::*};
use crate::support::*;

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_secret_is_served_once_it_exists_and_follows_its_good_renewals() {
    let tenant = Tenant::with(&["v1"]).await;
    let [default, first, second] = [(); 3].map(|()| Certificate::new(&["shop.test", "other.test"]));
    let wildcard = Certificate::new(&["*.shop.test"]);
    tenant
        .apply([
            secret("default", &default),
            secret("wild", &wildcard),
            shop().tls("shop.test", "shop"),
            ingress("wild", &["*.shop.test/ v1"]).tls("*.shop.test", "wild"),
        ])
        .await;
    let proxy = tenant.serve(&["--default-certificate", &tenant.key("default")]).await;
    let shows =
        async |certificate: &Certificate| presented(&proxy, "shop.test").await == certificate.der;
    assert!(shows(&default).await);
    assert_eq!(presented(&proxy, "eu.shop.test").await, wildcard.der);
    tenant.warned("shop", "InvalidSecret", "does not exist").await;

    tenant.apply([secret("shop", &first)]).await;
    until("the first certificate", async || shows(&first).await).await;
    assert_eq!(presented(&proxy, "other.test").await, default.der);
    let mut open = Client::tls(proxy.address("https"), "shop.test", Protocol::Http2).await;

    let mismatched =
        Certificate { key_pem: first.key_pem.clone(), ..Certificate::new(&["shop.test"]) };
    tenant.apply([secret("shop", &mismatched)]).await;
    tenant.warned("shop", "InvalidSecret", "last good certificate").await;
    assert!(shows(&first).await);

    let end = jiff::Timestamp::now().as_second() + 2;
    tenant.apply([secret("shop", &Certificate::until(&["shop.test"], end))]).await;
    let labels = format!("certificate={:?},source=\"secret\"", tenant.key("shop"));
    let expiry = format!("splitway_certificate_expiry_timestamp_seconds{{{labels}}}");
    proxy.metric_becomes(&expiry, end as f64).await;
    tenant.warned("shop", "InvalidSecret", "expired at").await;

    tenant.apply([secret("shop", &second)]).await;
    proxy.metric_exceeds(&expiry, end as f64).await;
    assert!(shows(&second).await);
    assert_eq!(open.send(get("/")).await.backend(), "v1");
    until_no_problem(&proxy).await;
}

#[tokio::test]
#[ignore = "needs a control plane; tests/run starts one"]
async fn a_challenge_reaches_its_solver_past_redirects_and_splits() {
    const SOLVER: &str = "cm-acme-http-solver-x7k2p";
    let tenant = Tenant::with(&["v1", "v2", SOLVER]).await;
    let challenge = |host| format!("{host}/.well-known/acme-challenge/tOk-3n_");
    let site = |name, rules: &[&str]| {
        ingress(name, rules).setting("split", "v2=100").setting("redirect", "{scheme: https}")
    };
    let solver = ingress(SOLVER, &[&format!("{} {SOLVER} Exact", challenge("shop.test"))])
        .classless()
        .annotated("kubernetes.io/ingress.class", "splitway")
        .nginx("whitelist-source-range", "0.0.0.0/0,::/0");
    // With `http01-edit-in-place`, the challenge is a path of the user's own Ingress.
    let in_place = format!("{} {SOLVER} ImplementationSpecific", challenge("blog.test"));
    let blog = site("blog", &[&in_place, "blog.test/ v1"]);
    tenant.apply([site("shop", &["shop.test/ v1"]), solver, blog]).await;
    let proxy = tenant.serve(&[]).await;
    for host in ["shop.test", "blog.test"] {
        assert_outcomes(&proxy, &[(&challenge(host), SOLVER), (&format!("{host}/"), "302")]).await;
    }
    until_no_problem(&proxy).await;

    tenant.delete("Ingress", SOLVER).await;
    until_outcome(&proxy, &challenge("shop.test"), "302").await;
}
