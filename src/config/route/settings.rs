//! Every setting of a route, defined once: for the file, for the annotations `splitway.io/KEY`, for
//! the schema and for `splitway check`.
//!
//! To add one, give it a row in the table and its place in [`RouteSettings::take_policy`].

use std::sync::Arc;

use serde::Deserialize;

use crate::config::annotation::Written;
use crate::config::switch::Switch;
use crate::model::{
    BackendTls, Balance, Balancing, BasicAuth, Cidr, ClientCertificate, ClientLimits, Compression,
    CookieSettings, Cors, Detours, ErrorPages, ForwardAuth, Guards, HeaderEdits, Host, Hsts,
    HttpsRedirect, Joins, Location, Mirror, Name, OneOrMany, Override, PathType, Policy, Protocol,
    Redirect, Retries, Rewrite, Rollout, RouteTimeouts, Size, Sticky, Weights,
};

/// What a setting is for, which decides what becomes of a broken annotation. A broken file is
/// always refused whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// There is no annotation for it, since the object's own spec says it.
    Spec,
    /// It keeps its last good value.
    Plain,
    /// As `Plain`. It decides which hosts and paths an Ingress claims, so other kinds lack it.
    Paths,
    /// As `Plain`. It names the Services of each rule, so it is read once the rules are known.
    Traffic,
    /// It keeps its last good value, and without one the route closes sooner than go in the clear.
    Encryption,
    /// The route closes, since an older value might allow what the new one is meant to forbid.
    Guard,
    /// As `Guard`, and it keeps some clients out altogether.
    Access,
}

macro_rules! parser {
    () => {
        Written::parse
    };
    ($form:ident) => {
        Written::$form
    };
}

