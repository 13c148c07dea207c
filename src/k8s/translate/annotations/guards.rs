//! The settings that guard a route, with what their Secrets hold. A broken one closes the route.

use serde::Deserialize;
use serde_json::Value;

use super::reader::{Reader, bounded, trimmed};
use crate::config::annotation::yaml;
use crate::config::{Role, Setting};
use crate::guard::Passwords;
use crate::k8s::objects::{Annotations, BackendUse, Cause, SecretData, setting_key};
use crate::model::{AuthUrl, BasicAuth, ClientCertificate, ForwardAuth, Key, Policy};
use crate::tls::Authority;

/// An unknown key with one of these in it is taken for a guard.
const WORDS: [&str; 8] =
    ["auth", "allow", "deny", "whitelist", "blacklist", "limit", "cors", "client_cert"];

/// The known name that is one or two typos away from `wrong`.
pub(crate) fn nearly<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let near = known.into_iter().filter(|name| name.len().abs_diff(wrong.len()) <= 2);
    near.map(|name| (strsim::osa_distance(wrong, name), name))
        .filter(|(slips, name)| *slips <= if name.len() > 5 { 2 } else { 1 })
        .min()
        .map(|(_, name)| name)
}

/// The setting that an unknown key nearly spells.
pub(crate) fn nearest_setting(key: &str) -> Option<Setting> {
    Setting::named(nearly(key, Setting::annotations().map(Setting::key))?)
}

/// Whether an unknown `splitway.io/` key may be a mistyped guard.
pub(super) fn may_be_meant(key: &str) -> bool {
    WORDS.iter().any(|word| key.contains(word))
        || nearest_setting(key).is_some_and(Setting::is_guard)
}

/// Whether a `splitway.io/` annotation keeps some clients out, or may be meant to.
pub(crate) fn may_guard(annotation: &str) -> bool {
    setting_key(annotation).is_some_and(|key| {
        Setting::named(&key).map_or_else(|| may_be_meant(&key), |it| it.role() == Role::Access)
    })
}

/// The Secrets that a route's settings may read, and those in `more`, as they are written. It is
/// asked before the translation, so that a replica has read them when it turns ready.
pub(crate) fn secret_names<'a>(
    annotations: &Annotations,
    more: impl IntoIterator<Item = &'a str>,
) -> Vec<String> {
    #[derive(Deserialize)]
    struct Naming {
        #[serde(alias = "users", alias = "ca")]
        secret: String,
    }
    let texts = [Setting::BasicAuth, Setting::ClientCertificate, Setting::Tls]
        .map(|it| annotations.setting(it));
    let written = texts.into_iter().filter_map(|text| Some(yaml::<Naming>(text?).ok()?.secret));
    written.chain(more.into_iter().map(str::to_owned)).collect()
}

/// Whether a guard that cannot be served may have been meant for its whole host, which is then closed.
///
/// The guard's `key` may be mistyped. A `client_certificate` that cannot be read at all does not
/// say how far it reaches, so it is taken to reach far.
pub(super) fn may_cover_host(key: &str, text: &str) -> bool {
    let is_of_certificates =
        key.contains("client_cert") || nearly(key, ["client_certificate"]).is_some();
    match bounded(trimmed(text)).and_then(yaml::<Value>) {
        Ok(table @ Value::Object(_)) => may_ask_for_whole_host(&table),
        // A Secret's name in place of the table asks for nothing more.
        Ok(Value::String(name)) if format!("default/{name}").parse::<Key>().is_ok() => false,
        _ => is_of_certificates,
    }
}

/// A wrong indent or a missing comma makes the field part of another's value, so values are looked into.
fn may_ask_for_whole_host(value: &Value) -> bool {
    match value {
        Value::Object(table) => table.iter().any(|(field, value)| {
            field.split_whitespace().any(may_be_whole_host) && !is_false(value)
                || field != "subject" && may_ask_for_whole_host(value)
        }),
        Value::Array(items) => items.iter().any(may_ask_for_whole_host),
        Value::String(text) => text.split_whitespace().skip(1).any(may_be_whole_host),
        _ => false,
    }
}

