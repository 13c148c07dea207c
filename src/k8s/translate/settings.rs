//! The `splitway.io/*` annotations: each is the file's setting of that name, in YAML.

use std::borrow::Cow;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::reader::{Proof, Reader};
use super::splits::{self, Splits};
use super::{INVALID, MOST_VARIANTS};
use crate::k8s::objects::{Ingress, Path};
use crate::k8s::store::rollouts::ORDER_ANNOTATION;
use crate::model::{Mirror, Name, Override, Policy, did_you_mean};

const PREFIX: &str = "splitway.io/";
pub(super) const KEYS: [&str; 15] = [
    "split",
    "sticky",
    "salt",
    "cookie",
    "overrides",
    "timeouts",
    "failover",
    "max_body_size",
    "mirror",
    "request_headers",
    "response_headers",
    "rewrite",
    "redirect",
    "private_while_split",
    "rollout",
];

#[derive(Default)]
pub(super) struct Settings {
    pub(super) policy: Policy,
    pub(super) splits: Splits,
    pub(super) overrides: Vec<Override>,
    pub(super) mirror: Option<Mirror>,
}

pub(super) fn yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}

/// `paths` are those that the settings apply to.
pub(super) fn read(reader: &mut Reader, paths: &[&Path]) -> Settings {
    for (key, _) in written(reader.ingress).filter(|(key, _)| !KEYS.contains(&&**key)) {
        let advice = match &*key {
            "host" | "path" | "path_type" | "backend" => {
                "that is in the Ingress's rules".to_owned()
            }
            key => did_you_mean(key, KEYS),
        };
        reader.fault(INVALID, format!("unknown annotation `{PREFIX}{key}`: {advice} (until it is mended, removed settings stay in force)"));
    }

    let mut settings = Settings::default();
    settings.policy.salt = (*reader.key.namespace).into();
    // A rollout divides what the others give, so it is read once the rules are built.
    for key in KEYS.into_iter().filter(|key| *key != "rollout") {
        one(reader, key, |reader, text, proof| settings.set(key, text, reader, paths, proof));
    }
    settings
}

pub(super) fn one<T>(
    reader: &mut Reader,
    key: &str,
    parse: impl FnMut(&Reader, &str, Proof) -> Result<T, String>,
) -> Option<T> {
    let has_unknown = || written(reader.ingress).any(|(key, _)| !KEYS.contains(&&*key));
    match written(reader.ingress).find(|(own, _)| own == key) {
        Some((_, text)) => reader.setting(&format!("{PREFIX}{key}"), text, parse),
        // The unknown one may be this one, mistyped.
        None if has_unknown() => reader.keep(&format!("{PREFIX}{key}"), "", parse),
        None => None,
    }
}

/// Each setting's key and text. Annotations are usually written with dashes, so those work too.
fn written(ingress: &Ingress) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let settings = ingress.annotations.iter().filter(|(name, _)| **name != *ORDER_ANNOTATION);
    settings.filter_map(|(name, text)| {
        let key = name.strip_prefix(PREFIX)?;
        let key = match key.contains(|letter: char| letter == '-' || letter.is_ascii_uppercase()) {
            true => key.to_ascii_lowercase().replace('-', "_").into(),
            false => key.into(),
        };
        Some((key, &**text))
    })
}

impl Settings {
    /// Changes nothing if it fails.
    fn set(
        &mut self,
        key: &str,
        text: &str,
        reader: &Reader,
        paths: &[&Path],
        proof: Proof,
    ) -> Result<(), String> {
        let exists = |to: &Name| {
            paths.iter().try_for_each(|path| reader.destination(to, path, proof).map(drop))
        };
        let policy = &mut self.policy;
        match key {
            "salt" if text.is_empty() => policy.salt = "".into(),
            _ if text.is_empty() => {
                return Err("it is empty: give it a value, or remove it".to_owned());
            }
            "split" => self.splits = splits::resolve(text, reader, paths, proof)?,
            "sticky" if text.trim_start().starts_with(['[', '-', '"', '\'']) => {
                policy.sticky = Some(yaml(text)?)
            }
            // In YAML, `header: x-user-id` with its stray space would be a table.
            "sticky" => {
                policy.sticky =
                    Some(serde_json::from_value(text.into()).map_err(|error| error.to_string())?)
            }
            "salt" => policy.salt = yaml::<String>(text)?.trim().into(),
            "cookie" => policy.cookie = yaml(text)?,
            "overrides" => {
                // Counted first, since each expression is compiled as it is read.
                if yaml::<Vec<IgnoredAny>>(text).is_ok_and(|list| list.len() > MOST_VARIANTS) {
                    return Err(format!("these are too many: the most is {MOST_VARIANTS}"));
                }
                let overrides: Vec<Override> = yaml(text)?;
                for Override { to, .. } in &overrides {
                    // Where paths have different ports, it is enough that it fits one.
                    let mut fits =
                        paths.iter().map(|path| reader.destination(to, path, proof).map(drop));
                    fits.clone().find(Result::is_ok).or_else(|| fits.next()).transpose()?;
                }
                self.overrides = overrides;
            }
            "timeouts" => policy.timeouts = yaml(text)?,
            "failover" => policy.no_failover = !yaml::<bool>(text)?,
            "max_body_size" => policy.max_body_size = Some(yaml(text)?),
            "mirror" => {
                let mirror: Mirror = yaml(text)?;
                exists(&mirror.to)?;
                self.mirror = Some(mirror);
            }
            "request_headers" => policy.request_headers = Some(yaml(text)?),
            "response_headers" => policy.response_headers = Some(yaml(text)?),
            "rewrite" => policy.rewrite = Some(yaml(text)?),
            "redirect" => policy.redirect = Some(yaml(text)?),
            _ => policy.private_while_split = yaml(text)?,
        }
        Ok(())
    }
}
