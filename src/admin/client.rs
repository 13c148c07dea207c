//! Reads the admin port of a running proxy.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Question, api};
use crate::{experiment, rollout};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY: usize = 256 << 20;

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Client {
    address: SocketAddr,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum ClientError {
    #[error("cannot reach a proxy at {0}")]
    #[diagnostic(help("start one with `splitway run`, or give its admin address with `--admin`"))]
    Unreachable(SocketAddr, #[source] io::Error),
    #[error("{0} did not answer within {TIMEOUT:?}")]
    TimedOut(SocketAddr),
    #[error("{0} does not answer like Splitway's admin port")]
    #[diagnostic(help("give the address of `admin` under `[listen]`, not of `http` or `metrics`"))]
    Unexpected(SocketAddr, #[source] Cause),
}

impl Client {
    /// Takes a listening address too: a proxy on every interface is asked on loopback.
    pub(crate) fn new(mut address: SocketAddr) -> Self {
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        Self { address }
    }

    pub(crate) fn address(self) -> SocketAddr {
        self.address
    }

    pub(crate) async fn status(self) -> Result<api::Status, ClientError> {
        self.get(api::ROUTES).await
    }

    pub(crate) async fn rollouts(self) -> Result<Vec<rollout::Status>, ClientError> {
        self.get(api::ROLLOUTS).await.map(|api::Rollouts { rollouts }| rollouts)
    }

    pub(crate) async fn experiments(self) -> Result<Vec<experiment::Status>, ClientError> {
        self.get(api::EXPERIMENTS).await.map(|api::Experiments { experiments }| experiments)
    }

    pub(crate) async fn explain(
        self,
        question: &Question,
    ) -> Result<api::Explanation, ClientError> {
        self.get(&format!("{}?{}", api::EXPLAIN, question.to_query())).await
    }

    async fn get<T: DeserializeOwned>(self, path: &str) -> Result<T, ClientError> {
        let Self { address } = self;
        let exchange = async {
            let stream = TcpStream::connect(address).await;
            let stream = stream.map_err(|error| ClientError::Unreachable(address, error))?;
            self.read(stream, path).await.map_err(|cause| ClientError::Unexpected(address, cause))
        };
        timeout(TIMEOUT, exchange).await.unwrap_or(Err(ClientError::TimedOut(address)))
    }

    async fn read<T: DeserializeOwned>(self, stream: TcpStream, path: &str) -> Result<T, Cause> {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::get(path).header(HOST, self.address.to_string());
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("it answered {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), MAX_BODY).collect().await?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    }
}

impl ClientError {
    pub(crate) fn nothing_listens(&self) -> bool {
        matches!(self, Self::Unreachable(_, error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }
}