/// Also accepts `wholeHost`, `whole`, a typo, and the file's `whole_host=true`, which is one key in YAML.
fn may_be_whole_host(field: &str) -> bool {
    let name = field.split(['=', ':']).next().unwrap_or(field).to_ascii_lowercase();
    nearly(&name, ["whole_host"]).is_some() || name.split(['_', '-']).next() == Some("whole")
}

fn is_false(value: &Value) -> bool {
    *value == false || *value == "false"
}

fn from_secret<T: Default>(
    reader: &Reader,
    written: &str,
    read: impl FnOnce(&SecretData) -> Result<T, String>,
) -> Result<T, Cause> {
    let key = reader.secret_key(written)?;
    if reader.cluster.assumes_secret(&key) {
        return Ok(T::default());
    }
    read(reader.cluster.secret(&key)?)
        .map_err(|why| format!("the Secret {:?}: {why}", key.name).into())
}

fn field<'a>(secret: &'a SecretData, name: &str) -> Result<&'a [u8], String> {
    secret.get(name).map(Vec::as_slice).ok_or_else(|| format!("it has no `{name}`"))
}

pub(super) fn read_users(auth: &mut BasicAuth, reader: &Reader) -> Result<(), Cause> {
    auth.namespace = Some(reader.key.namespace.clone());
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
    Ok(())
}

pub(super) fn read_authority(
    clients: &mut ClientCertificate,
    reader: &Reader,
) -> Result<(), Cause> {
    clients.pem = from_secret(reader, &clients.ca, |secret| {
        let revoked = field(secret, "ca.crl").unwrap_or_default();
        // A revocation list that is not PEM would be skipped, which would let revoked clients in.
        if !revoked.is_empty() && !String::from_utf8_lossy(revoked).contains("BEGIN X509 CRL") {
            return Err("its `ca.crl` is not in PEM".to_owned());
        }
        let pem = [field(secret, "ca.crt")?, revoked].join(&b'\n');
        Authority::new(&pem).map(|_| pem.into())
    })?;
    Ok(())
}

pub(super) fn find_backend(auth: &mut ForwardAuth, reader: &Reader) -> Result<(), Cause> {
    if let Some(service) = service_of(auth, reader) {
        reader.cluster.check_use(&service)?;
        auth.backend = Some(service.backend_name());
    }
    Ok(())
}

/// Adds the server that `forward_auth` asks to the route's backends.
pub(crate) fn use_backend(policy: &Policy, reader: &mut Reader) {
    let auth = policy.guards.as_ref().and_then(|guards| guards.forward_auth.as_ref());
    let service = auth.and_then(|auth| service_of(auth, reader));
    reader.out.uses.extend(service.map(|it| (it.backend_name(), it)));
}

fn service_of(auth: &ForwardAuth, reader: &Reader) -> Option<BackendUse> {
    let AuthUrl::Elsewhere(url, _) = &auth.url else { return None };
    let tenant = (!reader.has_operators_auth).then(|| reader.key.namespace.clone());
    Some(BackendUse::Url { tenant, url: url.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_host_field_or_an_unreadable_guard_covers_the_host() {
        for (text, covers) in [
            ("{ca: wholesale-ca, forward: false, whole_host: true}", true),
            ("ca: ca\r\n'whole_host': yes\r\nverfy: optional", true),
            ("{ca: ca, wholeHost: true}", true),
            ("{ca: ca, whole_hots: true}", true),
            ("{ca: ca, whole_host: ture}", true),
            ("{ca = \"ca\", whole_host = true}", true),
            ("{ca: ca, whole_host: true", true),
            ("{ca: ca, whole: true}", true),
            ("{ca: ca, whole_site: true}", true),
            ("ca: ca\nforward:\n  whole_host: true", true),
            ("ca: ca\n  whole_host:true", true),
            ("{ca: ca whole_host:true}", true),
            ("{ca: whole}", false),
            ("{ca: wholesale-ca}", false),
            ("{ca: wholesale-ca, forward: true, whole_host: False}", false),
            ("{ca: ca, subject: 'whole_host: true'} # whole_host: true", false),
            ("wholesale-ca", false),
        ] {
            assert_eq!(may_cover_host("client_certificate", text), covers, "{text}");
        }
        assert!(may_cover_host("mtls_auth", "{ca: ca, whole_host: true}"));
        assert!(!may_cover_host("basicauth", "{users: wholesale-users"));
    }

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
