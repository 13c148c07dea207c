//! The control socket in the state directory, and its client: one line of JSON in, and one out.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixSocket, UnixStream};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::control::SharedControl;
use crate::model::did_you_mean;
use crate::rollout::{Order, Phase, Status};
use crate::table::Live;

pub(super) const FILE: &str = "control.sock";
const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: u64 = 4096;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    Status {},
    Order { rollout: String, order: Order },
}

#[derive(Default, Deserialize, Serialize)]
struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    rollouts: Option<Vec<Status>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Asks the process that judges the rollouts of this directory. It blocks.
pub(crate) fn statuses(state_dir: &Path) -> Result<Vec<Status>, String> {
    Ok(ask(state_dir, &Request::Status {})?.rollouts.unwrap_or_default())
}

/// Hands an order over, and blocks meanwhile. What becomes of it appears in `Status::answer`.
pub(crate) fn send(state_dir: &Path, name: &str, order: Order) -> Result<(), String> {
    ask(state_dir, &Request::Order { rollout: name.to_owned(), order }).map(drop)
}

fn ask(state_dir: &Path, request: &Request) -> Result<Reply, String> {
    let exchange = || -> io::Result<Reply> {
        let mut stream = at_socket(state_dir, |path| net::UnixStream::connect(path))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(&line(request)?)?;
        let mut reply = String::new();
        io::BufReader::new(stream).read_line(&mut reply)?;
        Ok(serde_json::from_str(&reply)?)
    };
    let path = state_dir.join(FILE);
    let path = path.display();
    let mut reply = exchange().map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            format!("no proxy with a rollout listens at {path}")
        }
        ErrorKind::PermissionDenied => format!("only the proxy's own user may use {path}"),
        ErrorKind::WouldBlock => format!("{path} did not answer within {TIMEOUT:?}"),
        _ => format!("cannot ask the proxy at {path}: {error}"),
    })?;
    reply.error.take().map_or(Ok(reply), Err)
}

/// Only for the holder of the directory's lock, who knows that a socket found there is dead.
pub(super) fn bind(state_dir: &Path) -> io::Result<UnixListener> {
    let path = state_dir.join(FILE);
    let _ = fs::remove_file(&path);
    let socket = UnixSocket::new_stream()?;
    at_socket(state_dir, |path| socket.bind(path))?;
    // Nobody can connect before `listen`, so the umask opens no window.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(128)
}

pub(super) async fn serve(listener: &UnixListener, control: &SharedControl, live: &Arc<Live>) -> ! {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                spawn_local(timeout(TIMEOUT, converse(stream, control.clone(), live.clone())));
            }
            // Out of descriptors, most likely.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(
    mut stream: UnixStream,
    control: SharedControl,
    live: Arc<Live>,
) -> io::Result<()> {
    let mut request = Vec::new();
    BufReader::new((&mut stream).take(LONGEST_REQUEST)).read_until(b'\n', &mut request).await?;
    let reply = answer(&request, &control, &live)
        .unwrap_or_else(|error| Reply { error: Some(error), ..Reply::default() });
    stream.write_all(&line(&reply)?).await
}

fn answer(request: &[u8], control: &SharedControl, live: &Live) -> Result<Reply, String> {
    let rollouts = live.rollouts.load();
    match serde_json::from_slice(request).map_err(|error| format!("not a request: {error}"))? {
        Request::Status {} => {
            let all = rollouts.values().map(|status| Status::clone(status));
            Ok(Reply { rollouts: Some(all.collect()), ..Reply::default() })
        }
        Request::Order { rollout, order } => match rollouts.get_key_value(&*rollout) {
            Some((name, status)) if status.phase == Phase::Blocked => {
                Err(format!("rollout `{name}` is blocked: mend or delete its state first"))
            }
            Some((name, _)) => {
                control.borrow_mut().order(name, Some(order));
                Ok(Reply::default())
            }
            None => {
                let advice = did_you_mean(&rollout, rollouts.keys().map(|name| &**name));
                Err(format!("unknown rollout {rollout:?}: {advice}"))
            }
        },
    }
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// A socket's address holds about 100 bytes. Linux has a short name for any open directory.
fn at_socket<T>(state_dir: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = state_dir.join(FILE);
    if !cfg!(target_os = "linux") || net::SocketAddr::from_pathname(&path).is_ok() {
        return act(&path);
    }
    let directory = File::open(state_dir)?;
    act(Path::new(&format!("/proc/self/fd/{}/{FILE}", directory.as_raw_fd())))
}
