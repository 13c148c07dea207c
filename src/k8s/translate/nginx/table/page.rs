//! Renders `docs/ingress-nginx-annotations.md`.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{ROWS, Support};
use crate::config::Setting;
use crate::k8s::translate::nginx::variables::NAMED;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/ingress-nginx-annotations.md");

const INTRODUCTION: &str = "\
# Annotations of ingress-nginx

What Splitway does with each `nginx.ingress.kubernetes.io/` annotation, on an Ingress of any class
that it serves. [Moving in](ingress-nginx.md) has the steps, and the defaults of nginx's class.

This page is rendered from `src/k8s/translate/nginx/table`. To regenerate it, run
`UPDATE_DOCS=1 cargo test --lib the_page_follows_the_table`.

## Served

Each compiles to a route setting, and `splitway.io/SETTING` beats it. A Secret is `name`, or
`namespace/name` in the Ingress's own namespace. A blank annotation counts as none.

An invalid guard closes the route, and so does a Secret that cannot be used. An invalid `use-regex`,
`server-alias` or `from-to-www-redirect` is ignored. Any other keeps its last good value.

| Annotation | Setting | Against nginx | Notes |
|---|---|---|---|
";

const OF_CLASS: &str = "
## Served for ingress-nginx's class

On an Ingress of any other class, each of these is as the later sections say.

| Annotation | Notes |
|---|---|
";

const SNIPPETS: &str = "
### Snippets

A snippet is compiled, and runs in nginx's order: before the redirect to HTTPS and before the guards. One with any
other directive or variable closes its route, or as a `server-snippet` its host. It may have 200 directives.

| Directives | Limits |
|---|---|
| `more_set_headers`, `more_clear_headers`, `more_set_input_headers`, `more_clear_input_headers` | No options |
| `add_header`, `proxy_set_header`, `proxy_hide_header`, `server_tokens off` | `Connection`, `Upgrade` and `Content-Length` stay the proxy's, and `Host` the request's. A forwarding header is replaced, where nginx would send two |
| `proxy_redirect`, `proxy_cookie_domain`, `proxy_cookie_path` | |
| `return` | `444` is sent as a status, and then closes the connection. `allow`, `deny` and `default_type` may stand beside it |
| `rewrite` | Only as a redirect |
| `if` | A variable alone, or with `=`, `!=`, `~`, `~*`, `!~` or `!~*` |
| `location` | In a `server-snippet`, and with a `return` for every request |

The variables are `$1` to `$9`, `$scheme`, `$pass_access_scheme`, `$host`, `$server_name`, `$best_http_host`,
`$server_port`, `$request_uri`, `$escaped_request_uri`, `$uri`, `$args`, `$query_string`, `$is_args`, `$request_method`,
`$remote_addr`, `$proxy_add_x_forwarded_for`, `$req_id`, `$request_id`, `$http_NAME`, `$cookie_NAME`, `$arg_NAME`,
`$namespace` and `$ingress_name`. An Ingress with one backend has `$service_name` and `$service_port` too.
";

const UNSERVED: [(Support, &str, &str); 3] = [
    (Support::Meaningless, "No meaning here", "One `IgnoredAnnotation` Event lists these."),
    (
        Support::Unsupported,
        "Not supported",
        "The route is served without these, and each gets an `UnsupportedAnnotation` Event. An annotation\n\
         that ingress-nginx does not have either gets an `IgnoredAnnotation` Event.",
    ),
    (
        Support::UnsupportedGuard,
        "These close the route",
        "The route answers 503 and gets a `RouteClosed` Event, unless `--ignore-annotation` lists the\n\
         annotation. The same goes for an unknown one that starts like a guard, as `auth-*` and `limit-*`\n\
         do, or that nearly spells one.",
    ),
];

fn render() -> Result<String, std::fmt::Error> {
    let mut page = INTRODUCTION.to_owned();
    for row in ROWS.iter().filter(|row| matches!(row.support, Support::Same | Support::Differs)) {
        let setting = match (row.setting.map_or("", Setting::key), row.part) {
            ("", _) => String::new(),
            (setting, "") => format!("`{setting}`"),
            (setting, part) => format!("`{setting}.{part}`"),
        };
        writeln!(page, "| `{}` | {setting} | {:?} | {} |", row.name, row.support, row.note)?;
    }

    page.push_str("\n### Variables\n\nURLs and `upstream-hash-by` take these. Any other makes the annotation invalid.\n\n");
    page.push_str("| nginx | Splitway |\n|---|---|\n");
    for same in NAMED.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<_> = same.iter().map(|(name, _)| format!("`${name}`")).collect();
        writeln!(page, "| {} | `${{{}}}` |", names.join(", "), same[0].1)?;
    }
    for (name, piece) in [("http", "header"), ("cookie", "cookie"), ("arg", "query")] {
        writeln!(page, "| `${name}_NAME` | `${{{piece}:NAME}}` |")?;
    }

    page.push_str(OF_CLASS);
    for (row, note) in ROWS.iter().filter_map(|row| Some((row, row.for_class?))) {
        writeln!(page, "| `{}` | {note} |", row.name)?;
    }
    page.push_str(SNIPPETS);

    for (support, title, text) in UNSERVED {
        writeln!(page, "\n## {title}\n\n{text}\n\n| Annotation | Notes |\n|---|---|")?;
        let rows: Vec<_> = ROWS.iter().filter(|row| row.support == support).collect();
        for same in rows.chunk_by(|a, b| (a.note, a.harmless) == (b.note, b.harmless)) {
            let names: Vec<_> = same.iter().map(|row| format!("`{}`", row.name)).collect();
            let harmless = match same[0].harmless {
                "" => String::new(),
                value => format!(". `{value}` is accepted"),
            };
            writeln!(page, "| {} | {}{harmless} |", names.join(", "), same[0].note)?;
        }
    }
    Ok(page)
}

#[test]
fn the_page_follows_the_table() {
    let page = render().unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let stored = std::fs::read_to_string(PAGE).unwrap();
    assert!(stored == page, "{PAGE} is out of date: run this test with UPDATE_DOCS=1");
}

#[test]
fn each_row_has_its_own_name_and_a_real_setting() {
    assert_eq!(ROWS.iter().map(|row| row.name).collect::<BTreeSet<_>>().len(), ROWS.len());
    for row in ROWS {
        assert_eq!(row.parse.is_some(), row.setting.is_some(), "{}", row.name);
    }
}
