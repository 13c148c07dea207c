//! The rows. Where two give the same part of a setting, the later one wins.

use super::{Parse, Row, Support};
use crate::config::Setting::{self, *};
use crate::k8s::translate::nginx::values as v;

type Text = &'static str;

#[rustfmt::skip]
pub(crate) static ROWS: &[Row] = &[
    canary("canary").note("Its paths join those of the main Ingress, whose settings they get"),
    canary("canary-weight")
        .note("Its share of the requests, out of the total. It may have decimals"),
    canary("canary-weight-total").note("100 by default. A smaller one counts as 100"),
    canary("canary-by-header")
        .note("`always` in this header picks the canary, and `never` the main Service"),
    canary("canary-by-header-value").note("Instead, this value picks the canary"),
    canary("canary-by-header-pattern")
        .note("Or, without a value, a match of this expression does"),
    canary("canary-by-cookie").note("`always` or `never` in this cookie. The header comes first"),

    same("use-regex", PathType, "", v::flag)
        .note("Every path is an expression that ignores case, without look-around or back-references. In ingress-nginx's class, so is every path of that class on its hosts"),
    same("rewrite-target", Rewrite, "path", v::target)
        .note("Implies `use-regex`. Takes `$1` to `$9`, and no other variable. A path that equals the target is not rewritten. In ingress-nginx's class the captures are of the decoded path, and a full URL redirects, with 302"),
    same("upstream-vhost", Rewrite, "host", v::vhost).note("Takes no variables"),
    differs("x-forwarded-prefix", RequestHeaders, "set", v::forwarded_prefix)
        .note("Sent without `rewrite-target` too. Takes no variables"),
    same("app-root", RootRedirect, "", v::location).note("302"),
    same("server-alias", Aliases, "", v::hosts).note("Hosts and wildcards, but no expressions"),

    same("ssl-redirect", HttpsRedirect, "", v::with_certificate)
        .note("308, for hosts that have a certificate"),
    same("force-ssl-redirect", HttpsRedirect, "", v::forced).note("308, for every host"),
    same("permanent-redirect", Redirect, "url", v::location),
    same("permanent-redirect-code", Redirect, "status", v::redirect_status)
        .note("301 by default; or 302, 303, 307 or 308"),
    same("temporal-redirect", Redirect, "url", v::location).note("Beats `permanent-redirect`"),
    same("temporal-redirect-code", Redirect, "status", v::redirect_status).note("302 by default"),
    same("from-to-www-redirect", WwwRedirect, "", v::flag).note("308"),

    same("backend-protocol", Protocol, "", v::protocol)
        .note("`HTTP`, `HTTPS`, `GRPC` or `GRPCS`, but not `AUTO_HTTP` or `FCGI`"),
    same("proxy-ssl-secret", Tls, "secret", v::text)
        .note("`ca.crt`, and `tls.crt` and `tls.key` for a client certificate"),
    differs("proxy-ssl-verify", Tls, "verify", v::flag)
        .note("Off by default. It counts without `proxy-ssl-secret` too"),
    same("proxy-ssl-name", Tls, "server_name", v::server_name).note("Takes no variables"),
    differs("proxy-ssl-server-name", Tls, "", v::flag)
        .note("The name is sent in the handshake even if this is off"),
    same("service-upstream", ClusterIp, "", v::flag),
    same("default-backend", Fallback, "", v::service)
        .note("Serves while the path's Services have no endpoints"),
    same("proxy-body-size", MaxBodySize, "", v::size).note("413 above it. `0` is unlimited"),
    same("proxy-connect-timeout", Timeouts, "connect", v::seconds),
    same("proxy-read-timeout", Timeouts, "response", v::seconds)
        .note("Also sets `stream_idle`, and `stall` unless `proxy-send-timeout` is longer"),
    differs("proxy-send-timeout", Timeouts, "stall", v::seconds)
        .note("One limit covers pauses in both directions: the longer of this and `proxy-read-timeout`"),
    differs("proxy-next-upstream", Retries, "on", v::retry_conditions)
        .note("`error timeout` by default. Bodies are not spooled, so a large one is not sent twice"),
    same("proxy-next-upstream-tries", Retries, "attempts", v::attempts)
        .note("3 by default. `0` is 255"),
    same("proxy-next-upstream-timeout", Retries, "within", v::seconds_or_none),
    differs("upstream-hash-by", Balance, "hash", v::template)
        .note("A key keeps to one pod, but not to the one that nginx chose"),

    differs("affinity", Balance, "", v::cookie_affinity)
        .note("Keeps a user on a pod and on a variant, and beats `upstream-hash-by`. Sessions are drawn afresh once, at the move"),
    same("affinity-mode", Balance, "affinity", v::affinity_mode)
        .note("`balanced` by default, or `persistent`"),
    same("session-cookie-name", Sticky, "", v::issued_cookie).note("`INGRESSCOOKIE` by default"),
    differs("session-cookie-path", Cookie, "path", v::cookie_path)
        .note("`/` by default, not the matched path"),
    same("session-cookie-domain", Cookie, "domain", v::cookie_domain),
    same("session-cookie-samesite", Cookie, "same_site", v::same_site).note("Left out by default in ingress-nginx's class, and `Lax` in others"),
    same("session-cookie-secure", Cookie, "secure", v::flag)
        .note("By default, whenever the client uses TLS"),
    same("session-cookie-expires", Cookie, "max_age", v::seconds).note("Sent as `Max-Age`"),
    same("session-cookie-max-age", Cookie, "max_age", v::seconds)
        .note("Beats `session-cookie-expires`. With neither, the cookie lasts a session"),

    same("whitelist-source-range", Allow, "", v::ranges).note("403 for others"),
    same("allowlist-source-range", Allow, "", v::ranges).note("Beats `whitelist-source-range`"),
    same("denylist-source-range", Deny, "", v::ranges).note("403"),
    same("auth-type", BasicAuth, "", v::basic).note("Only `basic`: `digest` closes the route"),
    same("auth-secret", BasicAuth, "users", v::text),
    same("auth-secret-type", BasicAuth, "key_per_user", v::is_map)
        .note("`auth-file` by default, or `auth-map`"),
    same("auth-realm", BasicAuth, "realm", v::realm),
    same("auth-url", ForwardAuth, "url", v::auth_url)
        .note("The operator's policy on destinations must allow it. `$host` is asked through the proxy's own routes"),
    same("auth-method", ForwardAuth, "method", v::method).note("`GET` by default"),
    same("auth-signin", ForwardAuth, "signin", v::location)
        .note("Gets the request's URL as `rd`, unless it has that parameter"),
    same("auth-signin-redirect-param", ForwardAuth, "", v::parameter).note("In place of `rd`"),
    same("auth-response-headers", ForwardAuth, "response_headers", v::header_names),
    same("auth-request-redirect", ForwardAuth, "return_to", v::template),
    same("auth-tls-secret", ClientCertificate, "ca", v::text)
        .note("`ca.crt`, and perhaps `ca.crl`. It guards every route of the host"),
    same("auth-tls-verify-client", ClientCertificate, "verify", v::verify_client)
        .note("`on` by default; or `off`, `optional` or `optional_no_ca`"),
    same("auth-tls-verify-depth", ClientCertificate, "intermediates", v::depth)
        .note("1 by default"),
    same("auth-tls-match-cn", ClientCertificate, "subject", v::pattern)
        .note("403 unless the subject matches"),
    same("auth-tls-error-page", ClientCertificate, "error_page", v::location),
    same("auth-tls-pass-certificate-to-upstream", ClientCertificate, "forward", v::flag),
    same("limit-rps", ClientLimits, "per_second", v::limit)
        .note("For each client address and replica. 503 above it"),
    same("limit-rpm", ClientLimits, "per_minute", v::limit).note("The same, for a minute"),
    same("limit-connections", ClientLimits, "connections", v::limit)
        .note("The same, for requests in flight"),
    same("limit-burst-multiplier", ClientLimits, "burst", v::multiplier).note("5 by default"),
    same("limit-whitelist", ClientLimits, "exempt", v::ranges),
    same("limit-allowlist", ClientLimits, "exempt", v::ranges).note("Beats `limit-whitelist`"),
    same("enable-cors", Cors, "", v::flag),
    same("cors-allow-origin", Cors, "origins", v::origins).note("`*` by default"),
    same("cors-allow-methods", Cors, "methods", v::tokens)
        .note("By default `GET, PUT, POST, DELETE, PATCH, OPTIONS`"),
    same("cors-allow-headers", Cors, "headers", v::tokens)
        .note("By default, ingress-nginx's list"),
    same("cors-expose-headers", Cors, "expose", v::tokens),
    same("cors-allow-credentials", Cors, "credentials", v::flag).note("True by default"),
    same("cors-max-age", Cors, "max_age", v::seconds_or_zero).note("1728000 by default"),

    meaningless("client-body-buffer-size").note("Bodies are streamed, not buffered"),
    meaningless("proxy-buffering").note("Bodies are streamed, not buffered"),
    meaningless("proxy-buffers-number").note("Bodies are streamed, not buffered"),
    meaningless("proxy-busy-buffers-size").note("Bodies are streamed, not buffered"),
    meaningless("proxy-max-temp-file-size").note("Bodies are streamed, not buffered"),
    meaningless("proxy-request-buffering").note("Bodies are streamed, not buffered")
        .for_class("A body of unknown length is read whole and sent with its length, unless this is `off`"),
    meaningless("proxy-buffer-size").note("The buffer for an answer's head grows as needed"),
    meaningless("proxy-http-version")
        .note("Backends get HTTP/1.1, or HTTP/2 by `backend-protocol`"),
    meaningless("connection-proxy-header").note("The proxy manages its own connections"),
    meaningless("load-balance").note("The less loaded of two pods is chosen"),
    meaningless("affinity-canary-behavior").note("Affinity always covers the variant"),
    meaningless("session-cookie-change-on-failure").note("A user always leaves a pod that fails"),
    meaningless("session-cookie-conditional-samesite-none")
        .note("Every browser gets the same cookie"),
    meaningless("upstream-hash-by-subset-size").note("There are no subsets"),
    meaningless("preserve-trailing-slash").note("A redirect always keeps the path"),
    meaningless("use-port-in-redirects").note("A redirect to HTTPS names no port"),
    meaningless("relative-redirects").note("A redirect's target is sent as it is written"),
    meaningless("http2-push-preload").note("Browsers have dropped server push"),
    meaningless("enable-rewrite-log").note("`splitway explain` shows where a request goes"),
    meaningless("disable-proxy-intercept-errors").note("Errors are never intercepted")
        .for_class("`true` switches `custom-http-errors` off"),
    meaningless("auth-cache-key").note("The service is asked about every request"),
    meaningless("auth-cache-duration").note("The service is asked about every request"),
    meaningless("auth-always-set-cookie").note("The service's cookies are always passed on"),
    meaningless("auth-keepalive").note("Connections to the service are always kept"),
    meaningless("auth-keepalive-requests").note("Connections to the service are always kept"),
    meaningless("auth-keepalive-timeout").note("Connections to the service are always kept"),
    meaningless("auth-keepalive-share-vars").note("Connections to the service are always kept"),
    meaningless("modsecurity-transaction-id").note("There is no ModSecurity"),
    meaningless("mirror-host").note("See `mirror-target`")
        .for_class("The copies' `Host`. By default that of the URL"),
    meaningless("mirror-request-body").note("See `mirror-target`")
        .for_class("With `off` the copies have no body"),
    meaningless("enable-opentracing").note("ingress-nginx has removed it"),
    meaningless("opentracing-trust-incoming-span").note("ingress-nginx has removed it"),
    meaningless("enable-influxdb").note("ingress-nginx has removed it"),
    meaningless("influxdb-host").note("ingress-nginx has removed it"),
    meaningless("influxdb-port").note("ingress-nginx has removed it"),
    meaningless("influxdb-measurement").note("ingress-nginx has removed it"),
    meaningless("influxdb-server-name").note("ingress-nginx has removed it"),
    meaningless("global-rate-limit-window").note("ingress-nginx has removed it"),
    meaningless("global-rate-limit-key").note("ingress-nginx has removed it"),
    meaningless("global-rate-limit-ignored-cidrs").note("ingress-nginx has removed it"),

    unsupported("satisfy").unless("all")
        .note("Every guard must pass, so `any` lets fewer clients in than nginx does")
        .for_class("With `any`, a client passes by the allow list, a password or the auth service"),
    unsupported("custom-http-errors").note("Clients get the backend's own errors")
        .for_class("The page comes from `default-backend`, or else from `--error-backend`, by a GET. A request that no path takes keeps Splitway's 404"),
    unsupported("custom-headers").note("Use `splitway.io/response_headers`"),
    unsupported("mirror-target").note("Use `splitway.io/mirror`")
        .for_class("The policy on destinations must allow it, and a certificate there must be valid. No request waits for its copy"),
    unsupported("proxy-cookie-domain").unless("off")
        .note("Answers keep the backend's own `Set-Cookie`").for_class("`OLD NEW`"),
    unsupported("proxy-cookie-path").unless("off")
        .note("Answers keep the backend's own `Set-Cookie`").for_class("`OLD NEW`"),
    unsupported("proxy-redirect-from").unless("off")
        .note("Answers keep the backend's own `Location`").for_class("The start of a `Location` or a `Refresh`, or `~` and an expression"),
    unsupported("proxy-redirect-to").unless("off")
        .note("Answers keep the backend's own `Location`").for_class("What takes its place"),
    unsupported("upstream-hash-by-subset").unless("false").note("A key keeps to one pod"),
    unsupported("limit-rate").unless("0").note("Bandwidth is not limited"),
    unsupported("limit-rate-after").unless("0").note("Bandwidth is not limited"),
    unsupported("ssl-ciphers").note("The ciphers are rustls's"),
    unsupported("ssl-prefer-server-ciphers").note("The ciphers are rustls's"),
    unsupported("proxy-ssl-ciphers").note("The ciphers are rustls's"),
    unsupported("proxy-ssl-protocols").note("Backends get TLS 1.2 or 1.3"),
    unsupported("proxy-ssl-verify-depth").note("A backend's chain may be longer"),
    unsupported("enable-access-log").unless("true")
        .note("The access log is on or off for all routes"),
    unsupported("enable-opentelemetry").unless("false")
        .note("There is no tracing; trace headers are passed on"),
    unsupported("opentelemetry-trust-incoming-span").unless("true")
        .note("There is no tracing; trace headers are passed on"),
    unsupported("opentelemetry-operation-name")
        .note("There is no tracing; trace headers are passed on"),
    unsupported("fastcgi-index").note("There is no FastCGI"),
    unsupported("fastcgi-params-configmap").note("There is no FastCGI"),

    closes("configuration-snippet").note("nginx's own configuration cannot be read")
        .for_class("If it keeps to the [directives](#snippets) below"),
    closes("server-snippet").note("nginx's own configuration cannot be read. It closes the whole host")
        .for_class("The same, for the whole host. The oldest Ingress's counts"),
    closes("stream-snippet").note("nginx's own configuration cannot be read"),
    closes("auth-snippet").note("nginx's own configuration cannot be read")
        .for_class("If it has only `proxy_set_header`"),
    closes("auth-proxy-set-headers")
        .note("The service might decide by headers that it would not get"),
    closes("enable-global-auth").unless("false")
        .note("There is no global authentication: use `auth-url`")
        .for_class("`false` exempts the Ingress from the ConfigMap's `global-auth-url`"),
    closes("enable-modsecurity").unless("false").note("There is no web application firewall"),
    closes("enable-owasp-core-rules").unless("false").note("There is no web application firewall"),
    closes("modsecurity-snippet").note("There is no web application firewall"),
    closes("ssl-passthrough").unless("false")
        .note("TLS always ends at the proxy, so the backend could not check its clients")
        .for_class("The Service of the path `/` gets the host's TLS connections, with no flag to enable it. Address ranges still guard it, and authentication beside it closes the route"),
    closes("global-rate-limit").unless("0").note("Replicas share no counts: use `limit-rps`"),
];

const fn row(name: Text, support: Support) -> Row {
    Row {
        name,
        setting: None,
        support,
        note: "",
        part: "",
        parse: None,
        harmless: "",
        for_class: None,
    }
}

const fn canary(name: Text) -> Row {
    row(name, Support::Same)
}

const fn same(name: Text, setting: Setting, part: Text, parse: Parse) -> Row {
    Row { setting: Some(setting), part, parse: Some(parse), ..row(name, Support::Same) }
}

const fn differs(name: Text, setting: Setting, part: Text, parse: Parse) -> Row {
    Row { support: Support::Differs, ..same(name, setting, part, parse) }
}

const fn meaningless(name: Text) -> Row {
    row(name, Support::Meaningless)
}

const fn unsupported(name: Text) -> Row {
    row(name, Support::Unsupported)
}

const fn closes(name: Text) -> Row {
    row(name, Support::UnsupportedGuard)
}

impl Row {
    const fn note(self, note: Text) -> Self {
        Self { note, ..self }
    }

    const fn for_class(self, note: Text) -> Self {
        Self { for_class: Some(note), ..self }
    }

    const fn unless(self, harmless: Text) -> Self {
        Self { harmless, ..self }
    }
}
