//! A real nginx, on a Unix socket.

use std::process::Command;

use tokio::net::UnixStream;

use super::{Dir, Process, eventually};

pub struct Nginx {
    dir: Dir,
    _process: Process,
}

impl Nginx {
    /// `http` is the inside of that block. `{root}` in it is a directory of nginx's own, and `{listen}`
    /// the directive for each `server`.
    pub fn start(http: &str) -> Self {
        let dir = Dir::new();
        let root = dir.root().display().to_string();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {root}/{kind};"))
            .concat();
        let http = http.replace("{listen}", "listen unix:{root}/socket;").replace("{root}", &root);
        // One process, so that killing it leaves nothing behind. `user` only stops nginx, when run as
        // root, from giving its files to an account that may not exist.
        let config = format!(
            "daemon off; master_process off; user root root; pid {root}/pid; events {{}}
             http {{ access_log off; {temporary} {http} }}"
        );
        let file = dir.write("nginx.conf", &config);
        let _process = Process::spawn(Command::new("nginx").args(["-e", "stderr", "-c"]).arg(file));
        Self { dir, _process }
    }

    pub async fn connect(&self) -> UnixStream {
        eventually("nginx", async || UnixStream::connect(self.dir.path("socket")).await.ok()).await
    }
}
