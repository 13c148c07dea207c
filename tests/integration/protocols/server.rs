//! A backend that speaks either protocol, plain or over TLS.

use std::convert::Infallible;
use std::net::SocketAddr;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::support::*;

/// The protocols of a client and of a backend.
pub const PAIRINGS: [(Protocol, Protocol); 4] = [
    (Protocol::Http1, Protocol::Http1),
    (Protocol::Http1, Protocol::Http2),
    (Protocol::Http2, Protocol::Http1),
    (Protocol::Http2, Protocol::Http2),
];

pub async fn serve<S, H, F>(stream: S, protocol: Protocol, handler: H)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    H: Fn(Request<Incoming>) -> F,
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let io = TokioIo::new(stream);
    let service = service_fn(move |request| {
        let answer = handler(request);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let _ = match protocol {
        Protocol::Http1 => http1::Builder::new().serve_connection(io, service).await,
        Protocol::Http2 => {
            http2::Builder::new(TokioExecutor::new()).serve_connection(io, service).await
        }
    };
}

/// A file that sends every request to this endpoint, with further settings of the backend.
pub fn config(endpoint: SocketAddr, protocol: Protocol, settings: &str) -> String {
    let protocol = if protocol == Protocol::Http2 { "http2" } else { "http1" };
    format!(
        "[routes.shop]\nbackend = 'v1'\n\
         [backends.v1]\nendpoints = '{endpoint}'\nprotocol = '{protocol}'\n{settings}\n"
    )
}

/// A backend with this handler, and a proxy in front of it.
pub async fn proxied<H, F>(protocol: Protocol, handler: H) -> (RawBackend, Proxy)
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let backend = RawBackend::scripted(move |wire| serve(wire.0, protocol, handler.clone())).await;
    let proxy = Proxy::start(&config(backend.address, protocol, "")).await;
    (backend, proxy)
}

/// A backend that the test plays by hand, and a proxy in front of it.
pub async fn by_hand(protocol: Protocol) -> (RawBackend, Proxy) {
    let backend = RawBackend::start().await;
    let proxy = Proxy::start(&config(backend.address, protocol, "")).await;
    (backend, proxy)
}

/// Sends a request by hand, and returns the client's end and the backend's.
pub async fn both_ends(backend: &RawBackend, proxy: &Proxy, request: &str) -> (Wire, Wire) {
    let mut client = Wire::connect(proxy.address("http")).await;
    client.send(request).await;
    (client, backend.accept().await)
}

pub async fn client(proxy: &Proxy, protocol: Protocol) -> Client {
    Client::plain(proxy.address("http"), protocol).await
}

/// As `echo`, but only once the request is whole, and with its version.
pub async fn report(request: Request<Incoming>) -> Response<Body> {
    let version = format!("{:?}", request.version());
    let (mut head, body) = echo(request).await.into_parts();
    head.headers.insert("x-echo-version", version.parse().unwrap());
    Response::from_parts(head, full(body.collect().await.unwrap().to_bytes()))
}
