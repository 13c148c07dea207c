//! `[[notify]]`

use std::sync::{Arc, Mutex};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use super::rig::*;
use crate::support::*;

side_by_side!(
    people_are_told,
    [each_chat_hears_of_each_turn_and_none_holds_the_release, a_bad_target_is_refused]
);

/// Markup and a mention, for each of the chats.
const REVISION: &str = "<!channel>@everyone*[x](y)*&";

async fn each_chat_hears_of_each_turn_and_none_holds_the_release() {
    let posts = Arc::<Mutex<Vec<(String, Value)>>>::default();
    let log = posts.clone();
    let chat = Backend::start("chat", move |request: Request<Incoming>| {
        let log = log.clone();
        async move {
            let path = request.uri().path().to_owned();
            let body = request.into_body().collect().await.unwrap().to_bytes();
            log.lock().unwrap().push((path.clone(), serde_json::from_slice(&body).unwrap()));
            let tries = log.lock().unwrap().iter().filter(|(own, _)| *own == path).count();
            let status = match &*path {
                "/hangs" => std::future::pending().await,
                "/s3cret" => 404,
                "/discord" if tries == 1 => 429,
                _ => 200,
            };
            Response::builder().status(status).body(full("")).unwrap()
        }
    })
    .await;
    let (url, dir, servers) =
        (format!("http://{}", chat.address), Dir::new(), Servers::start().await);
    dir.write("chat.url", &format!("\u{feff}{url}/s3cret\r\n"));
    let chats = ["slack", "Teams", "discord", "json"]
        .map(|it| format!("[[notify]]\nurl = '{url}/{it}'\nformat = '{it}'\n"));
    let targets = format!(
        "[[notify]]\nurl = '{url}/hangs'\n{}[[notify]]\nurl_file = 'chat.url'",
        chats.concat()
    );
    let route = |settings: &str| format!("backend = 'v1'\nrollout = {{ {settings} }}\n{targets}");
    let first = format!(
        "to = 'v2', revision = '{REVISION}', min_step = '0s', steps = [{{ weight = 5, approve = true }}]"
    );
    let rig =
        Rig { proxy: Proxy::launch_in(dir).start(&servers.file(&route(&first))).await, servers };

    rig.reaches("awaiting_approval").await;
    rig.order("resume").await;
    rig.reaches("promoted").await;
    rig.order("undo").await;
    rig.edit(&route("to = 'v3', deadline = '6s', ready_threshold = 5")).await;

    let of = |path: &str| {
        let posts = posts.lock().unwrap();
        Vec::from_iter(posts.iter().filter(|(own, _)| own == path).map(|(_, body)| body.clone()))
    };
    until("every message", async || {
        ["/slack", "/Teams", "/discord", "/json"].iter().all(|it| of(it).len() >= 7)
    })
    .await;
    let events =
        Vec::from_iter(of("/json").iter().map(|it| it["event"].as_str().unwrap().to_owned()));
    assert_eq!(
        events.join(" "),
        "started awaiting_approval promoted rolled_back started stuck rolled_back"
    );
    assert!(says(&of("/json")[1]["text"], "splitway rollout resume shop --config"));

    let (slack, teams, discord) = (&of("/slack")[0], &of("/Teams")[0], &of("/discord")[1]);
    assert!(
        says(&slack["text"], "&lt;!channel&gt;@everyone*[x](y)*&amp;") && slack["mrkdwn"] == false,
        "{slack}"
    );
    let run = &teams["attachments"][0]["content"]["body"][0]["inlines"][0];
    assert!(run["type"] == "TextRun" && says(&run["text"], REVISION), "{teams}");
    assert!(says(&discord["content"], r"\<!channel\>\@everyone\*\[x\](y)\*&"), "{discord}");
    assert_eq!(discord["allowed_mentions"]["parse"], Value::Array(Vec::new()));

    let problems = rig.proxy.routes().await["problems"].to_string();
    assert!(
        problems.contains("404") && !problems.contains("s3cret") && !rig.has_logged("s3cret"),
        "{problems}"
    );
}

async fn a_bad_target_is_refused() {
    let dir = Dir::new();
    dir.write("chat.url", "hooks.test/s3cret");
    for (target, words) in [
        ("format = 'slack'", "add `url` or `url_file`"),
        ("url_file = 'chat.url'", "does not hold one"),
        ("url = 'http://chat.test'\nformat = 'slak'", "did you mean"),
    ] {
        let file = dir.write(
            "splitway.toml",
            &format!("{}\n[[notify]]\n{target}", shop_at(&[Port::closed().address])),
        );
        let output = run(splitway(&["check"]).arg(file)).await;
        assert!(output.stderr.contains(words) && !output.stderr.contains("s3cret"), "{output:?}");
    }
}
