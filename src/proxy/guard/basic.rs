//! HTTP's Basic scheme (RFC 7617).

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};

use crate::guard::{Passwords, Refused};
use crate::model::BasicAuth;
use crate::proxy::own::Own;
use crate::telemetry::Reason;

pub(super) async fn check(
    auth: &BasicAuth,
    passwords: Option<&Arc<Passwords>>,
    headers: &HeaderMap,
) -> Result<(), Own> {
    let challenge =
        || Own::from(Reason::Unauthorized).with(WWW_AUTHENTICATE, auth.challenge.0.clone());
    let passwords = passwords.ok_or(Reason::GuardBroken)?;
    let (user, password) = credentials(headers).ok_or_else(challenge)?;
    passwords.check(&user, &password).await.map_err(|refused| match refused {
        Refused::Wrong => challenge(),
        Refused::Busy => Reason::OutOfResources.into(),
    })
}

fn credentials(headers: &HeaderMap) -> Option<(Vec<u8>, Vec<u8>)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = BASE64_STANDARD
        .decode(encoded.trim())
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = pair.iter().position(|&byte| byte == b':')?;
    Some((pair[..colon].to_vec(), pair[colon + 1..].to_vec()))
}
