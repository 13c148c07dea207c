//! A backend that answers with its version, and reports the value of each order.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::routing::post;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::time::sleep;

/// It fails the share `failing` of its requests.
pub(super) async fn spawn(version: &'static str, failing: f64) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let greet = async move || {
        let fails = rand::random_bool(failing);
        let status = if fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
        (status, [("x-demo-version", version)], format!("Hello from {version}\n"))
    };
    let order = async || [("x-splitway-goal", format!("order={}", rand::random_range(20..80)))];
    tokio::spawn(serve(listener, Router::new().route("/shop/order", post(order)).fallback(greet)));
    Ok(address)
}

async fn serve(listener: TcpListener, router: Router) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
