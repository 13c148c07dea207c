//! Calls one replica.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::members::Member;
use super::server::{CASES, LARGEST_BODY, REPORTS, ROLLBACKS, SEAL};
use super::signing::Signer;
use crate::control::Cases;
use crate::rollout::{Reports, State};

/// How long a replica has to answer. The judge, which ticks each second, waits for it.
const LONGEST_ANSWER: Duration = Duration::from_millis(650);

type Failure = Box<dyn Error + Send + Sync>;

/// By the name of the rollout.
pub(super) type Rollbacks = BTreeMap<String, State>;

pub(super) async fn ask(signer: &Signer, member: &Member) -> Result<Reports, Failure> {
    Ok(serde_json::from_slice(&call(signer, member, REPORTS, Vec::new()).await?)?)
}

pub(super) async fn ask_as_deputy(
    signer: &Signer,
    member: &Member,
    cases: &Cases,
) -> Result<Reports, Failure> {
    Ok(serde_json::from_slice(&call(signer, member, CASES, serde_json::to_vec(cases)?).await?)?)
}

pub(super) async fn tell(
    signer: &Signer,
    member: &Member,
    rollbacks: &Rollbacks,
) -> Result<(), Failure> {
    call(signer, member, ROLLBACKS, serde_json::to_vec(rollbacks)?).await.map(drop)
}

async fn call(
    signer: &Signer,
    member: &Member,
    path: &str,
    body: Vec<u8>,
) -> Result<Bytes, Failure> {
    let answer = timeout(LONGEST_ANSWER, exchange(signer, member, path, body)).await;
    answer.unwrap_or_else(|_| Err("no answer in time".into()))
}

/// Signs the request and its body, and checks the signature of the answer.
async fn exchange(
    signer: &Signer,
    member: &Member,
    path: &str,
    body: Vec<u8>,
) -> Result<Bytes, Failure> {
    let (address, key) = member.address.zip(member.key).ok_or("its Lease has no address or key")?;
    let stream = TcpStream::connect(address).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let ticket = signer.ticket(key).ok_or("cannot sign the request")?;
    let request = Request::post(path)
        .header(HOST, address.to_string())
        .header(AUTHORIZATION, ticket.to_string())
        .header(SEAL, signer.seal(&ticket, &body).ok_or("cannot sign the request")?)
        .body(Full::new(Bytes::from(body)))?;
    // The connection ends when this has dropped the sender.
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        if head.status != StatusCode::OK {
            return Err(format!("it answered {}", head.status).into());
        }
        let body = Limited::new(body, LARGEST_BODY).collect().await?.to_bytes();
        let seal = head.headers.get(SEAL);
        if !seal.is_some_and(|seal| key.sealed(&ticket, &body, seal.as_bytes())) {
            return Err("the answer is not signed with the key in its Lease".into());
        }
        Ok(body)
    };
    tokio::join!(exchange, connection).0
}
