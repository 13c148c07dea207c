//! `splitway completions`

use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;

use super::output::print;

pub(super) fn run(shell: Shell, command: Command) -> miette::Result<()> {
    // Given standard output itself, the generator would panic at a closed pipe.
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut with_hints(command), name, &mut script);
    print(&Vec::from_iter(String::from_utf8_lossy(&script).lines()))
}

fn with_hints(command: Command) -> Command {
    command.mut_args(with_hint).mut_subcommands(with_hints)
}

/// What the help calls a value says what to offer for it.
fn with_hint(arg: Arg) -> Arg {
    match arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        Some("FILE") => arg.value_hint(ValueHint::FilePath),
        Some("DIR") => arg.value_hint(ValueHint::DirPath),
        Some(_) if arg.get_action().takes_values() => arg.value_hint(ValueHint::Other),
        _ => arg,
    }
}
