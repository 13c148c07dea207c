//! One case for each served annotation. `shows` takes a probe, what it sees with the annotation,
//! and what it sees without.

use super::case::{Case, STILL_WAITING, case};
use super::probes::*;
use crate::kubernetes::nginx::passwords::ANN;

pub fn all() -> Vec<Case> {
    // The slow cases come first, so that the others run while those wait.
    let groups = [
        timeouts_and_retries,
        canaries,
        paths,
        redirects,
        backend_connections,
        affinity,
        addresses_and_limits,
        passwords,
        forward_auth,
        client_certificates,
        cors,
    ];
    groups.into_iter().flat_map(|group| group()).collect()
}

#[rustfmt::skip]
fn timeouts_and_retries() -> Vec<Case> {
    let once = |name, value| case(name, value).beside("proxy-next-upstream", "off");
    let retrying = |name, value| case(name, value).beside("proxy-next-upstream", "http_503");
    vec![
        once("proxy-connect-timeout", "3600").to("hole").shows(outcome("/"), STILL_WAITING, "504"),
        once("proxy-read-timeout", "1").to("deaf").shows(outcome("/"), "504", STILL_WAITING),
        once("proxy-send-timeout", "3600").to("deaf")
            .beside("proxy-read-timeout", "3").beside("proxy-body-size", "0")
            .shows(upload(32 << 20), STILL_WAITING, "504"),
        case("proxy-next-upstream", "http_503").to("failing").shows(attempts("/"), "3", "1"),
        retrying("proxy-next-upstream-tries", "2").to("failing").shows(attempts("/"), "2", "3"),
        retrying("proxy-next-upstream-timeout", "1").to("failing")
            .shows(attempts("/slow"), "1", "3"),
    ]
}

#[rustfmt::skip]
fn canaries() -> Vec<Case> {
    let canary = |name, value| case(name, value).on_canary().beside("canary", "true");
    let by_header = |name, value| canary(name, value).beside("canary-by-header", "X-Canary");
    vec![
        case("canary", "true").on_canary().beside("canary-weight", "50")
            .shows(backends, "v1, v2", "v1"),
        canary("canary-weight", "100").shows(backends, "v2", "v1"),
        canary("canary-weight-total", "200").beside("canary-weight", "100")
            .shows(backends, "v1, v2", "v2"),
        canary("canary-by-header", "X-Canary")
            .shows(outcomes_by_header("x-canary", "always"), "v1, v2", "v1, v1"),
        by_header("canary-by-header-value", "qa")
            .shows(outcomes_by_header("x-canary", "qa"), "v1, v2", "v1, v1"),
        by_header("canary-by-header-pattern", "^qa-[0-9]$")
            .shows(outcomes_by_header("x-canary", "qa-1"), "v1, v2", "v1, v1"),
        canary("canary-by-cookie", "beta")
            .shows(outcomes_by_header("cookie", "beta=always"), "v1, v2", "v1, v1"),
    ]
}

#[rustfmt::skip]
fn paths() -> Vec<Case> {
    vec![
        case("use-regex", "true").path("/item/[0-9]+").shows(outcome("/item/12"), "v1", "404"),
        case("rewrite-target", "/new").path("/old").shows(at_backend("target"), "/new", "/old"),
        case("upstream-vhost", "inner.test").shows(at_backend("host"), "inner.test", "{host}"),
        case("x-forwarded-prefix", "/app")
            .shows(at_backend("x-forwarded-prefix"), "/app", "none from v1"),
        case("server-alias", "alias-{host}").shows(outcome_at("alias-{host}"), "v1", "404"),
    ]
}

#[rustfmt::skip]
fn redirects() -> Vec<Case> {
    const NEW: &str = "https://new.test/";
    vec![
        case("app-root", "/app").shows(outcome("/"), "302 /app", "v1"),
        case("ssl-redirect", "false").with_certificate()
            .shows(outcome("/"), "v1", "308 https://{host}/"),
        case("force-ssl-redirect", "true").shows(outcome("/"), "308 https://{host}/", "v1"),
        case("permanent-redirect", NEW).shows(outcome("/"), "301 https://new.test/", "v1"),
        case("permanent-redirect-code", "308").beside("permanent-redirect", NEW)
            .shows(outcome("/"), "308 https://new.test/", "301 https://new.test/"),
        case("temporal-redirect", NEW).shows(outcome("/"), "302 https://new.test/", "v1"),
        case("temporal-redirect-code", "307").beside("temporal-redirect", NEW)
            .shows(outcome("/"), "307 https://new.test/", "302 https://new.test/"),
        case("from-to-www-redirect", "true")
            .shows(outcome_at("www.{host}"), "308 http://{host}/", "404"),
    ]
}

