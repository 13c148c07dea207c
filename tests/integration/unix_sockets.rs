//! Backends on Unix sockets.

use std::path::Path;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpStream, UnixSocket};
use tokio::task::JoinSet;

use crate::support::*;

/// Makes the backend listen at a path too, with room for one connection in its queue.
fn listen_at(path: &Path, backend: &Backend) {
    let socket = UnixSocket::new_stream().unwrap();
    socket.bind(path).unwrap();
    let (listener, address) = (socket.listen(0).unwrap(), backend.address);
    tokio::spawn(async move {
        while let Ok((mut unix, _)) = listener.accept().await {
            let mut tcp = TcpStream::connect(address).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut unix, &mut tcp).await });
        }
    });
}

#[tokio::test]
async fn a_socket_is_an_endpoint_like_any_other() {
    let (backend, dir) = (Backend::echo("v1").await, Dir::new());
    let socket = dir.path("shop.sock");
    let config = "[backends.v1]\nendpoints = 'unix:shop.sock'\nhealth_check.interval = '20ms'\n\
                  [routes.shop]\nbackend = 'v1'";
    let proxy = Proxy::launch_in(dir).start(config).await;
    proxy.metric_becomes(r#"splitway_backend_endpoints{state="unusable"}"#, 1.0).await;
    assert!(proxy.status().await.contains(&format!("down: unix:{}", socket.display())));

    listen_at(&socket, &backend);
    until("the socket to serve", async || proxy.send(get("/")).await.status == 200).await;
    let mut burst = JoinSet::new();
    for _ in 0..30 {
        let mut client = proxy.client().await;
        burst.spawn(async move { client.send(post("/", full(vec![7; 200_000]))).await });
    }
    for answer in burst.join_all().await {
        assert!(answer.status == 200 && answer.body == vec![7; 200_000], "{}", answer.status);
    }
}

#[tokio::test]
async fn a_path_that_cannot_be_one_is_refused_with_its_line() {
    let dir = Dir::new();
    let long = format!("unix:/{}", "a".repeat(200));
    for (endpoint, cause) in [
        ("/run/a.sock", "write \"unix:/run/a.sock\""),
        ("unix:", "has no path"),
        (&long, "cannot be a socket"),
    ] {
        let file = dir.write(
            "a.toml",
            &format!("routes.a.backend = 'a'\nbackends.a.endpoints = '{endpoint}'"),
        );
        let output = run(splitway(&["check"]).arg(file)).await;
        assert!(output.stderr.contains(cause) && output.stderr.contains("a.toml:2"), "{output:?}");
    }
}