/// A row is `key as Variant: Type => Role`, and its comment is the key's description in the schema.
/// A last word names the method of [`Written`] that reads the annotation, if that is not `parse`.
macro_rules! settings {
    ($($(#[$attribute:meta])* $key:ident as $variant:ident: $type:ty => $role:ident $(, $form:ident)?;)+) => {
        /// Which requests a route takes, where they go, and what is done to them.
        #[derive(Default, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        #[serde(expecting = "a `[routes.NAME]` section with `backend` or `split`")]
        #[cfg_attr(test, schemars(transform = crate::model::schema::not_both("backend", "split")))]
        pub(crate) struct RouteSettings {
            $($(#[$attribute])* pub(crate) $key: Option<$type>,)+
        }

        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Setting {
            $($variant,)+
        }

        impl Setting {
            const ALL: &[Self] = &[$(Self::$variant),+];

            pub(crate) fn key(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($key),)+
                }
            }

            pub(crate) fn role(self) -> Role {
                match self {
                    $(Self::$variant => Role::$role,)+
                }
            }
        }

        impl RouteSettings {
            pub(crate) fn has(&self, setting: Setting) -> bool {
                match setting {
                    $(Setting::$variant => self.$key.is_some(),)+
                }
            }

            /// Parses an annotation's value as the type that the file has for it. `None` clears.
            pub(crate) fn set(&mut self, setting: Setting, value: Option<Written>) -> Result<(), String> {
                match setting {
                    $(Setting::$variant => self.$key = value.map(parser!($($form)?)).transpose()?,)+
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// Hosts such as `shop.example.com` or `*.example.com`. Left out: any host.
    host as Host: OneOrMany<Host> => Spec;
    /// Further hosts, to which `www_redirect` does not apply.
    aliases as Aliases: OneOrMany<Host> => Paths, line;
    /// Redirects each host's twin, with or without `www.`, to it. Default: `false`.
    www_redirect as WwwRedirect: bool => Paths;
    /// The path to match, in the way that `path_type` says. Default: `"/"`.
    path as Path: String => Spec;
    /// `prefix` matches whole segments, and `regex` from the start of the path. Default: `"prefix"`.
    path_type as PathType: PathType => Paths;
    /// One backend: short for a split of one.
    backend as Backend: Name => Spec;
    /// Backends and their relative weights. Written with `%`, they must add up to 100.
    split as Split: Weights => Traffic;
    /// The experiment that the route joins: its name, a table with the backend of each arm, or a
    /// list of tables.
    experiment as Experiment: Joins => Traffic;
    /// Where a user's key comes from: the first present of `header:NAME`, `cookie:NAME`,
    /// `query:NAME`, `ip` and `set-cookie`, or `none`. Left out: `set-cookie`, while more than one
    /// variant has weight.
    sticky as Sticky: Sticky => Plain, line;
    /// Enters the hash with the key. A new salt draws every user again. Default: `""`.
    salt as Salt: String => Plain;
    /// Attributes of the cookie that the proxy issues.
    cookie as Cookie: CookieSettings => Plain;
    /// Requests that go to a given variant. They are tried in order, before stickiness.
    overrides as Overrides: Vec<Override> => Plain;
    /// In place of those under `[timeouts]`.
    timeouts as Timeouts: RouteTimeouts => Plain;
    /// A variant with no usable endpoint gives its share to the others. Default: `true`.
    failover as Failover: bool => Plain;
    /// In place of `limits.body_size`.
    max_body_size as MaxBodySize: Size => Plain;
    /// Copies requests to another backend, and discards its answers.
    mirror as Mirror: Mirror => Plain;
    /// Headers of the request to remove, set and add.
    request_headers as RequestHeaders: Box<HeaderEdits> => Plain;
    /// Headers of the answer to remove, set and add.
    response_headers as ResponseHeaders: Box<HeaderEdits> => Plain;
    /// Changes the path or host that the backend sees.
    rewrite as Rewrite: Box<Rewrite> => Plain;
    /// Answers with a redirect.
    redirect as Redirect: Box<Redirect> => Plain;
    /// Keeps answers out of shared caches while they may differ by user. Default: `true`.
    private_while_split as PrivateWhileSplit: bool => Plain;
    /// Moves traffic to a new backend in steps, and promotes it or rolls it back.
    rollout as Rollout: Box<Rollout> => Traffic;
    /// Redirects plain HTTP to HTTPS: `true`, or `"with_certificate"` for only the hosts that have
    /// one. Default: `false`.
    https_redirect as HttpsRedirect: HttpsRedirect => Plain;
    /// A URL or path to redirect `/` to.
    root_redirect as RootRedirect: Location => Plain;
    /// `true` tells browsers to keep to HTTPS; a table gives the details. Default: `false`.
    hsts as Hsts: Switch<Hsts> => Plain, switch;
    /// `true` compresses answers of text; a table gives the details. Default: `false`.
    compress as Compress: Switch<Compression> => Plain, switch;
    /// A page for the proxy's own 502, 503 and 504: a file's name, a table, or a list of tables.
    error_page as ErrorPage: ErrorPages => Plain;
    /// Keeps related requests on one endpoint. Left out: the less loaded of two.
    balance as Balance: Balance => Plain;
    /// When another endpoint is tried. Left out: only when that is certain to be safe.
    retries as Retries: Retries => Plain;
    /// A backend that serves when no endpoint is usable.
    fallback as Fallback: Name => Plain;
    /// The only addresses and ranges that may pass.
    allow as Allow: OneOrMany<Cidr> => Access, line;
    /// Addresses and ranges that may not pass. It beats `allow`.
    deny as Deny: OneOrMany<Cidr> => Access, line;
    /// Asks clients for a TLS certificate.
    client_certificate as ClientCertificate: Box<ClientCertificate> => Access;
    /// Limits for each client address.
    client_limits as ClientLimits: ClientLimits => Guard;
    /// Which other sites' scripts may read the answers.
    cors as Cors: Box<Cors> => Guard;
    /// Asks for a user name and a password.
    basic_auth as BasicAuth: BasicAuth => Access;
    /// Asks another service whether each request may pass.
    forward_auth as ForwardAuth: Box<ForwardAuth> => Access;

    // Only annotations have these three. The file has them under `[backends]`.
    /// What the route's Services speak, in place of their ports' `appProtocol`.
    #[serde(skip)]
    protocol as Protocol: Protocol => Plain;
    /// TLS to the route's Services.
    #[serde(skip)]
    tls as Tls: Switch<BackendTls> => Encryption, switch;
    /// Sends requests to each Service's cluster IP, and not to its pods.
    #[serde(skip)]
    cluster_ip as ClusterIp: bool => Plain;
}

impl Setting {
    /// The settings that can be annotations.
    pub(crate) fn annotations() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|setting| setting.role() != Role::Spec)
    }

    /// Any setting, also one that only the file has.
    pub(crate) fn named(key: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|setting| setting.key() == key)
    }

    pub(crate) fn is_guard(self) -> bool {
        matches!(self.role(), Role::Guard | Role::Access)
    }
}

impl RouteSettings {
    /// Refuses a value that is well formed and cannot be meant. The error has the keys at fault.
    pub(crate) fn check(&self) -> Result<(), (&'static [&'static str], &'static str)> {
        if self.allow.as_ref().is_some_and(|allowed| allowed.0.is_empty()) {
            let message = "`allow` is empty: name a range, or leave it out to allow everyone";
            return Err((&["allow"], message));
        }
        if let Some(ClientLimits {
            per_second: None, per_minute: None, connections: None, ..
        }) = self.client_limits
        {
            let message = "this limits nothing: give `per_second`, `per_minute` or `connections`";
            return Err((&["client_limits"], message));
        }
        if let Some(Switch(Some(Compression { encodings, types, .. }))) = &self.compress
            && (encodings.0.is_empty() || types.0.is_empty())
        {
            let message = "this compresses nothing: name an encoding and a type, or write `false`";
            return Err((&["compress"], message));
        }
        if self.cors.as_ref().is_some_and(|cors| cors.origins.0.is_empty()) {
            let message = "`origins` is empty: name an origin, or write \"*\" for any";
            return Err((&["cors", "origins"], message));
        }
        Ok(())
    }

    /// Moves out the settings that apply to every rule of the route alike.
    pub(crate) fn take_policy(&mut self) -> Policy {
        let detours = Detours {
            to_https: self.https_redirect.unwrap_or_default(),
            root: self.root_redirect.take(),
        };
        let balancing = Balancing { by: self.balance.take(), retries: self.retries.take() };
        let guards = Guards {
            allow: self.allow.take(),
            deny: self.deny.take().unwrap_or_default(),
            client_certificate: self.client_certificate.take().map(|it| *it),
            client_limits: self.client_limits.take(),
            cors: self.cors.take().map(|it| *it),
            basic_auth: self.basic_auth.take(),
            forward_auth: self.forward_auth.take().map(|it| *it),
            is_one_enough: false,
        };
        Policy {
            keeps_shares: false,
            sticky: self.sticky.take(),
            salt: self.salt.as_deref().unwrap_or_default().trim().into(),
            cookie: self.cookie.take().unwrap_or_default(),
            timeouts: self.timeouts.unwrap_or_default(),
            no_failover: self.failover == Some(false),
            max_body_size: self.max_body_size,
            request_headers: self.request_headers.take(),
            response_headers: self.response_headers.take(),
            rewrite: self.rewrite.take(),
            redirect: self.redirect.take(),
            private_while_split: self.private_while_split.into(),
            detours: unless_default(detours).map(Box::new),
            hsts: self.hsts.take().and_then(|Switch(hsts)| hsts).map(Arc::new),
            compression: self.compress.take().and_then(|Switch(it)| it).map(Arc::new),
            error_pages: self.error_page.take().map(Arc::new),
            balancing: unless_default(balancing).map(Box::new),
            guards: unless_default(guards).map(Arc::new),
            nginx: None,
        }
    }

    pub(crate) fn overrides(&self) -> &[Override] {
        self.overrides.as_deref().unwrap_or_default()
    }
}

/// `None` for a default, so that a route pays nothing for what it does not use.
fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    Some(value).filter(|value| *value != T::default())
}
