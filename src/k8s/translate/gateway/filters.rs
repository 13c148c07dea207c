//! Turns a rule's filters and timeouts into the route settings that mean the same.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::cors;
use crate::k8s::objects::gateway::spec::{self, Comparison, Filter, Headers, Timeouts, Url};
use crate::model::{HeaderEdits, Period, Policy, WrittenRedirect};

/// The timeout that stands for the API's `0s`, which means no limit.
const NO_LIMIT: &str = "400d";

fn setting<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

/// Sets what the filters say, and returns the mirrors.
pub(super) fn apply<'a>(
    filters: &'a [Filter],
    policy: &mut Policy,
) -> Result<Vec<&'a spec::Mirror>, String> {
    let mut mirrors = Vec::new();
    for filter in filters {
        match filter {
            Filter { request_header_modifier: Some(it), .. } => {
                policy.request_headers.get_or_insert_default().extend(headers(it)?)
            }
            Filter { response_header_modifier: Some(it), .. } => {
                policy.response_headers.get_or_insert_default().extend(headers(it)?)
            }
            Filter { url_rewrite: Some(it), .. } => policy.rewrite = Some(setting(url(it))?),
            Filter { request_redirect: Some(it), .. } => {
                let mut redirect = url(it);
                let usual =
                    it.scheme.as_deref().map(|scheme| if scheme == "https" { 443 } else { 80 });
                (redirect["scheme"], redirect["port"]) =
                    (json!(it.scheme), json!(it.port.or(usual)));
                redirect["status"] = json!(it.status_code);
                policy.redirect =
                    Some(Box::new(setting::<WrittenRedirect>(redirect)?.unconditional()?));
            }
            Filter { cors: Some(it), .. } => {
                Arc::make_mut(policy.guards.get_or_insert_default()).cors =
                    Some(cors::translate(it)?)
            }
            Filter { request_mirror: Some(it), .. } => mirrors.push(&**it),
            Filter { kind, .. } => return Err(format!("the filter {kind} is not served")),
        }
    }
    Ok(mirrors)
}

fn headers(Headers { set, add, remove }: &Headers) -> Result<HeaderEdits, String> {
    let table = |fields: &[Comparison]| {
        Map::from_iter(fields.iter().map(|it| (it.name.to_string(), json!(it.value))))
    };
    setting(json!({ "set": table(set), "add": table(add), "remove": remove }))
}

fn url(Url { hostname, path, .. }: &Url) -> Value {
    let rooted = |path: &Option<Box<str>>| {
        path.as_deref().map(|path| if path.is_empty() { "/" } else { path }).map(Value::from)
    };
    json!({ "host": hostname, "path": rooted(&path.replace_full_path), "prefix": rooted(&path.replace_prefix_match) })
}

/// Only one attempt can take time, so `request` and `backendRequest` become one limit.
pub(super) fn apply_timeouts(timeouts: &Timeouts, policy: &mut Policy) -> Result<(), String> {
    let written = [&timeouts.request, &timeouts.backend_request].into_iter().flatten();
    let limits = written.map(|text| Ok((text.parse::<Period<true>>()?.0, &**text)));
    let limits = limits.collect::<Result<Vec<_>, String>>()?;
    let shortest = limits.iter().filter(|(limit, _)| !limit.is_zero()).min().map(|(_, text)| *text);
    if !limits.is_empty() {
        let limits = json!({ "total": shortest, "response": shortest.unwrap_or(NO_LIMIT) });
        policy.timeouts.answer_like(setting(limits)?);
    }
    Ok(())
}

impl spec::Mirror {
    /// The share of requests to mirror, from 0 to 1.
    pub(super) fn share(&self) -> f64 {
        let fraction = self.fraction.map(|it| (it.numerator, it.denominator.unwrap_or(100)));
        let (part, whole) = fraction.unwrap_or((self.percent.unwrap_or(100), 100));
        (f64::from(part) / f64::from(whole.max(1))).min(1.0)
    }
}
