//! The settings that guard a route, with what their Secrets hold. A broken one closes the route.

use super::reader::Reader;
use super::settings;
use super::written::Written;
use crate::guard::Passwords;
use crate::k8s::objects::{SecretData, Use};
use crate::model::{AuthUrl, BasicAuth, ClientCertificate, ForwardAuth, Guards};
use crate::tls::Authority;

pub(super) const KEYS: [&str; 7] =
    ["allow", "deny", "client_limits", "cors", "basic_auth", "forward_auth", "client_certificate"];
/// An unknown key with one of these in it is taken for a guard.
const WORDS: [&str; 8] =
    ["auth", "allow", "deny", "whitelist", "blacklist", "limit", "cors", "client_cert"];

pub(super) fn keeps_clients_out(key: &str) -> bool {
    KEYS.contains(&key) && !matches!(key, "cors" | "client_limits")
}

/// The known name that is a slip or two of the keyboard away.
pub(super) fn nearly<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let near = known.into_iter().filter(|name| name.len().abs_diff(wrong.len()) <= 2);
    near.map(|name| (strsim::osa_distance(wrong, name), name))
        .filter(|(slips, name)| *slips <= if name.len() > 5 { 2 } else { 1 })
        .min()
        .map(|(_, name)| name)
}

/// For a `splitway.io/` key that is unknown.
pub(super) fn may_be_meant(key: &str) -> bool {
    WORDS.iter().any(|word| key.contains(word))
        || nearly(key, settings::KEYS).is_some_and(|meant| KEYS.contains(&meant))
}

/// Changes nothing if it fails.
pub(super) fn set(
    guards: &mut Guards,
    key: &str,
    written: Written,
    reader: &Reader,
) -> Result<(), String> {
    match key {
        "allow" => guards.allow = Some(written.list()?),
        "deny" => guards.deny = written.list()?,
        "client_limits" => guards.client_limits = Some(written.parse()?),
        "cors" => guards.cors = Some(written.parse()?),
        "basic_auth" => guards.basic_auth = Some(with_users(written.parse()?, reader)?),
        "forward_auth" => guards.forward_auth = Some(with_backend(written.parse()?, reader)?),
        _ => guards.client_certificate = Some(with_authority(written.parse()?, reader)?),
    }
    Ok(())
}

fn from_secret<T: Default>(
    reader: &Reader,
    written: &str,
    read: impl FnOnce(&SecretData) -> Result<T, String>,
) -> Result<T, String> {
    let key = reader.secret_key(written)?;
    if reader.cluster.assumes_secret(&key) {
        return Ok(T::default());
    }
    read(reader.cluster.secret(&key)?).map_err(|why| format!("the Secret {:?}: {why}", key.name))
}

fn field<'a>(secret: &'a SecretData, name: &str) -> Result<&'a [u8], String> {
    secret.get(name).map(Vec::as_slice).ok_or_else(|| format!("it has no `{name}`"))
}

fn with_users(mut auth: BasicAuth, reader: &Reader) -> Result<BasicAuth, String> {
    auth.htpasswd = from_secret(reader, &auth.users, |secret| {
        let line = |(user, hash): (_, &Vec<u8>)| {
            format!("{user}:{}\n", String::from_utf8_lossy(hash).trim())
        };
        let lines = match auth.key_per_user {
            true => secret.iter().map(line).collect(),
            false => String::from_utf8_lossy(field(secret, "auth")?).into_owned(),
        };
        Passwords::parse(&lines).map(|_| lines.into())
    })?;
    Ok(auth)
}

fn with_authority(
    mut clients: ClientCertificate,
    reader: &Reader,
) -> Result<ClientCertificate, String> {
    clients.pem = from_secret(reader, &clients.ca, |secret| {
        let revoked = field(secret, "ca.crl").unwrap_or_default();
        // Or else the list would be skipped, and revoked clients let in.
        if !revoked.is_empty() && !String::from_utf8_lossy(revoked).contains("BEGIN X509 CRL") {
            return Err("its `ca.crl` is not in PEM".to_owned());
        }
        let pem = [field(secret, "ca.crt")?, revoked].join(&b'\n');
        Authority::new(&pem).map(|_| pem.into())
    })?;
    Ok(clients)
}

fn with_backend(mut auth: ForwardAuth, reader: &Reader) -> Result<ForwardAuth, String> {
    if let Some(service) = service_of(&auth, reader) {
        reader.cluster.check_use(&service)?;
        auth.backend = Some(service.backend_name());
    }
    Ok(auth)
}

pub(super) fn service_of(auth: &ForwardAuth, reader: &Reader) -> Option<Use> {
    let AuthUrl::Elsewhere(url, _) = &auth.url else { return None };
    Some(Use::Url { tenant: reader.key.namespace.clone(), url: url.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_guard_is_told_from_another_mistyped_key() {
        for key in ["alow", "dney", "basic_atuh", "basicauth", "allowlist", "clientcertificate"] {
            assert!(may_be_meant(key), "{key}");
        }
        for key in ["spilt", "stickey", "timeout", "rollouts", "host"] {
            assert!(!may_be_meant(key), "{key}");
        }
    }
}
