//! Splitway beside a real nginx, which is configured as ingress-nginx's template would configure it.
//! Both get the same requests, and must answer alike.

use http::Response;

use super::*;

const SERVICES: [&str; 4] = ["v1", "v2", "v3", "v4"];
/// The headers that are compared, of the answer and, as `x-echo-NAME`, of the backend's request.
const COMPARED: [&str; 13] = [
    "x-backend",
    "location",
    "refresh",
    "set-cookie",
    "x-one",
    "x-two",
    "x-secret",
    "x-echo-target",
    "x-echo-x-one",
    "x-echo-x-two",
    "x-echo-x_user",
    "x-echo-content-length",
    "x-echo-transfer-encoding",
];

/// One host, as Ingresses and as the inside of nginx's `server`.
struct Host {
    name: &'static str,
    ingresses: Vec<Value>,
    server: String,
    /// Each is a target, perhaps with headers after a line break.
    requests: Vec<&'static str>,
}

/// `paths` are as in [`ingress`], without the host.
fn on(host: &str, name: &str, paths: &[&str], annotations: Annotations) -> Value {
    let rules = Vec::from_iter(paths.iter().map(|path| format!("{host}.test{path}")));
    routes(&format!("{host}-{name}"), &Vec::from_iter(rules.iter().map(|it| &**it)), annotations)
}

/// Each is `LOCATION -> SERVICE`. ingress-nginx gives a host without `/` one that answers 404.
fn locations(all: &[&str]) -> String {
    let location = |written: &&str| match written.split_once(" -> ").unwrap() {
        (place, "404") => format!("location {place} {{ return 404; }}"),
        (place, service) => format!("location {place} {{ proxy_pass http://{service}; }}"),
    };
    all.iter().map(location).collect()
}

