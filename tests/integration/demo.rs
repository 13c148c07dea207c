//! A new user's first minute.

use std::fs;
use std::process::Command;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::support::*;

/// The demo prefers fixed ports, so two that start at once could both find them free.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// Starts the demo away from the checkout, with its temporary files where they get cleaned up.
fn start(dir: &Dir, seconds: &str) -> Process {
    let mut command = splitway(&["demo", "--seconds", seconds]);
    Process::spawn(command.current_dir(dir.root()).env("TMPDIR", dir.root()))
}

async fn printed(demo: &Process, label: &str) -> String {
    demo.stdout.find(label, |line| line.strip_prefix(label).map(str::to_owned)).await
}

#[tokio::test]
async fn the_demo_shows_a_split_and_ends_by_itself() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let dir = Dir::new();
    let text = start(&dir, "2").finish().await.success().to_lowercase();
    assert!(["wanted", "observed", "%"].iter().all(|word| text.contains(word)), "{text}");
}

#[tokio::test]
async fn the_demo_promotes_its_good_release_rolls_back_its_bad_one_and_names_a_winner() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let dir = Dir::new();
    let mut demo = start(&dir, "90");
    let file = printed(&demo, "Edit: ").await;
    let said = |route, words| {
        demo.stdout.all().iter().any(|line| line.contains(route) && line.contains(words))
    };
    let are_over = async || {
        said("good:", "To commit")
            && said("bad:", "To try again")
            && said("checkout,", "`new` wins")
    };
    until_within(Duration::from_secs(60), "both rollouts and the experiment to end", are_over)
        .await;

    let watch = async |route| run(&mut splitway(&["rollout", "status", route, "-wc", &file])).await;
    watch("good").await.success();
    assert!(watch("bad").await.stderr.contains("rolled back"));

    demo.signal("INT").await;
    demo.finish().await.success();
    assert_eq!(fs::read_dir(dir.root()).unwrap().count(), 0);
}

#[tokio::test]
async fn the_demo_follows_edits_to_the_file_that_it_names() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let (dir, backend) = (Dir::new(), Backend::echo("mine").await);
    let mut demo = start(&dir, "60");
    let file = printed(&demo, "Edit: ").await;
    run(&mut splitway(&["check", &file])).await.success();

    // The demo's own traffic must reach a backend that the user adds to its split.
    let text = fs::read_to_string(&file).unwrap();
    let edited = text.replacen("\nsplit = {", "\nsplit = { mine = 900,", 1);
    assert_ne!(edited, text);
    fs::write(&file, edited + &backend.toml()).unwrap();
    until("traffic for the new backend", async || backend.requests() > 0).await;
    demo.stdout.containing("mine").await;

    demo.signal("INT").await;
    demo.finish().await.success();
}

#[tokio::test]
async fn the_demo_prints_the_address_of_its_page() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let dir = Dir::new();
    let demo = start(&dir, "60");
    let url: http::Uri = printed(&demo, "See:  ").await.parse().unwrap();
    let address = url.authority().unwrap().as_str().parse().unwrap();
    let mut client = Client::plain(address, Protocol::Http1).await;
    let page = client.send(get(url.path()).header("accept", "text/html")).await;
    assert!(page.text().contains("<title>Splitway</title>"), "{page:?}");
}

#[tokio::test]
#[ignore = "needs curl; tests/run installs it"]
async fn the_demos_curl_line_works_as_printed() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let dir = Dir::new();
    let demo = start(&dir, "60");
    let line = printed(&demo, "Try:  ").await;
    let answer = run(Command::new("sh").args(["-c", &line]).env("no_proxy", "*")).await.success();
    assert!(answer.contains("v1") || answer.contains("v2"), "{answer}");
}
