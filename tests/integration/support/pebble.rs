//! Pebble, Let's Encrypt's ACME server for tests.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tokio::net::{TcpStream, UdpSocket};

use super::{Certificate, Client, Dir, Port, Process, Protocol, get, until};

/// An authority for which every name leads to 127.0.0.1. A restart makes it forget all accounts.
pub struct Pebble {
    pub process: Option<Process>,
    dir: Dir,
    ports: [Port; 2],
    resolver: SocketAddr,
}

impl Pebble {
    /// It validates on these ports, and its certificates last so many seconds.
    pub async fn start(http: SocketAddr, tls: SocketAddr, lifetime: u32) -> Self {
        let (dir, ports) = (Dir::new(), [Port::closed(), Port::closed()]);
        Self::configure(
            &dir,
            ports.each_ref().map(|it| it.address),
            [http.port(), tls.port()],
            lifetime,
        );
        let resolver = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let mut pebble =
            Self { process: None, dir, ports, resolver: resolver.local_addr().unwrap() };
        tokio::spawn(resolve_to_loopback(resolver));
        pebble.restart().await;
        pebble
    }

    /// Writes `pebble.json`, and `ca.pem` by which to trust it.
    pub fn configure(
        dir: &Dir,
        [api, management]: [SocketAddr; 2],
        [http, tls]: [u16; 2],
        lifetime: u32,
    ) {
        Certificate::new(&["127.0.0.1"]).write(dir, "pebble");
        dir.write("ca.pem", &Certificate::authority_pem());
        let config = json!({"pebble": {
            "listenAddress": api, "managementListenAddress": management,
            "certificate": dir.path("pebble.crt"), "privateKey": dir.path("pebble.key"),
            "httpPort": http, "tlsPort": tls, "certificateValidityPeriod": lifetime,
        }});
        dir.write("pebble.json", &config.to_string());
    }

    pub async fn restart(&mut self) {
        self.process = None;
        let mut command = Command::new("pebble");
        command
            .args(["-strict", "-dnsserver", &self.resolver.to_string(), "-config"])
            .arg(self.dir.path("pebble.json"));
        command.envs([
            ("PEBBLE_VA_NOSLEEP", "1"),
            ("PEBBLE_WFE_NONCEREJECT", "0"),
            ("PEBBLE_AUTHZREUSE", "0"),
        ]);
        self.process = Some(Process::spawn(&mut command));
        for port in &self.ports {
            until("Pebble to listen", async || TcpStream::connect(port.address).await.is_ok())
                .await;
        }
    }

    /// The section that makes a proxy ask it.
    pub fn toml(&self) -> String {
        let (address, ca) = (self.ports[0].address, self.dir.path("ca.pem"));
        format!(
            "[acme]\nemail = 'ops@shop.test'\ndirectory = 'https://{address}/dir'\nca = {ca:?}\n"
        )
    }

    /// A file with the root of what it issues until it restarts.
    pub async fn root(&self) -> PathBuf {
        let mut client = Client::tls(self.ports[1].address, "127.0.0.1", Protocol::Http1).await;
        fs::write(self.dir.path("root.pem"), client.send(get("/roots/0")).await.body).unwrap();
        self.dir.path("root.pem")
    }

    /// How many lines of its log have this text.
    pub fn logged(&self, text: &str) -> usize {
        self.process.iter().flat_map(|it| it.stdout.all()).filter(|it| it.contains(text)).count()
    }
}

async fn resolve_to_loopback(socket: UdpSocket) {
    const RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1];
    let mut query = [0; 512];
    while let Ok((length, asker)) = socket.recv_from(&mut query).await {
        let mut answer = query[..length].to_vec();
        answer[2] |= 0x80;
        if answer.ends_with(&[0, 1, 0, 1]) {
            answer[7] = 1;
            answer.extend(RECORD);
        }
        socket.send_to(&answer, asker).await.unwrap();
    }
}
