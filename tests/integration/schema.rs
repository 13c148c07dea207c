//! `splitway schema`, used as an editor uses it. `src/config/schema` holds it against the parser.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

fn files(directory: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|its| its == extension)).collect()
}

/// The example files, and the examples in the docs that are not just a part of a route.
fn examples() -> Vec<String> {
    let read = |path| fs::read_to_string(path).unwrap();
    let whole = [files("config", "toml"), files("docker/example", "toml")].concat();
    let mut examples = Vec::from_iter(whole.into_iter().map(read));
    for page in [files(".", "md"), files("docs", "md")].concat().into_iter().map(read) {
        let blocks = page.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let has_section = |block: &&str| {
            block.lines().any(|line| line.starts_with('[') && !line.starts_with("[[routes."))
        };
        examples.extend(blocks.filter(has_section).map(str::to_owned));
    }
    examples
}

#[tokio::test]
#[ignore = "needs taplo; tests/run installs it"]
async fn every_example_fits_the_printed_schema() {
    let (dir, printed) = (Dir::new(), run(&mut splitway(&["schema"])).await.success());
    assert!(printed == fs::read_to_string("config/splitway.schema.json").unwrap().trim_end());
    dir.write("splitway.schema.json", &printed);
    let add = |name: &str, text: &str| {
        dir.write(name, &format!("#:schema ./splitway.schema.json\n{text}"))
    };
    let check = async || run(Command::new("taplo").arg("check").current_dir(dir.root())).await;

    let examples = examples();
    assert!(examples.len() > 15);
    for (index, example) in examples.iter().enumerate() {
        add(&format!("{index}.toml"), example);
    }
    check().await.success();

    add("typo.toml", "[routes.shop]\nstiky = 'ip'");
    let refused = check().await;
    assert!(refused.code == Some(1) && refused.stderr.contains("'stiky'"), "{refused:?}");
}
