//! A route as it is written, and its translation into the model.

use std::sync::Arc;

use serde::Deserialize;

use super::text::Text;
use super::{Backends, Error};
use crate::model::{
    self, CookieSettings, Host, Match, Name, OneOrMany, Override, PathMatch, PathType, Policy,
    RoutePath, RouteTimeouts, Rule, Sticky, Variant, Weights, did_you_mean,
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
}

impl Route {
    pub(super) fn translate(
        self,
        name: Name,
        backends: &Backends,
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
            (Some(backend), None) => (Weights::only(backend), "backend"),
            (None, Some(split)) => (split, "split"),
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
        let variants =
            weights.iter().map(|(backend, weight)| variant(backend, weight, &[key, backend]));
        let mut variants = variants.collect::<Result<Vec<_>, _>>()?;
        for (index, Override { to, .. }) in self.overrides.iter().enumerate() {
            if let Err(position) = variants.binary_search_by(|variant| variant.name.cmp(to)) {
                variants
                    .insert(position, variant(to, 0.0, &["overrides", &index.to_string(), "to"])?);
            }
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
        let path = PathMatch::new(self.path_type, self.path);
        let matches = hosts.into_iter().map(|host| Match { host, path: path.clone() }).collect();

        let policy = Arc::new(Policy {
            sticky: self.sticky,
            salt: self.salt.trim().into(),
            cookie: self.cookie,
            timeouts: self.timeouts,
        });
        Ok(model::Route {
            name,
            rules: vec![Rule { matches, variants, overrides: self.overrides, policy }],
        })
    }
}

fn unknown_backend(name: &Name, backends: &Backends) -> String {
    let advice = if backends.is_empty() {
        format!("add a `[backends.{name}]` section with its `endpoints`")
    } else {
        did_you_mean(name, backends.keys().map(|known| &**known))
    };
    format!("unknown backend `{name}`: {advice}")
}
