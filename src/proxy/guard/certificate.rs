//! Client certificates. The handshake only proves that the client has the key; each route verifies
//! the chain against its own CA, since a request's host need not be the one that the handshake named.

use std::cell::RefCell;
use std::sync::Arc;

use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::utf8_percent_encode;
use rustls::pki_types::CertificateDer;

use super::remove_with_lookalikes;
use crate::model::Verify;
use crate::proxy::connection::Connection;
use crate::proxy::forwarded::Origin;
use crate::proxy::inbound::Inbound;
use crate::proxy::own::Own;
use crate::proxy::template::RESERVED;
use crate::proxy::template::Subject;
use crate::table::Clients;
use crate::telemetry::Reason;
use crate::tls::{self, Described};

const HEADERS: [&str; 4] =
    ["ssl-client-verify", "ssl-client-subject-dn", "ssl-client-issuer-dn", "ssl-client-cert"];
const MOST_VERDICTS: usize = 4;

type Verdict = Result<(), String>;

/// What a client that was asked for a certificate sent, which may be nothing.
pub(in crate::proxy) struct Presented {
    chain: Vec<CertificateDer<'static>>,
    leaf: Option<Described>,
    /// Verifying is dear, so it is done once for each connection and guard.
    verdicts: RefCell<Vec<(Arc<Clients>, Verdict)>>,
}

impl Presented {
    pub(in crate::proxy) fn new(chain: Option<&[CertificateDer<'static>]>) -> Box<Self> {
        let chain = chain.unwrap_or_default().to_vec();
        Box::new(Self {
            leaf: chain.first().and_then(tls::describe),
            chain,
            verdicts: RefCell::default(),
        })
    }

    fn verdict(&self, clients: &Arc<Clients>, authority: &tls::Authority) -> Verdict {
        let mut verdicts = self.verdicts.borrow_mut();
        if let Some((_, verdict)) = verdicts.iter().find(|(known, _)| Arc::ptr_eq(known, clients)) {
            return verdict.clone();
        }
        let verdict = authority.verify(&self.chain, clients.settings.intermediates);
        verdicts.truncate(MOST_VERDICTS - 1);
        verdicts.insert(0, (clients.clone(), verdict.clone()));
        verdict
    }
}

#[cold]
pub(in crate::proxy) fn check(
    connection: &Connection,
    clients: &Arc<Clients>,
    request: &mut Inbound,
    origin: &Origin,
) -> Result<(), Own> {
    let (settings, authority) =
        (&clients.settings, clients.authority.as_ref().ok_or(Reason::GuardBroken)?);
    if connection.peer.tls && connection.presented.is_none() {
        return Err(Reason::Misdirected.into());
    }
    let presented = connection.presented.as_deref().filter(|presented| !presented.chain.is_empty());
    let (verdict, leaf) = (
        presented.map(|it| it.verdict(clients, authority)),
        presented.and_then(|it| it.leaf.as_ref()),
    );
    if !matches!(
        (settings.verify, &verdict),
        (_, Some(Ok(()))) | (Verify::Optional, None) | (Verify::Report, _)
    ) {
        let subject = Subject { request, client: origin.client, https: origin.https };
        let page = settings.error_page.as_ref().and_then(|page| subject.location(page));
        return Err(page.map_or_else(
            || Reason::BadCertificate.into(),
            |page| Own::redirect(StatusCode::FOUND, page),
        ));
    }
    // A subject that no CA vouches for proves nothing.
    let proven = leaf.filter(|_| verdict == Some(Ok(())));
    if settings
        .subject
        .as_ref()
        .is_some_and(|wanted| !proven.is_some_and(|leaf| wanted.is_match(leaf.subject.as_bytes())))
    {
        return Err(Reason::Forbidden.into());
    }

    let outcome = match verdict {
        None => "NONE".to_owned(),
        Some(Ok(())) => "SUCCESS".to_owned(),
        Some(Err(why)) => format!("FAILED:{why}"),
    };
    let pem = leaf
        .filter(|_| settings.forward)
        .map(|it| utf8_percent_encode(&it.pem, RESERVED).to_string());
    let values =
        [Some(&outcome), leaf.map(|it| &it.subject), leaf.map(|it| &it.issuer), pem.as_ref()];
    for (name, value) in HEADERS.into_iter().zip(values) {
        remove_with_lookalikes(&mut request.headers, name);
        if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
            request.headers.insert(HeaderName::from_static(name), value);
        }
    }
    Ok(())
}
