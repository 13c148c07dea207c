//! Listening on `[::]`, which means every address of both families, on any host.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

pub(crate) const BACKLOG: u16 = 4096;

/// Turns `[::]` into `0.0.0.0` if the kernel has no IPv6. Any other address stays as it is.
pub(crate) fn supported(address: SocketAddr) -> SocketAddr {
    let lacks_ipv6 = || {
        let socket = Socket::new(Domain::IPV6, Type::STREAM, None);
        socket.is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT))
    };
    match address.ip() == Ipv6Addr::UNSPECIFIED && lacks_ipv6() {
        true => (Ipv4Addr::UNSPECIFIED, address.port()).into(),
        false => address,
    }
}

/// Opens a port. `[::]` takes IPv4 too, whatever `net.ipv6.bindv6only` says.
pub(crate) fn open(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG.into())?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

/// Opens a port of the control thread.
pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::from_std(open(supported(address))?)
}
