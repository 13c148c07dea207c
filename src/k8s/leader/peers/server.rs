//! Answers the other replicas, and nobody else: reports can be taken only once, and a rollback moves traffic.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::Replica;
use super::client::Rollbacks;
use super::signing::Ticket;
use crate::k8s::api::listen::accept;
use crate::model::Name;

pub(super) const REPORTS: &str = "/v1/reports";
pub(super) const CASES: &str = "/v1/cases";
pub(super) const ROLLBACKS: &str = "/v1/rollbacks";
pub(super) const LARGEST_BODY: usize = 16 << 20;
/// The header with the signature of a body.
pub(super) const SEAL: &str = "splitway-signature";

/// The smallest buffer that hyper accepts.
const LARGEST_HEAD: usize = 8192;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn serve(listener: TcpListener, replica: Rc<Replica>) {
    accept(listener, |stream| converse(stream, replica.clone())).await;
}

async fn converse(stream: TcpStream, replica: Rc<Replica>) {
    let service = service_fn(|request| answer(&replica, request).map(Ok::<_, Infallible>));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(LARGEST_HEAD)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = timeout(CONNECTION_TIMEOUT, connection).await {
        tracing::debug!(%error, "a connection to the peer port failed");
    }
}

async fn answer(replica: &Replica, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let Some(ticket) = admit(replica, &request) else {
        let mut refusal = empty(StatusCode::UNAUTHORIZED);
        refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Splitway"));
        return refusal;
    };
    let body = reply(replica, &ticket, request).await;
    let sealed = |body: Vec<u8>| {
        Response::builder()
            .header(SEAL, replica.signer.seal(&ticket, &body)?)
            .body(body.into())
            .ok()
    };
    body.and_then(sealed).unwrap_or_else(|| empty(StatusCode::BAD_REQUEST))
}

fn admit<B>(replica: &Replica, request: &Request<B>) -> Option<Ticket> {
    if request.method() != Method::POST
        || ![REPORTS, CASES, ROLLBACKS].contains(&request.uri().path())
    {
        return None;
    }
    let ticket = Ticket::parse(request.headers().get(AUTHORIZATION)?.to_str().ok()?)?;
    if !replica.members.borrow().knows(ticket.sender) {
        // The sender may be a new replica, which will call again.
        replica.list_is_wanted.notify_one();
        return None;
    }
    replica.signer.admits(&ticket).then_some(ticket)
}

async fn reply(replica: &Replica, ticket: &Ticket, request: Request<Incoming>) -> Option<Vec<u8>> {
    let (head, body) = request.into_parts();
    if head.uri.path() == REPORTS {
        return serde_json::to_vec(&replica.control.borrow_mut().reports()).ok();
    }
    let body = Limited::new(body, LARGEST_BODY).collect().await.ok()?.to_bytes();
    head.headers.get(SEAL).filter(|seal| ticket.sender.sealed(ticket, &body, seal.as_bytes()))?;
    let mut control = replica.control.borrow_mut();
    if head.uri.path() == CASES {
        let (cases, outranks) =
            (serde_json::from_slice(&body).ok()?, ticket.sender < replica.signer.key());
        return serde_json::to_vec(&control.reports_for_deputy(&cases, outranks)).ok();
    }
    let rollbacks: Rollbacks = serde_json::from_slice(&body).ok()?;
    control.hear_of_rollbacks(rollbacks.into_iter().map(|(name, it)| (Name::of_object(name), it)));
    Some(Vec::new())
}

fn empty(status: StatusCode) -> Response<Full<Bytes>> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::net::Ipv4Addr;
    use std::sync::Arc;

    use tokio::sync::Notify;
    use tokio::task::LocalSet;
    use tokio::time::Instant;

    use super::*;
    use crate::control::Control;
    use crate::k8s::api::listen::MOST_CONNECTIONS;
    use crate::k8s::leader::peers::client::ask;
    use crate::k8s::leader::peers::{Member, Signer};

    fn member(signer: &Signer) -> Member {
        let (name, lease, version) = Default::default();
        Member { name, lease, version, address: None, key: Some(signer.key()) }
    }

    #[tokio::test]
    async fn only_a_replica_is_answered_however_many_others_are_connected() {
        let [leader, stranger, signer] = [(); 3].map(|()| Signer::generate().unwrap());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let asked = Member { address: Some(address), ..member(&signer) };
        let replica = Rc::new(Replica {
            signer,
            members: RefCell::default(),
            list_is_wanted: Notify::new(),
            listed: Default::default(),
            control: Rc::new(RefCell::new(Control::new(Arc::default()))),
        });
        replica.members.borrow_mut().listed([member(&leader)], Instant::now());

        let tasks = LocalSet::new();
        tasks.spawn_local(serve(listener, replica));
        let test = async {
            let mut idle = Vec::new();
            for _ in 0..MOST_CONNECTIONS {
                idle.push(TcpStream::connect(address).await.unwrap());
            }
            assert!(ask(&leader, &asked).await.unwrap().is_empty());
            assert!(ask(&stranger, &asked).await.unwrap_err().to_string().contains("401"));
        };
        tasks.run_until(test).await;
    }
}
