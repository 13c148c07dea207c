//! A route as it is written, and its translation into the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::text::Text;
use super::{BackendOptions, Error};
use crate::model::{
    self, CookieSettings, HeaderEdits, Host, Match, Mirror, Name, OneOrMany, Override, PathMatch,
    PathType, Policy, Redirect, Release, Rewrite, Rollout, RoutePath, RouteTimeouts, Rule, Size,
    Sticky, Variant, Weights, did_you_mean,
};

/// It holds no spans, so any format can fill it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[serde(expecting = "a `[routes.NAME]` section with `backend` or `split`")]
pub(super) struct Route {
    host: Option<OneOrMany<Host>>,
    path: RoutePath,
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
}

impl Route {
    pub(super) fn translate(
        self,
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

        let (weights, key) = match (self.backend, self.split) {
            (Some(backend), None) => (Some(Weights::only(backend)), "backend"),
            (None, Some(split)) => (Some(split), "split"),
            (None, None) if self.redirect.is_some() => (None, ""),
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
        for (index, Override { to, .. }) in self.overrides.iter().enumerate() {
            if let Err(position) = variants.binary_search_by(|variant| variant.name.cmp(to)) {
                variants
                    .insert(position, variant(to, 0.0, &["overrides", &index.to_string(), "to"])?);
            }
        }

        if let Some(Mirror { to, .. }) =
            self.mirror.as_ref().filter(|mirror| !backends.contains_key(&mirror.to))
        {
            return Err(error(&["mirror", "to"], &unknown_backend(to, backends)));
        }

        let mut hosts = self.host.map_or_else(|| vec![Host::Any], |hosts| hosts.0);
        if hosts.is_empty() {
            return Err(error(
                &["host"],
                "`host` is empty: name a host, or leave it out to match any",
            ));
        }
        hosts.sort();
        hosts.dedup();
        if self.path_type == PathType::Fallback {
            return Err(error(
                &["path_type"],
                "only an Ingress has a fallback: use \"prefix\" or \"exact\"",
            ));
        }
        let path = PathMatch::new(self.path_type, self.path);
        let matches = hosts.into_iter().map(|host| Match { host, path: path.clone() }).collect();

        let policy = Arc::new(Policy {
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
        });
        let rule = Rule {
            matches,
            variants,
            overrides: self.overrides,
            mirror: self.mirror,
            policy,
            main: None,
            spares: Vec::new(),
            divisions: Default::default(),
        };
        let release = self.rollout.map(|rollout| release(*rollout, &rule, backends)).transpose();
        let release = release
            .map_err(|(key, message)| error(&[&["rollout"], key.as_slice()].concat(), &message))?;
        Ok(model::Route { name, tenant: None, rules: vec![rule], release })
    }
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
