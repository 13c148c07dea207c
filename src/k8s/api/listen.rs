//! Accepts the connections of the control plane and of other replicas.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::sleep;

pub(crate) const MOST_CONNECTIONS: usize = 64;
/// An error such as a lack of file descriptors would come straight back.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

/// Gives each connection a task. The oldest makes room, so that idle ones cannot keep a caller out.
pub(crate) async fn accept<F: Future<Output = ()> + 'static>(
    listener: TcpListener,
    converse: impl Fn(TcpStream) -> F,
) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => open.push_back(spawn_local(converse(stream))),
            Err(error) => {
                let address = listener.local_addr().ok().map(tracing::field::display);
                tracing::warn!(address, %error, "cannot accept a connection");
                sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        open.retain(|task| !task.is_finished());
        let excess = open.len().saturating_sub(MOST_CONNECTIONS);
        open.drain(..excess).for_each(|task| task.abort());
        yield_now().await;
    }
}
