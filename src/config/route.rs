//! A route of the file, checked against the rest of the file and turned into the model.

mod guards;
mod matching;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use self::matching::add_www_redirects;
pub(crate) use self::settings::{Role, RouteSettings, Setting};
use super::experiments::{self, Experiments};
use super::text::Text;
use super::{BackendSettings, Error};
use crate::model::{
    self, HttpsRedirect, Membership, Mirror, Name, Override, Release, Rollout, Rule, Variant,
    Weights, did_you_mean,
};

/// What is wrong, and at which of a route's keys.
struct KeyError {
    keys: Vec<&'static str>,
    message: String,
}

impl KeyError {
    fn at(keys: &[&'static str], message: &str) -> Self {
        Self { keys: keys.to_vec(), message: message.to_owned() }
    }
}

impl RouteSettings {
    pub(super) fn translate(
        mut self,
        name: Name,
        backends: &BTreeMap<Name, BackendSettings>,
        experiments: &Experiments,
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

        let joins = self.experiment.take().unwrap_or_default();
        let experiments = experiments::join(joins, self.backend.as_ref(), experiments)
            .map_err(|(key, message)| error(&["experiment", key], &message))?;
        let deciding = experiments.first().filter(|it| !it.variants.is_empty());
        if let Some(Membership { experiment, .. }) = deciding {
            let name = &experiment.name;
            if self.split.is_some() {
                let message =
                    format!("the weights are those of the experiment `{name}`: remove this");
                return Err(error(&["split"], &message));
            }
            if self.sticky.as_ref().is_some_and(|own| *own != experiment.sticky) {
                let message = format!(
                    "a visitor has one key on all routes of `{name}`: move this to `[experiments.{name}]`"
                );
                return Err(error(&["sticky"], &message));
            }
        }

        let (weights, key) = match (self.backend.take(), self.split.take()) {
            (Some(backend), None) => (Some(Weights::only(backend)), "backend"),
            (None, Some(split)) => (Some(split), "split"),
            (None, None)
                if deciding.is_some()
                    || self.redirect.is_some()
                    || self.root_redirect.is_some()
                    || self.https_redirect.unwrap_or_default() != HttpsRedirect::Never =>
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
        if let Some(Membership { experiment, variants: of_arms }) = deciding {
            let mut shares = BTreeMap::<_, (f64, &str)>::new();
            for (arm, backend) in experiment.arms.iter().zip(of_arms) {
                shares.entry(backend).or_insert((0.0, &arm.name)).0 += arm.share;
            }
            let of_arms = shares.into_iter().map(|(backend, (share, arm))| {
                variant(backend, share, &["experiment", "backends", arm])
            });
            variants = of_arms.collect::<Result<_, _>>()?;
        }
        let leads_somewhere = !variants.is_empty();
        let mut add_unweighted = |to: &Name, keys: &[&str]| {
            if let Err(position) = variants.binary_search_by(|variant| variant.name.cmp(to)) {
                variants.insert(position, variant(to, 0.0, keys)?);
            }
            Ok::<_, Error>(())
        };
        for (index, Override { to, .. }) in self.overrides().iter().enumerate() {
            add_unweighted(to, &["overrides", &index.to_string(), "to"])?;
        }
        if let Some(fallback) = &self.fallback {
            if !leads_somewhere {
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

        let located = |KeyError { keys, message }| error(&keys, &message);
        let matches = self.matches().map_err(located)?;
        self.check().map_err(|(keys, message)| error(keys, message))?;
        self.prepare_guards(&matches).map_err(located)?;
        let policy = Arc::new(self.take_policy());
        let rule = Rule {
            matches,
            variants,
            overrides: self.overrides.unwrap_or_default(),
            mirrors: Vec::from_iter(self.mirror),
            policy,
            fallback: self.fallback,
            experiments,
            ..Rule::default()
        };
        let release = self.rollout.map(|rollout| release(*rollout, &rule, backends)).transpose();
        let release = release
            .map_err(|(key, message)| error(&[&["rollout"], key.as_slice()].concat(), &message))?;
        Ok(model::Route {
            name,
            object: None,
            tenant: None,
            rules: vec![rule],
            release,
            aliases: None,
        })
    }
}

/// An error comes with the key at fault, if there is one.
fn release(
    rollout: Rollout,
    rule: &Rule,
    backends: &BTreeMap<Name, BackendSettings>,
) -> Result<Box<Release>, (Option<&'static str>, String)> {
    if let Some(to) = rollout.to.as_ref().filter(|to| !backends.contains_key(*to)) {
        return Err((Some("to"), unknown_backend(to, backends)));
    }
    Release::on_route(rollout, [rule]).map(Box::new)
}

fn unknown_backend(name: &Name, backends: &BTreeMap<Name, BackendSettings>) -> String {
    let advice = if backends.is_empty() {
        format!("add a `[backends.{name}]` section with its `endpoints`")
    } else {
        did_you_mean(name, backends.keys().map(|known| &**known))
    };
    format!("unknown backend `{name}`: {advice}")
}
