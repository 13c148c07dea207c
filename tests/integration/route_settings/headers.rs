//! Setting, adding and removing headers.

use crate::support::*;

const EDITS: &str =
    "{ set = { X-Set = 'new', x-fresh = 'new' }, add = { x-add = 'new' }, remove = ['X-Gone'] }";
const OWN: &[(&str, &str)] = &[
    ("x-set", "a"),
    ("x-set", "b"),
    ("x-add", "a"),
    ("x-gone", "a"),
    ("x-gone", "b"),
    ("x-other", "a"),
];

fn request() -> Call {
    OWN.iter().fold(get("/"), |call, (name, value)| call.header(name, value))
}

/// The values that `EDITS` concerns, of the headers named with this prefix.
fn values(answer: &Answer, prefix: &str) -> [String; 5] {
    ["x-set", "x-fresh", "x-add", "x-gone", "x-other"]
        .map(|name| answer.all(&format!("{prefix}{name}")).join(", "))
}

const EDITED: [&str; 5] = ["new", "new", "a, new", "", "a"];
const UNTOUCHED: [&str; 5] = ["a, b", "", "a", "a, b", "a"];

#[tokio::test]
async fn request_headers_are_edited_on_the_way_in_only() {
    let backend = Backend::with_headers("v1", OWN).await;
    let proxy = Proxy::start(&format!("{}request_headers = {EDITS}", backend.config())).await;
    for protocol in Protocol::ALL {
        let answer = Client::plain(proxy.address("http"), protocol).await.send(request()).await;
        assert_eq!(values(&answer, "x-echo-"), EDITED);
        assert_eq!(values(&answer, ""), UNTOUCHED);
    }
}

#[tokio::test]
async fn response_headers_are_edited_on_the_way_out_only() {
    let backend = Backend::with_headers("v1", OWN).await;
    let proxy = Proxy::start(&format!("{}response_headers = {EDITS}", backend.config())).await;
    let answer = proxy.send(request()).await;
    assert_eq!(values(&answer, ""), EDITED);
    assert_eq!(values(&answer, "x-echo-"), UNTOUCHED);
}

#[tokio::test]
async fn a_client_cannot_take_a_set_header_away_by_naming_it_in_connection() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&format!("{}request_headers = {EDITS}", backend.config())).await;
    let answer = proxy.send(get("/").header("connection", "x-set")).await;
    assert_eq!(answer.echoed("x-set"), Some("new"));
}

#[tokio::test]
async fn a_removed_header_still_chooses_the_variant() {
    let backends = Pair::start().await;
    let settings = "overrides = [{ header = 'x-beta', to = 'v2' }]\n\
                    request_headers = { remove = ['x-beta'] }";
    let proxy = Proxy::start(&backends.split(1, 0, settings)).await;
    let answer = proxy.send(get("/").header("x-beta", "1")).await;
    assert_eq!((answer.backend(), answer.echoed("x-beta")), ("v2", None));
}

#[tokio::test]
async fn a_header_is_added_once_however_often_the_request_is_tried() {
    let (port, backend) = (Port::closed(), Backend::echo("v2").await);
    let route = "[routes.shop]\nsplit = { down = 1e9, v2 = 1e-9 }\n";
    let backends = backend_at("down", &[port.address]) + &backend.toml();
    let proxy = Proxy::start(&format!("{backends}{route}request_headers = {EDITS}")).await;
    assert_eq!(values(&proxy.send(request()).await, "x-echo-"), EDITED);
}
