//! Backends whose behaviour a test changes while they serve.

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};

use crate::support::*;

#[derive(Clone, Copy)]
pub enum Reply {
    Status(u16),
    /// 200, with this `grpc-status` in the head.
    Grpc(u8),
    /// 200 and a message, with this `grpc-status` in the trailers.
    GrpcTrailer(u8),
    /// 200, with no body.
    Empty,
    /// 200, with nothing but what gzip makes of nothing.
    EmptyGzip,
    /// 200, with a body of this type.
    Typed(&'static str),
    /// 200, and the start of a body of no stated length.
    Unfinished,
    Hang,
    /// 200, after this long.
    Late(Duration),
    /// 200 at once, and a body of this type whose second part comes after a second.
    Trickling(&'static str),
    /// 302, to this place.
    Redirect(&'static str),
}

impl Reply {
    pub const OK: Self = Self::Status(200);
    pub const ERROR: Self = Self::Status(500);

    /// This for a share of requests, and 200 for the others.
    pub fn at_times(self, share: f64) -> Self {
        if rand::random_bool(share) { self } else { Self::OK }
    }

    async fn response(self) -> Response<Body> {
        let grpc = Response::builder().header("content-type", "application/grpc");
        let response = match self {
            Self::Status(status) => Response::builder().status(status).body(full("page")),
            Self::Empty => Response::builder().body(full("")),
            Self::EmptyGzip => {
                let body = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0";
                Response::builder().header("content-encoding", "gzip").body(full(&body[..]))
            }
            Self::Typed(kind) => {
                Response::builder().header("content-type", kind).body(full("page"))
            }
            Self::Grpc(code) => grpc.header("grpc-status", u16::from(code)).body(full("")),
            Self::GrpcTrailer(code) => {
                let trailers = [("grpc-status".parse().unwrap(), u16::from(code).into())];
                let (feed, body) = channel();
                feed.send(&[0; 5][..]);
                let body = body.with_trailers(async { Some(Ok(trailers.into_iter().collect())) });
                grpc.header("trailer", "grpc-status").body(body.boxed_unsync())
            }
            Self::Late(delay) => {
                tokio::time::sleep(delay).await;
                Response::builder().body(full("page"))
            }
            Self::Unfinished => {
                let start = stream::iter([Ok(Frame::data("page".into()))]);
                Response::builder()
                    .body(StreamBody::new(start.chain(stream::pending())).boxed_unsync())
            }
            Self::Trickling(kind) => {
                let parts = stream::iter([0, 1]).then(async |seconds| {
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    Ok(Frame::data("page".into()))
                });
                let body = StreamBody::new(parts).boxed_unsync();
                Response::builder().header("content-type", kind).body(body)
            }
            Self::Redirect(to) => {
                Response::builder().status(302).header("location", to).body(full(""))
            }
            Self::Hang => std::future::pending().await,
        };
        response.unwrap()
    }
}

struct Script {
    reply: Mutex<Box<dyn Fn(usize) -> Reply + Send>>,
    is_ready: AtomicBool,
}

impl Script {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let reply = match request.headers().get("x-user") {
            Some(user) => self.reply.lock().unwrap()(user.to_str().unwrap().parse().unwrap()),
            None if request.uri() == "/health" && !self.is_ready.load(Relaxed) => Reply::ERROR,
            None => Reply::OK,
        };
        let _ = request.into_body().collect().await;
        reply.response().await
    }
}

pub struct Server {
    name: &'static str,
    port: Port,
    script: Arc<Script>,
    backend: Option<Backend>,
    is_checked: bool,
}

impl Server {
    pub const HEALTH_CHECK: &str =
        "health_check = { path = '/health', interval = '200ms', timeout = '1m' }\n";

    pub async fn start(name: &'static str) -> Self {
        let script = Script { reply: Mutex::new(Box::new(|_| Reply::OK)), is_ready: true.into() };
        let (port, script) = (Port::closed(), Arc::new(script));
        let mut server = Self { name, port, script, backend: None, is_checked: false };
        server.open().await;
        server
    }

    pub async fn open(&mut self) {
        let script = self.script.clone();
        let handler = move |request| script.clone().answer(request);
        self.backend = Some(Backend::start_at(self.address(), self.name, handler).await);
    }

    pub async fn close(&mut self) {
        self.backend = None;
        until_refused(self.address()).await;
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    pub fn requests(&self) -> usize {
        self.backend.as_ref().unwrap().requests()
    }

    /// Sets what each user is answered.
    pub fn reply(&self, reply: impl Fn(usize) -> Reply + Send + 'static) {
        *self.script.reply.lock().unwrap() = Box::new(reply);
    }

    /// Sets whether it passes its health check, and gives it one in files written from now on.
    pub fn set_ready(&mut self, is_ready: bool) {
        self.is_checked = true;
        self.script.is_ready.store(is_ready, Relaxed);
    }

    pub fn toml(&self) -> String {
        let check = if self.is_checked { Self::HEALTH_CHECK } else { "" };
        backend_at(self.name, &[self.address()]) + check
    }
}

pub struct Servers {
    pub v1: Server,
    pub v2: Server,
    pub v3: Server,
    pub v4: Server,
}

impl Servers {
    pub async fn start() -> Self {
        Self {
            v1: Server::start("v1").await,
            v2: Server::start("v2").await,
            v3: Server::start("v3").await,
            v4: Server::start("v4").await,
        }
    }

    /// A file that ends with these further lines of the route `shop`.
    pub fn file(&self, route: &str) -> String {
        let backends = [&self.v1, &self.v2, &self.v3, &self.v4].map(Server::toml).concat();
        format!("{backends}[routes.shop]\nsticky = 'header:x-user'\n{route}\n")
    }
}