#[rustfmt::skip]
fn backend_connections() -> Vec<Case> {
    let https = |name, value| case(name, value).to("secure").beside("backend-protocol", "HTTPS");
    vec![
        case("backend-protocol", "HTTPS").to("secure").shows(outcome("/"), "secure", "502"),
        https("proxy-ssl-secret", "identity").to("mutual").shows(outcome("/"), "mutual", "502"),
        https("proxy-ssl-verify", "on")
            .beside("proxy-ssl-secret", "identity").beside("proxy-ssl-name", "inner.test")
            .shows(outcome("/"), "502", "secure"),
        https("proxy-ssl-name", "inner.test")
            .shows(header("x-server-name"), "inner.test", "secure.{namespace}.svc"),
        https("proxy-ssl-server-name", "on").beside("proxy-ssl-name", "inner.test")
            .shows(header("x-server-name"), "inner.test", "inner.test"),
        case("service-upstream", "true").shows(outcome("/"), "virtual", "v1"),
        case("default-backend", "v2").to("empty").shows(outcome("/"), "v2", "503"),
        case("proxy-body-size", "2k").shows(upload(2049), "413", "v1"),
    ]
}

#[rustfmt::skip]
fn affinity() -> Vec<Case> {
    let sticky = |name, value| case(name, value).beside("affinity", "cookie");
    vec![
        case("upstream-hash-by", "$http_x_user").to("three")
            .shows(pods_of_one_user, "one pod", "several pods"),
        case("affinity", "cookie").to("three").shows(pods_of_one_user, "one pod", "several pods"),
        sticky("affinity-mode", "persistent").to("{site}")
            .shows(pods_after_scaling, "old", "new, old"),
        sticky("session-cookie-name", "route").shows(cookie_name, "route", "INGRESSCOOKIE"),
        sticky("session-cookie-path", "/app").shows(cookie("Path"), "Path=/app", "Path=/"),
        sticky("session-cookie-domain", "cases.test")
            .shows(cookie("Domain"), "Domain=cases.test", "none"),
        sticky("session-cookie-samesite", "Strict")
            .shows(cookie("SameSite"), "SameSite=Strict", "none"),
        sticky("session-cookie-secure", "true").shows(cookie("Secure"), "Secure", "none"),
        sticky("session-cookie-expires", "600").shows(cookie("Max-Age"), "Max-Age=600", "none"),
        sticky("session-cookie-max-age", "60").beside("session-cookie-expires", "600")
            .shows(cookie("Max-Age"), "Max-Age=60", "Max-Age=600"),
    ]
}

#[rustfmt::skip]
fn addresses_and_limits() -> Vec<Case> {
    let limited = |name, value| case(name, value).beside("limit-rpm", "1");
    vec![
        case("whitelist-source-range", "127.0.0.2").shows(outcomes_by_address, "403, v1", "v1, v1"),
        case("allowlist-source-range", "127.0.0.2").beside("whitelist-source-range", "127.0.0.1")
            .shows(outcomes_by_address, "403, v1", "v1, 403"),
        case("denylist-source-range", "127.0.0.2").shows(outcomes_by_address, "v1, 403", "v1, v1"),
        case("limit-rps", "1").shows(recovery, "503 for a moment", "unlimited"),
        case("limit-rpm", "1").shows(allowance, "6, then 503", "unlimited"),
        case("limit-connections", "1").beside("proxy-request-buffering", "off")
            .shows(second_in_flight, "503", "v1"),
        limited("limit-burst-multiplier", "2").shows(allowance, "3, then 503", "6, then 503"),
        limited("limit-whitelist", "127.0.0.1").shows(allowance, "unlimited", "6, then 503"),
        limited("limit-allowlist", "127.0.0.1").beside("limit-whitelist", "127.0.0.2")
            .shows(allowance, "unlimited", "6, then 503"),
    ]
}