async fn assert_alike(tenant: &Tenant, others: &[&Backend], hosts: &[Host]) {
    let pods = SERVICES.iter().map(|name| tenant.pod(name)).chain(others.iter().copied());
    let upstreams = pods.map(|it| format!("upstream {} {{ server {}; }}", it.name, it.address));
    let servers = hosts
        .iter()
        .map(|it| format!("server {{ {{listen}} server_name {}.test; {}\n}}", it.name, it.server));
    let common = "absolute_redirect off; proxy_http_version 1.1; proxy_redirect off;";
    let nginx = Nginx::start(&(common.to_owned() + &String::from_iter(upstreams.chain(servers))));
    tenant.apply(hosts.iter().flat_map(|host| host.ingresses.clone())).await;
    let proxy = serve_cleanly(tenant).await;

    let mut differences = Vec::new();
    for (host, written) in hosts.iter().flat_map(|it| it.requests.iter().map(|r| (it.name, r))) {
        let (target, rest) = written.split_once('\n').unwrap_or((written, ""));
        let (method, end) = if rest.contains("\n\n") { ("POST", "") } else { ("GET", "\n") };
        let rest =
            if rest.is_empty() || end.is_empty() { rest.to_owned() } else { format!("{rest}\n") };
        let request = format!("{method} {target} HTTP/1.1\nhost: {host}.test\n{rest}{end}");
        let request = request.replace('\n', "\r\n");
        let mut theirs = Wire::over(nginx.connect().await);
        theirs.send(&request).await;
        let theirs = describe(&theirs.message().await);
        let ours = describe(&Wire::ask(proxy.address("http"), &request).await);
        differences.extend(
            (ours != theirs).then(|| format!("{host} {written:?}:\n  {ours}\n  {theirs} (nginx)")),
        );
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

fn describe(answer: &Message) -> String {
    let headers = COMPARED.iter().filter(|name| !answer.all(name).is_empty());
    let headers = headers.map(|name| format!(" {name}={:?}", answer.all(name)));
    let body = if answer.status() == 200 { &*answer.body } else { "" };
    format!("{}{} {body:?}", answer.status(), String::from_iter(headers))
}

#[tokio::test]
#[ignore = "needs a control plane and nginx; tests/run has both"]
async fn paths_match_as_in_nginx() {
    let tenant = Tenant::with(&SERVICES).await;
    let loose = |path: &str| format!("{path} ImplementationSpecific");
    let requests = vec![
        "/",
        "/api",
        "/api/",
        "/api/v",
        "/api/v1/orders",
        "/API/v1",
        "/apiary",
        "/api/x?y=1",
        "/doc",
        "/docs",
        "/docs?page=2",
        "/docs/",
        "/docs/a",
        "/docsx",
        "/Docs/a",
        "/exact",
        "/exact/",
        "/exactly",
        "/EXACT",
        "/foo",
        "/foo/",
        "/foobar",
        "/foo/1",
        "/a.c",
        "/abc",
        "/zzz",
    ];
    let plain = |host| {
        let paths = [&*loose("/api/v v2"), "/api v3", &loose("/docs/ v4"), "/exact v2 Exact"];
        on(host, "plain", &[&paths[..], &["/foo v4", &loose("/a.c v3")]].concat(), &[])
    };
    let plain_locations = locations(&[
        "/api/v -> v2",
        "/api/ -> v3",
        "= /api -> v3",
        "/docs/ -> v4",
        "= /exact -> v2",
        "/foo/ -> v4",
        "= /foo -> v4",
        "/a.c -> v3",
    ]);
    let regex = [("use-regex", "true")];
    let hosts = [
        Host {
            name: "whole",
            ingresses: vec![
                plain("whole"),
                on("whole", "root", &["/ v1"], &[("rewrite-target", "/")]),
            ],
            server: plain_locations.clone() + &locations(&["/ -> v1"]),
            requests: requests.clone(),
        },
        Host {
            // Neither a rule without a host nor a wildcard gets what a host's own paths leave.
            name: "part",
            ingresses: vec![plain("part"), routes("wider", &["/zzz v1", "*.test/abc v1"], &[])],
            server: plain_locations + &locations(&["/ -> 404"]),
            requests: requests.clone(),
        },
        Host {
            // One Ingress makes expressions of all paths. The longest comes first, and then the last in the alphabet.
            name: "regex",
            ingresses: vec![plain("regex"), on("regex", "all", &[&loose("/(.*) v1")], &regex)],
            server: locations(&[
                "~* ^/exact -> v2",
                "~* ^/docs/ -> v4",
                "~* ^/api/v -> v2",
                "~* ^/foo/ -> v4",
                "~* ^/api/ -> v3",
                "~* ^/(.*) -> v1",
                "~* ^/foo -> v4",
                "~* ^/api -> v3",
                "~* ^/a.c -> v3",
            ]),
            requests,
        },
    ];
    assert_alike(&tenant, &[], &hosts).await;
}

#[tokio::test]
#[ignore = "needs a control plane and nginx; tests/run has both"]
async fn a_rewrite_spells_its_captures_as_nginx_does() {
    let tenant = Tenant::with(&SERVICES).await;
    let host = |name, target, requests| Host {
        name,
        ingresses: vec![on(
            name,
            "all",
            &["/api/(.*) v1 ImplementationSpecific"],
            &[("rewrite-target", target)],
        )],
        server: format!(
            "location ~* ^/api/(.*) {{ rewrite (?i)/api/(.*) {target} break; proxy_pass http://v1; }}"
        ),
        requests,
    };
    let paths = vec![
        "/api/a%2Fb",
        "/api/a%40b%3Ac?d=%40",
        "/api/a//b",
        "/api/a%20%3F%25%3C%C3%BC",
        "/api/a+b",
    ];
    let hosts = [
        host("path", "/$1", paths),
        host("query", "/show?r=$1", vec!["/api/a+b", "/api/a%26b?c=d"]),
    ];
    assert_alike(&tenant, &[], &hosts).await;
}

#[tokio::test]
#[ignore = "needs a control plane and nginx; tests/run has both"]
async fn snippets_do_what_they_do_in_nginx() {
    let tenant = Tenant::with(&SERVICES).await;
    let in_location = |name, snippet: &str, requests: &[_]| Host {
        name,
        ingresses: vec![on(name, "all", &["/ v1"], &[("configuration-snippet", snippet)])],
        server: format!("location / {{ {snippet}\n proxy_pass http://v1; }}"),
        requests: requests.to_vec(),
    };
    let of_server = r#"
        add_header X-One server always;
        if ($http_user_agent ~* "(bad|evil)bot") { return 403; }
        rewrite ^/moved/(.*)$ /new/$1 permanent;
        location = /robots.txt { return 200 "User-agent: *\nDisallow: /\n"; }
        location ~* ^/(ping|metrics)$ { deny all; return 404; }
        location /api/internal { add_header X-Two inner always; return 403; }
        location ^~ /ping/ { return 410; }
        location /a { return 418; }"#;
    let hosts = [
        in_location(
            "headers",
            r#"add_header X-One "$host $request_method ${arg_Id}";  # only on success
               add_header X-Two '$cookie_user' always;
               proxy_set_header X-One "$scheme://$http_host$request_uri";
               proxy_set_header X-Two "";
               if ($arg_gone) { return 410; }"#,
            &[
                "/a?id=7\nx-two: forged\nx_user: forged",
                "/?gone=1\ncookie: a=b; user=ann",
                "/?gone=0",
            ],
        ),
        in_location(
            "ifs",
            r#"add_header X-One outer;
               if ($request_uri ~ ^/old/(\w+)) { return 301 https://$host/new/$1; }
               if ($http_x_two != "") { add_header X-Two inner; }
               if ($uri ~* ^/admin) { return 403; }
               if ( $request_method !~ ^(GET|HEAD)$ ) { return 405; }"#,
            &[
                "/",
                "/\nx-two: 1",
                "/old/page?q",
                "/admin",
                "/ADMIN/x",
                "/%61dmin",
                "/x/../admin",
                "//admin",
                "/\ncontent-length: 1\n\na",
            ],
        ),
        in_location(
            "rewrites",
            r"rewrite ^/a/(\d+)$ /b/$1 redirect;
              rewrite ^/c$ /d?e=f permanent;
              rewrite ^/g$ https://other.test/h? permanent;
              rewrite ^/i(.*) https://other.test$1;",
            &["/a/1?x=y", "/a/b", "/c?x=y", "/g?x=y", "/i/j?x=y"],
        ),
        Host {
            name: "server",
            ingresses: vec![
                on("server", "app", &["/app v1"], &[("server-snippet", of_server)]),
                on("server", "api", &["/api v2"], &[]),
            ],
            server: of_server.to_owned()
                + &locations(&[
                    "/app/ -> v1",
                    "= /app -> v1",
                    "/api/ -> v2",
                    "= /api -> v2",
                    "/ -> 404",
                ]),
            requests: vec![
                "/app",
                "/api/x",
                "/api/x\nuser-agent: an EvilBot",
                "/moved/a?b",
                "/robots.txt",
                "/PING",
                "/ping%0a",
                "/ping/x",
                "/api/internal/x",
                "/api//internal",
                "/abc",
                "/other",
            ],
        },
    ];
    assert_alike(&tenant, &[], &hosts).await;
}

#[tokio::test]
#[ignore = "needs a control plane and nginx; tests/run has both"]
async fn redirects_cookies_and_bodies_are_changed_as_in_nginx() {
    let tenant = Tenant::with(&SERVICES).await;
    let talkative = |_| async {
        let answer = Response::builder()
            .header("location", "http://inner:8080/app/login?a=b")
            .header("refresh", "5; url=http://inner:8080/app/wait")
            .header("set-cookie", "a=1; Path=/app/x; Domain=.Inner; HttpOnly")
            .header("set-cookie", "path=/app; path=/other; domain=else")
            .header("x-secret", "1");
        answer.body(full("")).unwrap()
    };
    let inner = tenant.service_with("inner", talkative).await;
    let host = |name, annotations: Annotations, directives: &str| Host {
        name,
        ingresses: vec![on(name, "all", &["/ inner"], annotations)],
        server: format!("location / {{ {directives} proxy_pass http://inner; }}"),
        requests: vec!["/"],
    };
    let (from, to) = ("proxy-redirect-from", "proxy-redirect-to");
    let url = "https://other.test/$2";
    let hosts = [
        host("none", &[(from, "off")], ""),
        host(
            "texts",
            &[
                (from, "http://inner:8080/app/"),
                (to, "https://$host/"),
                ("proxy-cookie-domain", "inner $host"),
                ("proxy-cookie-path", "/app /"),
            ],
            "proxy_redirect http://inner:8080/app/ https://$host/;
             proxy_cookie_domain inner $host; proxy_cookie_path /app /;",
        ),
        host(
            "patterns",
            &[
                (from, r"~^http://[^/]+/app(/.*)$"),
                (to, "https://$host$1"),
                ("proxy-cookie-path", "~*^/APP/(.*) /$1/"),
                ("configuration-snippet", "proxy_hide_header X-Secret;"),
            ],
            "proxy_redirect ~^http://[^/]+/app(/.*)$ https://$host$1;
             proxy_cookie_path ~*^/APP/(.*) /$1/; proxy_hide_header X-Secret;",
        ),
        Host {
            name: "away",
            ingresses: vec![on(
                "away",
                "all",
                &["/go(/|$)(.*) v1 ImplementationSpecific"],
                &[("rewrite-target", url)],
            )],
            server: format!(
                r#"location ~* "^/go(/|$)(.*)" {{ rewrite "(?i)/go(/|$)(.*)" {url} break; }}"#
            ) + &locations(&["/ -> 404"]),
            requests: vec!["/go", "/GO/a/b?c=d", "/gone"],
        },
        Host {
            name: "bodies",
            ingresses: vec![on("bodies", "all", &["/ v1"], &[("proxy-body-size", "8")])],
            server: "client_max_body_size 8;".to_owned() + &locations(&["/ -> v1"]),
            requests: vec![
                "/\ntransfer-encoding: chunked\n\n3\nabc\n2\nde\n0\n\n",
                "/\ntransfer-encoding: chunked\n\n0\n\n",
                "/\ntransfer-encoding: chunked\n\n9\n123456789\n0\n\n",
            ],
        },
    ];
    assert_alike(&tenant, &[&inner], &hosts).await;
}
