//! Where the other replicas can reach this one.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use kube::Config;
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::OnceCell;

use crate::net::listen;

pub(super) struct Advertised {
    bound: SocketAddr,
    ip: OnceCell<IpAddr>,
}

impl Advertised {
    pub(super) fn bind(mut wanted: SocketAddr) -> io::Result<(TcpListener, Self)> {
        let mut ip = Some(wanted.ip());
        if wanted.ip().is_unspecified() {
            ip = std::env::var("POD_IP").ok().and_then(|ip| ip.parse().ok());
            wanted.set_ip(ip.map_or(wanted.ip(), any_of_family));
        }
        let listener = listen::bind(wanted)?;
        let bound = listener.local_addr()?;
        Ok((listener, Self { bound, ip: OnceCell::new_with(ip) }))
    }

    pub(super) async fn get(&self) -> Result<SocketAddr, String> {
        let ip = self.ip.get_or_try_init(|| self.towards_api_server()).await.map_err(|error| {
            format!("cannot tell this replica's address ({error}): set POD_IP or `--peer`")
        })?;
        Ok(SocketAddr::new(*ip, self.bound.port()))
    }

    async fn towards_api_server(&self) -> io::Result<IpAddr> {
        let config = Config::infer().await.map_err(io::Error::other)?;
        let url = config.proxy_url.unwrap_or(config.cluster_url);
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let servers = lookup_host((host, url.port_u16().unwrap_or(443))).await?;
        let mut servers = servers.filter(|server| server.is_ipv4() || self.bound.is_ipv6());
        servers.find_map(|server| source_for(server).ok()).ok_or_else(|| {
            io::Error::other(format!("{} has no route to the API server", self.bound.ip()))
        })
    }
}

/// Connecting a UDP socket chooses a route, and sends nothing.
fn source_for(destination: SocketAddr) -> io::Result<IpAddr> {
    let socket = UdpSocket::bind((any_of_family(destination.ip()), 0))?;
    socket.connect(destination)?;
    Ok(socket.local_addr()?.ip())
}

fn any_of_family(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}
