//! A route as it is written, and its translation into the model.

mod guards;
mod matching;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

pub(super) use self::matching::add_www_redirects;
use super::switch::switch_or_table;
use super::text::Text;
use super::{BackendOptions, Error};
use crate::model::{
    self, Balance, Balancing, BasicAuth, Cidr, ClientCertificate, ClientLimits, CookieSettings,
    Cors, Detours, ForwardAuth, HeaderEdits, Host, Hsts, HttpsRedirect, Location, Mirror, Name,
    OneOrMany, Override, PathType, Policy, Redirect, Release, Retries, Rewrite, Rollout,
    RouteTimeouts, Rule, Size, Sticky, Variant, Weights, did_you_mean,
};

/// It holds no spans, so any format can fill it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a `[routes.NAME]` section with `backend` or `split`")]
pub(super) struct Route {
    host: Option<OneOrMany<Host>>,
    aliases: OneOrMany<Host>,
    www_redirect: bool,
    /// What it must look like depends on `path_type`.
    path: Option<String>,
    path_type: PathType,
    backend: Option<Name>,
    split: Option<Weights>,
    sticky: Option<Sticky>,
    salt: String,
    cookie: CookieSettings,
    overrides: Vec<Override>,
    timeouts: RouteTimeouts,
    failover: Option<bool>,
    max_body_size: Option<Size>,
    mirror: Option<Mirror>,
    request_headers: Option<Box<HeaderEdits>>,
    response_headers: Option<Box<HeaderEdits>>,
    rewrite: Option<Box<Rewrite>>,
    redirect: Option<Box<Redirect>>,
    private_while_split: bool,
    rollout: Option<Box<Rollout>>,
    https_redirect: HttpsRedirect,
    root_redirect: Option<Location>,
    #[serde(deserialize_with = "hsts")]
    hsts: Option<Hsts>,
    balance: Option<Balance>,
    retries: Option<Retries>,
    fallback: Option<Name>,
    allow: Option<OneOrMany<Cidr>>,
    deny: OneOrMany<Cidr>,
    client_certificate: Option<Box<ClientCertificate>>,
    client_limits: Option<ClientLimits>,
    cors: Option<Box<Cors>>,
    basic_auth: Option<BasicAuth>,
    forward_auth: Option<Box<ForwardAuth>>,
}

/// What is wrong, and at which of a route's keys.
struct Fault {
    keys: Vec<&'static str>,
    message: String,
}

impl Fault {
    fn at(keys: &[&'static str], message: &str) -> Self {
        Self { keys: keys.to_vec(), message: message.to_owned() }
    }
}

impl Route {
    pub(super) fn translate(
        mut self,
        name: Name,
        backends: &BTreeMap<Name, BackendOptions>,
        text: &Text,
    ) -> Result<model::Route, Error> {
        let error = |keys: &[&str], message: &str| {
            text.error_at(&[&["routes", &*name], keys].concat(), message)
        };
        let variant = |backend: &Name, weight, keys: &[&str]| {
            if backends.contains_key(backend) {
                Ok(Variant { name: backend.clone(), backend: backend.clone(), weight })
            } else {
                Err(error(keys, &unknown_backend(backend, backends)))
            }
        };

        let (weights, key) = match (self.backend.take(), self.split.take()) {
            (Some(backend), None) => (Some(Weights::only(backend)), "backend"),
            (None, Some(split)) => (Some(split), "split"),
            (None, None)
                if self.redirect.is_some()
                    || self.root_redirect.is_some()
                    || self.https_redirect != HttpsRedirect::Never =>
            {
                (None, "")
            }
            (Some(_), Some(_)) => {
                return Err(error(
                    &["split"],
                    &format!("route `{name}` has both `backend` and `split`: keep one"),
                ));
            }
            (None, None) => {
                return Err(error(
                    &[],
                    &format!("route `{name}` leads nowhere: add `backend` or `split`"),
                ));
            }
        };
        let variants = weights
            .iter()
            .flat_map(Weights::iter)
            .map(|(backend, weight)| variant(backend, weight, &[key, backend]));
        let mut variants = variants.collect::<Result<Vec<_>, _>>()?;
        let mut add_unweighted = |to: &Name, keys: &[&str]| {
            if let Err(position) = variants.binary_search_by(|variant| variant.name.cmp(to)) {
                variants.insert(position, variant(to, 0.0, keys)?);
            }
            Ok::<_, Error>(())
        };
        for (index, Override { to, .. }) in self.overrides.iter().enumerate() {
            add_unweighted(to, &["overrides", &index.to_string(), "to"])?;
        }
        if let Some(fallback) = &self.fallback {
            if weights.is_none() {
                let message = "there is nothing to fall back from: add `backend` or `split`";
                return Err(error(&["fallback"], message));
            }
            add_unweighted(fallback, &["fallback"])?;
        }

        if let Some(Mirror { to, .. }) =
            self.mirror.as_ref().filter(|mirror| !backends.contains_key(&mirror.to))
        {
            return Err(error(&["mirror", "to"], &unknown_backend(to, backends)));
        }

        let located = |Fault { keys, message }| error(&keys, &message);
        let matches = self.matches().map_err(located)?;
        let guards = self.take_guards(&matches).map_err(located)?;
        let detours = Detours { to_https: self.https_redirect, root: self.root_redirect };
        let balancing = Balancing { by: self.balance, retries: self.retries };

        let policy = Arc::new(Policy {
            keeps_shares: false,
            sticky: self.sticky,
            salt: self.salt.trim().into(),
            cookie: self.cookie,
            timeouts: self.timeouts,
            no_failover: self.failover == Some(false),
            max_body_size: self.max_body_size,
            request_headers: self.request_headers,
            response_headers: self.response_headers,
            rewrite: self.rewrite,
            redirect: self.redirect,
            private_while_split: self.private_while_split,
            detours: (detours != Detours::default()).then(|| Box::new(detours)),
            hsts: self.hsts.map(Arc::new),
            balancing: (balancing != Balancing::default()).then(|| Box::new(balancing)),
            guards: guards.map(Arc::new),
        });
        let rule = Rule {
            matches,
            variants,
            overrides: self.overrides,
            mirror: self.mirror,
            policy,
            fallback: self.fallback,
            ..Rule::default()
        };
        let release = self.rollout.map(|rollout| release(*rollout, &rule, backends)).transpose();
        let release = release
            .map_err(|(key, message)| error(&[&["rollout"], key.as_slice()].concat(), &message))?;
        Ok(model::Route { name, tenant: None, rules: vec![rule], release, aliases: None })
    }
}

fn hsts<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Hsts>, D::Error> {
    switch_or_table(input, "true, or a table such as { max_age = \"365d\" }")
}

/// An error comes with the key at fault, if there is one.
fn release(
    rollout: Rollout,
    rule: &Rule,
    backends: &BTreeMap<Name, BackendOptions>,
) -> Result<Box<Release>, (Option<&'static str>, String)> {
    if let Some(to) = rollout.to.as_ref().filter(|to| !backends.contains_key(*to)) {
        return Err((Some("to"), unknown_backend(to, backends)));
    }
    Release::on_route(rollout, [rule]).map(Box::new)
}

fn unknown_backend(name: &Name, backends: &BTreeMap<Name, BackendOptions>) -> String {
    let advice = if backends.is_empty() {
        format!("add a `[backends.{name}]` section with its `endpoints`")
    } else {
        did_you_mean(name, backends.keys().map(|known| &**known))
    };
    format!("unknown backend `{name}`: {advice}")
}
