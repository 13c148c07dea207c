use std::fmt::Write;

use miette::{GraphicalReportHandler, GraphicalTheme};

use super::*;

const BACKENDS: &str = "
[backends.shop-v1]
endpoints = '10.0.0.1:80'
[backends.shop-v2]
endpoints = ['shop.internal:80']
";

fn parse(text: &str) -> Result<Document, Error> {
    Document::parse("a.toml", format!("{text}{BACKENDS}"))
}

#[test]
fn errors_give_the_place_the_cause_and_advice() {
    let cases = [
        "",
        "wokers = 2",
        "workers = 0",
        "workers = 1025",
        "[listen\n",
        "workers\u{a0}= 2",
        "workers =\u{a0}2",
        "[listen]\nhttp = 8080",
        "[listen]\nhttp = 'example.com:80'",
        "[listen]\nhttps = ':8443'",
        "[listen]\nhttp = ':9900'",
        "[listen]\nmetrics = 'localhost:8080'",
        "[log]\nlevel = 'warning'",
        "[log]\naccess = 'yes'",
        "[timeouts]\nconect = '1s'",
        "[timeouts]\nconnect = 5",
        "[dns]\nrefresh = '1ms'",
        "[certificates]\ncert = 'a.crt'",
        "[[certificates]]\ncert = 'a.crt'",
        "[[certificates]]\ncert = 'a.crt'\nkey = 'a.key'\nhosts = []",
        "[backends.a]\nendpoints = []",
        "[backends.a]\nservice = 'default/a:80'",
        "[backends.a]\nservice = 'a:80'",
        "[backends.a]\nservice = 'default/a:0'",
        "[backends.a]\nservice = 'default/a:80'\nendpoints = '10.0.0.1:80'",
        "[[routes]]\nbackend = 'shop-v1'",
        "[routes.a]",
        "[routes.a]\nbackend = 'shop-v1'\nsplit = { shop-v1 = 1 }",
        "[routes.a]\nbackend = 'shop-1'",
        "[routes.a]\nbackend = 'shop-v1'\nhost = []",
        "[routes.a]\nbackend = 'shop-v1'\ncookie = { maxage = '1d' }",
        "[routes.a]\nbackend = 'shop-v1'\noverrides = [{ heder = 'x', to = 'shop-v2' }]",
        "[routes.a]\nbackend = 'shop-v1'\noverrides = [\n  { header = 'x', to = 'shop-2' },\n]",
        "[routes.a]\nsplit = { shop-v1 = 1, shopv2 = 1 }",
        "[routes.a]\nsplit = 'shop-v1=1, shopv2=1'",
        "[routes.a]\nsplit = { shop-v1 = -1 }",
        "[routes.a]\nsplit = { shop-v1 = nan }",
        "[routes.a]\nsplit = { shop-v1 = 0, shop-v2 = 0 }",
        "[routes.b]\nbackend = 'shop-v1'\npath = '/x'\n[routes.a]\nbackend = 'shop-v1'\npath = '/x/'",
        "[routes.a]\nbackend = 'shop-v1'\n[routes.' a']\nbackend = 'shop-v2'",
        "\"a\\nb\" = 1",
        "state_dir = ' '",
        "[routes.a]\nbackend = 'shop-v1'\nrollout = 'shop-v2'",
        "[routes.a]\nbackend = 'shop-v1'\nrollout = {}",
        "[routes.a]\nbackend = 'shop-v1'\nrollout = { to = 'shop-2' }",
        "[routes.a]\nredirect = { scheme = 'https' }\nrollout = { to = 'shop-v2' }",
        "[routes.a]\nsplit = 'shop-v1=1, shop-v2=1'\nrollout.to = 'c'\n[backends.c]\nendpoints = 'c:80'",
    ];
    let rollouts = [
        "from = 'shopv1'",
        "step = [5]",
        "steps = []",
        "steps = [25, 5]",
        "steps = [5, 101]",
        "steps = [{ weight = 5, aprove = true }]",
        "min_step = 60",
        "ready_threshold = 0",
        "approved = true",
        "audience = { heder = 'x' }",
        "too_bad = { times = 0.5 }",
        "webhooks = [{ url = 'tests:8080/run' }]",
        "webhooks = [{ url = 'http://tests', on = 'promote' }]",
        "checks = [{ url = 'http://prometheus', query = 'up' }]",
        "checks = [{ url = 'http://prometheus', query = 'up', min = '0.3' }]",
    ]
    .map(|key| {
        format!("[routes.a]\nbackend = 'shop-v1'\n[routes.a.rollout]\nto = 'shop-v2'\n{key}")
    });
    let settings = [
        "path = 'api'",
        "path = '/a('\npath_type = 'regex'",
        "path = 'api/.*'\npath_type = 'regex'",
        "path = '/a/.*'\npath_type = 'regex'\nrewrite = { prefix = '/' }",
        "path = '/a/.*'\npath_type = 'regex'\nredirect = { prefix = '/' }",
        "rewrite = { path = '/$1' }",
        "redirect = { url = 'example.com' }",
        "redirect = { port = 0 }",
        "redirect = { url = '/${paht}' }",
        "redirect = { url = '/a', host = 'a.test' }",
        "cookie = ['visitor']",
        "request_headers = ['x']",
        "aliases = 'b.test'",
        "host = '*.a.test'\nwww_redirect = true",
        "https_redirect = 'yes'",
        "root_redirect = 'app'",
        "hsts = '365d'",
        "hsts = { maxage = '1d' }",
        "balance = 'ip'",
        "balance = { affinity = 'cookie' }",
        "retries = { on = [200] }",
        "retries = { attempts = 0 }",
        "fallback = 'shop-2'",
        "allow = []",
        "deny = ['10.0.0.0/33']",
        "client_limits = { burst = 2 }",
        "client_limits = { per_second = 0 }",
        "client_limits = { per_second = 1, status = 200 }",
        "cors = { origins = [] }",
        "cors = { origins = 'example.com' }",
        "basic_auth = { realm = 'staff' }",
        "basic_auth = { users = 'htpasswd', key_per_user = true }",
        "forward_auth = { url = 'auth:4180' }",
        "forward_auth = { url = 'http://auth.${host}/' }",
        "client_certificate = { ca = 'ca.crt' }",
        "client_certificate = { ca = 'ca.crt', whole_host = true }",
        "host = '10.0.0.1'\nclient_certificate = { ca = 'ca.crt' }",
        "[backends.a]\nendpoints = 'a:443'\ntls = { ca = 'ca.crt', verify = false }",
    ]
    .map(|key| format!("[routes.a]\nbackend = 'shop-v1'\n{key}"));
    let mut report = String::new();
    for case in cases.into_iter().chain(rollouts.iter().chain(&settings).map(String::as_str)) {
        let error = parse(case).and_then(|document| document.check_standalone()).unwrap_err();
        writeln!(report, "{}\n=> {error}\n", case.trim_end()).unwrap();
    }
    insta::assert_snapshot!("errors", report);
}