/// Half a guard closes the route, and so does a Secret of the wrong form.
#[rustfmt::skip]
fn passwords() -> Vec<Case> {
    let basic = |name, value| case(name, value).beside("auth-type", "basic");
    let challenge = header("www-authenticate");
    let logins = || outcomes_by_header("authorization", ANN);
    vec![
        case("auth-type", "basic").beside("auth-secret", "users")
            .shows(logins(), "401, v1", "503, 503"),
        basic("auth-secret", "users").shows(logins(), "401, v1", "503, 503"),
        basic("auth-secret-type", "auth-map").beside("auth-secret", "users-by-key")
            .shows(logins(), "401, v1", "503, 503"),
        basic("auth-realm", "Staff").beside("auth-secret", "users")
            .shows(challenge, r#"Basic realm="Staff""#, r#"Basic realm="Restricted""#),
    ]
}

#[rustfmt::skip]
fn forward_auth() -> Vec<Case> {
    const URL: &str = "http://auth.{namespace}.svc/oauth2/auth";
    const SIGNIN: &str = "https://login.test/";
    let guarded = |name, value| case(name, value).beside("auth-url", URL);
    // `x-asked` has the method of the question, the request's method and URL, and the way back.
    let telling = |name, value| guarded(name, value).beside("auth-response-headers", "X-Asked");
    vec![
        case("auth-url", URL)
            .shows(outcomes_by_header("cookie", "session=ann"), "401, v1", "v1, v1"),
        telling("auth-method", "POST").shows(
            at_backend("x-asked"),
            "POST GET http://{host}/old /old",
            "GET GET http://{host}/old /old",
        ),
        guarded("auth-signin", SIGNIN)
            .shows(outcome("/"), "302 https://login.test/?rd=http://{host}%2F", "401"),
        guarded("auth-signin-redirect-param", "next").beside("auth-signin", SIGNIN).shows(
            outcome("/"),
            "302 https://login.test/?next=http://{host}%2F",
            "302 https://login.test/?rd=http://{host}%2F",
        ),
        guarded("auth-response-headers", "X-Auth-Request-User")
            .shows(at_backend("x-auth-request-user"), "ann", "none from v1"),
        telling("auth-request-redirect", "/welcome").shows(
            at_backend("x-asked"),
            "GET GET http://{host}/old /welcome",
            "GET GET http://{host}/old /old",
        ),
    ]
}

#[rustfmt::skip]
fn client_certificates() -> Vec<Case> {
    const REQUIRED: &str = "400, v1, v1, 400";
    let guarded =
        |name, value| case(name, value).with_certificate().beside("auth-tls-secret", "ca");
    vec![
        case("auth-tls-secret", "ca").with_certificate()
            .shows(outcomes_by_certificate, REQUIRED, "v1, v1, v1, v1"),
        guarded("auth-tls-verify-client", "optional")
            .shows(outcomes_by_certificate, "v1, v1, v1, 400", REQUIRED),
        guarded("auth-tls-verify-depth", "3")
            .shows(outcomes_by_certificate, "400, v1, v1, v1", REQUIRED),
        guarded("auth-tls-match-cn", "CN=ann")
            .shows(outcomes_by_certificate, "400, v1, 403, 400", REQUIRED),
        guarded("auth-tls-error-page", "https://help.test/").shows(
            outcomes_by_certificate,
            "302 https://help.test/, v1, v1, 302 https://help.test/",
            REQUIRED,
        ),
        guarded("auth-tls-pass-certificate-to-upstream", "true")
            .shows(certificate_at_backend, "Ann's", "none from v1"),
    ]
}

#[rustfmt::skip]
fn cors() -> Vec<Case> {
    const METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
    const HEADERS: &str = "DNT, Keep-Alive, User-Agent, X-Requested-With, If-Modified-Since, \
        Cache-Control, Content-Type, Range, Authorization";
    let enabled = |name, value| case(name, value).beside("enable-cors", "true");
    vec![
        case("enable-cors", "true").shows(preflight("allow-origin"), "*", "none from v1"),
        enabled("cors-allow-origin", "https://app.test")
            .shows(preflight("allow-origin"), "https://app.test", "*"),
        enabled("cors-allow-methods", "PUT").shows(preflight("allow-methods"), "PUT", METHODS),
        enabled("cors-allow-headers", "X-One").shows(preflight("allow-headers"), "X-One", HEADERS),
        enabled("cors-expose-headers", "X-Total")
            .shows(header("access-control-expose-headers"), "X-Total", "none from v1"),
        enabled("cors-allow-credentials", "false")
            .shows(preflight("allow-credentials"), "none from 204", "true"),
        enabled("cors-max-age", "600").shows(preflight("max-age"), "600", "1728000"),
    ]
}
