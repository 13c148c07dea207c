//! Opens a connection to an endpoint, and tells the endpoint's failures from this machine's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use rustix::io::Errno;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use super::{Endpoint, Failure};
use crate::model::SocketAddress;
use crate::net::{Descriptor, Tcp};
use crate::telemetry::Reason;

/// How long one family has before the other is tried beside it (RFC 8305, section 5).
const HEAD_START: Duration = Duration::from_millis(250);
/// Between attempts on a Unix socket whose queue is full.
const QUEUE_PAUSE: Duration = Duration::from_millis(5);

/// Of an endpoint with an address in each family, the one that worked last is tried first.
pub(super) async fn dial(endpoint: &Endpoint) -> Result<Tcp, Failure> {
    let (preferred, other) = endpoint.addresses();
    let Some(other) = other else { return dial_address(preferred).await };
    let mut first = pin!(dial_address(preferred));
    let second = pin!(async { dial_address(other).await.inspect(|_| endpoint.prefer(other)) });
    let (failure, last) = match timeout(HEAD_START, &mut first).await {
        Ok(Ok(tcp)) => return Ok(tcp),
        Ok(Err(failure)) => (failure, second.await),
        Err(_) => match select(first, second).await {
            Either::Left((Ok(tcp), _)) | Either::Right((Ok(tcp), _)) => return Ok(tcp),
            Either::Left((Err(failure), second)) => (failure, second.await),
            Either::Right((Err(failure), first)) => (failure, first.await),
        },
    };
    // A shortage here may have hidden the one family that the endpoint listens on.
    last.map_err(|last| if last.reason == Reason::OutOfResources { last } else { failure })
}

async fn dial_address(address: SocketAddress) -> Result<Tcp, Failure> {
    let descriptor = Descriptor::count();
    let address = match address {
        SocketAddress::Ip(address) => address,
        SocketAddress::Unix(path) => {
            let connected = Box::pin(dial_unix(path)).await.map(|it| Tcp::new(it, descriptor));
            return connected.map_err(|error| Failure::of_socket(Reason::ConnectFailed, &error));
        }
    };
    let connected = TcpStream::connect(address).await.and_then(configure);
    connected.map(|tcp| Tcp::new(tcp, descriptor)).map_err(|error| {
        let ports_ran_out = match Errno::from_io_error(&error) {
            Some(Errno::ADDRINUSE) => true,
            Some(Errno::ADDRNOTAVAIL) => has_source_address_for(address),
            _ => false,
        };
        if ports_ran_out {
            Failure::new(Reason::OutOfResources, format!("no local port is free: {error}"))
        } else {
            Failure::of_socket(Reason::ConnectFailed, &error)
        }
    })
}

/// A connected stream is only read, written and spliced, which is the same for both families. So it
/// takes TCP's type, and no exchange has to tell them apart.
async fn dial_unix(path: &Path) -> io::Result<TcpStream> {
    loop {
        match UnixStream::connect(path).await {
            // Where TCP waits for room in the server's queue, a Unix socket fails at once.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(QUEUE_PAUSE).await,
            connected => return TcpStream::from_std(OwnedFd::from(connected?.into_std()?).into()),
        }
    }
}

fn configure(tcp: TcpStream) -> io::Result<TcpStream> {
    tcp.set_nodelay(true)?;
    // HTTP/2 pings would do the same, but gRPC servers hang up on clients that send them.
    SockRef::from(&tcp)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    // Without it a slow reader must take megabytes before a write can go on, and looks stalled.
    #[cfg(target_os = "linux")]
    SockRef::from(&tcp).set_tcp_notsent_lowat(256 << 10)?;
    Ok(tcp)
}

/// `EADDRNOTAVAIL` also means that this machine has no address of the endpoint's family, which does
/// make the endpoint unusable. Connecting a UDP socket sends nothing, and fails only in that case.
fn has_source_address_for(address: SocketAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0)).map_or(true, |socket| socket.connect(address).is_ok())
}
