//! The request headers that a backend takes for the word of a proxy in front of it.

use std::sync::{Arc, Once};

use http::{HeaderMap, HeaderName};

use super::{REAL_IP, REQUEST_ID, VARIANT};
use crate::model::{Guards, Policy, hop};
use crate::proxy::{experiments, mirror};

/// A header that its sender has no right to send, by when it is removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Claim {
    /// Splitway reads or sets it itself, so it is removed on arrival.
    Own,
    /// Only backends and other proxies give it a meaning. It is removed once the variant is chosen,
    /// so a route behind a CDN can be sticky by `CF-Connecting-IP`: any client may pick its own key.
    Foreign,
}

impl Claim {
    /// `None` if the header may pass. `trusted` says whether its sender is a trusted proxy.
    #[inline]
    pub(crate) fn of(name: &str, trusted: bool) -> Option<Self> {
        // Every name below starts in one of these ways, and hardly any of a browser's does.
        match name.as_bytes() {
            [b'x', ..]
            | [b'a', b'k', ..]
            | [b'c', b'f' | b'l', ..]
            | [b'f' | b'l' | b'w', ..]
            | [b'p', b'r', b'o', ..]
            | [b'p', b'a', ..]
            | [b'r', b'e', b'm', ..]
            | [b's', b's' | b'c', ..]
            | [b't', b'a' | b'r', ..] => Self::look_up(name, trusted),
            _ => None,
        }
    }

    fn look_up(name: &str, trusted: bool) -> Option<Self> {
        // No proxy spells these names with `_` or `.`, so a trusted one has only passed that on.
        if let Some(dashed) = hop::with_dashes(name) {
            return Self::look_up(&dashed, false);
        }
        match name {
            VARIANT | experiments::VISITOR | experiments::ARMS | mirror::HEADER => Some(Self::Own),
            // CGI makes it `HTTP_PROXY`, which redirects the backend's own outgoing requests.
            "proxy" => Some(Self::Foreign),
            _ if trusted => None,
            "forwarded" | REAL_IP | REQUEST_ID => Some(Self::Own),
            _ if name.starts_with("x-forwarded-") || name.starts_with("ssl-client-") => {
                Some(Self::Own)
            }
            _ => is_foreign(name).then_some(Self::Foreign),
        }
    }
}

fn is_foreign(name: &str) -> bool {
    const FAMILIES: [&str; 13] = [
        "cf-access-authenticated-",
        "client-cert",
        "l5d-",
        "tailscale-user-",
        "x-amzn-mtls-",
        "x-authentik-",
        "x-client-cert",
        "x-envoy-",
        "x-goog-authenticated-",
        "x-ms-client-principal",
        "x-original-forwarded-",
        "x-ssl-",
        "x-tls-client-",
    ];
    matches!(
        name,
        // The client's address.
        "akamai-client-ip" | "cf-connecting-ip" | "cf-connecting-ipv6" | "cf-pseudo-ipv4" | "client-ip"
            | "cloudfront-viewer-address" | "fastly-client-ip" | "fly-client-ip" | "forwarded-for"
            | "proxy-client-ip" | "remote-addr" | "true-client-ip" | "wl-proxy-client-ip"
            | "x-appengine-user-ip" | "x-azure-clientip" | "x-azure-socketip" | "x-client-ip"
            | "x-cluster-client-ip" | "x-forwarded" | "x-original-for" | "x-originating-ip"
            | "x-proxyuser-ip" | "x-remote-addr" | "x-remote-ip" | "x-true-client-ip"
            // The scheme.
            | "cf-visitor" | "cloudfront-forwarded-proto" | "fastly-ssl" | "front-end-https"
            | "wl-proxy-ssl" | "x-arr-ssl" | "x-original-proto" | "x-original-scheme" | "x-scheme"
            | "x-client-scheme" | "x-https" | "x-real-proto" | "x-real-scheme" | "x-url-scheme"
            // The host.
            | "x-host" | "x-http-host-override" | "x-original-host" | "x-original-port"
            | "x-real-host" | "x-real-port"
            // The rest of the URL, by which a request could reach a path past that path's guard.
            | "path-info" | "script-name" | "x-original-method" | "x-original-path"
            | "x-original-prefix" | "x-original-uri" | "x-original-url" | "x-replaced-path"
            | "x-rewrite-url" | "x-script-name"
            // The client's certificate.
            | "x-arr-clientcert" | "x-client-dn" | "x-client-verify" | "x-ssl"
            // The user whom an authenticating proxy has signed in.
            | "remote-email" | "remote-groups" | "remote-name" | "remote-user"
            | "x-amzn-oidc-identity" | "x-auth-request-email" | "x-auth-request-groups"
            | "x-auth-request-preferred-username" | "x-auth-request-access-token"
            | "x-auth-request-user" | "x-remote-group" | "x-remote-user" | "x-webauth-user"
            // How Rack hands a file to the proxy in front.
            | "x-accel-mapping" | "x-sendfile-type"
    ) || FAMILIES.iter().any(|start| name.starts_with(start))
}

/// Removes the foreign claims that a request came with. The first is logged, since a CDN that is
/// missing from `trust.proxies` has no other symptom here.
#[cold]
pub(in crate::proxy) fn remove(claims: &[HeaderName], headers: &mut HeaderMap) {
    static EXPLAINED: Once = Once::new();
    for name in claims {
        headers.remove(name);
        if Claim::of(name.as_str(), true).is_none() {
            EXPLAINED.call_once(|| {
                tracing::warn!(
                    header = name.as_str(),
                    "dropped a header that only a trusted proxy may send: if a CDN or balancer \
                     sets it, list that in `trust.proxies` (this is logged once)"
                );
            });
        }
    }
}

/// The trailers that nobody may send on a route: every claim, and what its auth service vouches for.
pub(in crate::proxy) struct ForgedTrailers(Option<Arc<Guards>>);

impl ForgedTrailers {
    pub(in crate::proxy) fn on(policy: &Policy) -> Self {
        Self(policy.guards.as_ref().filter(|guards| guards.forward_auth.is_some()).cloned())
    }

    pub(in crate::proxy) fn includes(&self, name: &HeaderName) -> bool {
        let auth = self.0.as_ref().and_then(|guards| guards.forward_auth.as_ref());
        let vouched = auth.map_or(&[][..], |auth| &auth.response_headers.0);
        Claim::of(name.as_str(), false).is_some()
            || vouched.iter().any(|it| hop::look_alike(it.0.as_str(), name.as_str()))
    }
}
