//! `splitway completions`

use std::process::Command;

use crate::support::*;

#[tokio::test]
async fn bash_completes_commands_flags_values_and_paths() {
    let dir = Dir::new();
    dir.write("completions", &run(&mut splitway(&["completions", "bash"])).await.success());
    dir.write("my shop.toml", "");
    dir.write("edge.toml", "");
    dir.write("state/lock", "");
    dir.write("stale.txt", "");
    let lines = [
        ("ro\tpa\tshop", "rollout|pause|shop|"),
        ("run --log-f\tj\t", "run|--log-format|json|"),
        ("run --config my\t", "run|--config|my shop.toml|"),
        ("check ed\t", "check|edge.toml|"),
        ("rollout abort --state-dir st\t", "rollout|abort|--state-dir|state/|"),
        ("run --http ed\t", "run|--http|ed|"),
        ("completions z\t", "completions|zsh|"),
    ];
    // A function stands in for the program, and prints the words that the line ended up with.
    let typed = lines.map(|(keys, _)| format!("splitway {keys}\n")).concat();
    dir.write(
        "keys",
        &format!(". completions\nsplitway() {{ printf '%s|' \"$@\"; echo; }}\n{typed}"),
    );
    let mut shell = Command::new("setsid");
    shell.args(["--wait", "sh", "-c", "exec bash --norc -i <keys"]).current_dir(dir.root());
    shell.envs([("TERM", "xterm"), ("INPUTRC", "/dev/null"), ("HISTFILE", "")]);
    let printed = run(&mut shell).await.success();
    assert_eq!(Vec::from_iter(printed.lines()), lines.map(|(_, words)| words));
}

#[tokio::test]
async fn the_other_shells_get_scripts_of_their_own() {
    for (shell, mark) in [
        ("zsh", "#compdef splitway"),
        ("fish", "complete -c splitway"),
        ("elvish", "arg-completer[splitway]"),
        ("powershell", "Register-ArgumentCompleter"),
    ] {
        let script = run(&mut splitway(&["completions", shell])).await.success();
        assert!(script.contains(mark) && script.contains("state-dir"), "{shell}");
        assert!(!script.contains("\\u00"), "{shell} needs a control character");
    }
    let refused = run(&mut splitway(&["completions", "csh"])).await;
    assert!(refused.code == Some(2) && refused.stderr.contains("bash"), "{refused:?}");
}