#[test]
fn an_error_in_a_huge_line_stays_short() {
    let error = parse(&format!("{}x{} = 1", " ".repeat(70_000), "y".repeat(70_000))).unwrap_err();
    let mut report = String::new();
    GraphicalReportHandler::new_themed(GraphicalTheme::none())
        .render_report(&mut report, &error)
        .unwrap();
    assert!(report.contains("a.toml:1:70001") && report.len() < 2000, "{report}");
}

#[test]
fn bytes_that_are_not_utf8_are_located() {
    let error = Document::from_bytes("a.toml", b"\n# caf\xe9\n".to_vec()).unwrap_err();
    assert_eq!(error.to_string(), "a.toml:2:6: the file is not UTF-8: save it in that encoding");
}

#[test]
fn a_bom_crlf_and_stray_spaces_change_nothing() {
    let clean = parse("[routes.a]\nhost = 'a.test'\nbackend = 'shop-v1'").unwrap();
    let messy =
        parse("\u{feff}[routes.a] \r\n\thost = ' A.test '\r\nbackend = 'shop-v1 '\r").unwrap();
    assert_eq!(clean.routes, messy.routes);
}

#[test]
fn an_override_outside_the_split_adds_a_variant_of_weight_zero() {
    let document =
        parse("[routes.a]\nbackend = 'shop-v2'\noverrides = [{ query = 'old', to = 'shop-v1' }]")
            .unwrap();
    let variants = &document.routes[0].rules[0].variants;
    let weights: Vec<_> = variants.iter().map(|variant| (&*variant.name, variant.weight)).collect();
    assert_eq!(weights, [("shop-v1", 0.0), ("shop-v2", 1.0)]);
}

#[test]
fn settings_that_are_off_leave_nothing_for_a_request_to_look_at() {
    let routes = |keys| parse(&format!("[routes.a]\nbackend = 'shop-v1'\n{keys}")).unwrap().routes;
    let off = routes("https_redirect = false\nhsts = false\ndeny = []\nwww_redirect = false");
    assert_eq!(off, routes(""));
    assert_eq!(*off[0].rules[0].policy, crate::model::Policy::default());
}

#[test]
fn a_setting_that_a_flag_overrides_needs_no_restart() {
    let edited =
        parse("workers = 2\nlisten.http = ':0'\nlisten.admin = ':0'\nroutes.a.backend = 'shop-v1'")
            .unwrap();
    let flags = Flags { http: parse_listen("localhost:81").ok(), ..Flags::default() };
    let running = Startup::default().with(&flags);
    assert_eq!(running.differences(&edited.startup.with(&flags)), ["listen.admin", "workers"]);
}

#[test]
fn a_service_backend_is_left_to_the_cluster_and_verified_by_its_name() {
    let document =
        parse("[backends.a]\nservice = 'prod/shop:https'\ntls = true\n[routes.a]\nbackend = 'a'")
            .unwrap();
    document.check_complete().unwrap();
    assert!(!document.backends.contains_key("a"));
    let for_cluster = document.for_cluster();
    assert_eq!(for_cluster.services, [("a".parse().unwrap(), "prod/shop:https".parse().unwrap())]);
    assert_eq!(for_cluster.matches, document.routes[0].rules[0].matches);
    let tls = document.backend_options["a"].tls.as_ref().unwrap();
    assert_eq!(tls.server_name.as_ref().unwrap().to_str(), "shop.prod.svc");
}

#[test]
fn routes_and_certificates_may_be_left_to_a_cluster() {
    assert!(parse("listen.https = ':8443'").unwrap().check_complete().is_err());
}
