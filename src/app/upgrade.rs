//! Replaces the process with a new one, while its ports stay open.
//!
//! The old process runs its own command line again, with one end of a socket pair as standard input.
//! Over that pair, in lines of JSON:
//!
//! 1. The old one offers its listening sockets, and goes on serving and judging.
//! 2. The new one reads the file and opens what it needs. It says `prepared`, or why it `failed`.
//! 3. The old one stops judging, and says `yours`.
//! 4. The new one takes the state directory's lock, starts its workers, and says `ready`.
//! 5. The old one stops accepting, and drains.
//!
//! The two are different releases, so these messages may only gain fields, or else need a new
//! [`VERSION`].

mod predecessor;
mod successor;

use serde::{Deserialize, Serialize};

pub(super) use self::predecessor::{Predecessor, detach};
pub(super) use self::successor::hand_over;
use super::sockets::Role;

const VERSION: u32 = 1;
/// Tells a process that it is a part of an upgrade, and which: [`DETACH`] or [`TAKE_OVER`].
const VARIABLE: &str = "SPLITWAY_UPGRADE";
const DETACH: &str = "detach";
const TAKE_OVER: &str = "take-over";
const MOST_SOCKETS: usize = 64;

/// Its descriptors come with it, in the same order.
#[derive(Deserialize, Serialize)]
struct Offer {
    version: u32,
    sockets: Vec<Offered>,
}

#[derive(Deserialize, Serialize)]
struct Offered {
    role: Role,
    is_activated: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "step", rename_all = "lowercase")]
enum Message {
    Started { pid: u32 },
    Prepared,
    Failed { why: String },
    Yours,
    Ready,
}

fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(message)?, b"\n".to_vec()].concat())
}

/// This process's command line. It names the program as it was named at first, and not the file that
/// is running, so that a new binary in its place, or behind its symbolic link, is found.
fn same_command(part: &str) -> std::process::Command {
    let mut words = std::env::args_os();
    let mut command = std::process::Command::new(words.next().unwrap_or_default());
    command.args(words).env(VARIABLE, part);
    command
}
