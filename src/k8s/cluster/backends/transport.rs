//! How a backend's endpoints are spoken to.

use rustls::pki_types::ServerName;

use crate::k8s::cluster::credentials::Credentials;
use crate::k8s::objects::{BackendOptions, Cause, PolicyTls, SecretData, Service, ServicePort};
use crate::model::{Address, BackendTls, Key, Protocol, Url};
use crate::tls::{Client, Identity};
use crate::upstream::Transport;

pub(super) fn of_service(
    key: &Key,
    service: Option<&Service>,
    port: Option<&ServicePort>,
    options: &BackendOptions,
    credentials: &Credentials,
) -> Result<Transport, Cause> {
    let by_port = || port.is_some_and(|port| port.http2);
    let http2 = options.protocol.map_or_else(by_port, |protocol| protocol == Protocol::Http2);
    if let Some(PolicyTls { policy, gateway, client }) = &options.policy {
        let why = || {
            let or = gateway.as_ref().map(|it| format!(" or the certificate of the Gateway {it}"));
            format!("the BackendTLSPolicy {policy}{} cannot be used", or.unwrap_or_default())
        };
        return Ok(Transport { http2, tls: Some(client.clone().ok_or_else(why)?) });
    }
    let by_port = port.is_some_and(|port| port.tls).then(BackendTls::default);
    let tls = options.tls.as_ref().or(by_port.as_ref()).map(|tls| -> Result<Client, Cause> {
        let name = match (&tls.server_name, service.and_then(|it| it.external_name.as_ref())) {
            (Some(name), _) => name.clone(),
            (_, Some(name)) => name.trim_end_matches('.').to_owned(),
            _ => format!("{}.{}.svc", key.name, key.namespace),
        };
        let name = server_name(&name)?;
        let client = match options.secret(key) {
            Some(secret) if credentials.assumes(&secret) => client(false, None, name, None),
            Some(secret) => with_secret(credentials.get(&secret)?, tls.verify, name)
                .map_err(|error| format!("the Secret {:?}: {error}", secret.name)),
            None => client(tls.verify, None, name, None),
        };
        Ok(client?)
    });
    Ok(Transport { http2, tls: tls.transpose()? })
}

pub(super) fn of_url(url: &Url) -> Result<Transport, String> {
    let tls = url.https.then(|| match &url.address {
        Address::Ip(_) | Address::Unix(_) => Client::new(None, None, None),
        Address::Dns { name, .. } => client(true, None, server_name(name)?, None),
    });
    Ok(Transport { http2: false, tls: tls.transpose()? })
}

fn server_name(name: &str) -> Result<ServerName<'static>, String> {
    name.to_owned().try_into().map_err(|_| format!("{name:?} is not a server name"))
}

fn with_secret(
    data: &SecretData,
    verify: bool,
    name: ServerName<'static>,
) -> Result<Client, String> {
    let field = |name| data.get(name).map(Vec::as_slice).filter(|value| !value.is_empty());
    let identity = match (field("tls.crt"), field("tls.key")) {
        (Some(chain), Some(key)) => {
            Some(Identity::from_pem(chain, key).map_err(|error| error.to_string())?)
        }
        (None, None) if field("ca.crt").is_some() => None,
        _ => return Err("give it `ca.crt`, or `tls.crt` and `tls.key`, or all three".to_owned()),
    };
    client(verify, field("ca.crt"), name, identity)
}

fn client(
    verify: bool,
    ca: Option<&[u8]>,
    name: ServerName<'static>,
    identity: Option<Identity>,
) -> Result<Client, String> {
    match verify {
        true => Client::new(ca, Some(name), identity),
        false => Client::unverified(Some(name), identity),
    }
}
