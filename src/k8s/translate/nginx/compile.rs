//! Puts the values of several annotations together into one setting, with nginx's defaults.

use serde_json::{Value, json};

use super::table::Row;
use crate::config::Setting::{self, *};

const CORS_METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
const CORS_HEADERS: &str = "DNT, Keep-Alive, User-Agent, X-Requested-With, If-Modified-Since, \
    Cache-Control, Content-Type, Range, Authorization";

#[derive(Default)]
pub(super) struct Parts {
    /// The parsed annotations, in the table's order.
    values: Vec<(&'static Row, Value)>,
    /// The settings that cannot be served. Each has been reported.
    broken: Vec<Setting>,
}

/// The annotations that a guard cannot do without. The first names its Secret or service.
pub(super) fn needed(setting: Setting) -> &'static [&'static str] {
    match setting {
        BasicAuth => &["auth-secret", "auth-type"],
        ForwardAuth => &["auth-url"],
        ClientCertificate => &["auth-tls-secret"],
        _ => &[],
    }
}

impl Parts {
    /// Null stands for a value that asks for nothing.
    pub(super) fn add(&mut self, row: &'static Row, value: Value) {
        if !value.is_null() {
            self.values.push((row, value));
        }
    }

    pub(super) fn give_up(&mut self, setting: Setting) {
        self.broken.push(setting);
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.values.iter().find(|(row, _)| row.name == name).map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    fn of(&self, setting: Setting) -> impl Iterator<Item = &(&'static Row, Value)> {
        self.values.iter().filter(move |(row, _)| row.setting == Some(setting))
    }

    /// The annotation to blame if the whole setting is refused.
    pub(super) fn answerable_for(&self, setting: Setting) -> &'static str {
        let first = || self.of(setting).next().map(|(row, _)| row.name);
        needed(setting).first().copied().or_else(first).unwrap_or("backend-protocol")
    }

    /// The setting's parts, laid over its defaults.
    fn over(&self, setting: Setting, mut table: Value) -> Value {
        for (row, value) in self.of(setting).filter(|(row, _)| !row.part.is_empty()) {
            table[row.part] = value.clone();
        }
        table
    }

    /// The value of `splitway.io/KEY` that means the same. The error names a needed annotation that
    /// is missing.
    pub(super) fn compile(&self, key: Setting) -> Result<Option<Value>, &'static str> {
        if self.broken.contains(&key) {
            return Ok(None);
        }
        let last = self.of(key).last();
        if let Some(missing) = last.and(needed(key).iter().find(|it| self.get(it).is_none())) {
            return Err(missing);
        }
        let has = |name| self.get(name).is_some();
        let over = |defaults| self.over(key, defaults);
        let protocol = self.text("backend-protocol").unwrap_or_default();
        Ok(Some(match (key, last) {
            (Sticky, None) if has("affinity") => json!("set-cookie:INGRESSCOOKIE"),
            (Cookie, _) if has("affinity") => over(json!({ "max_age": "session" })),
            (Balance, _) if has("affinity") => over(json!({ "affinity": "balanced" })),
            (Balance, _) if !has("upstream-hash-by") => return Ok(None),
            (Tls, _) if protocol.ends_with('S') => over(json!({ "verify": false })),
            (Tls, _) | (_, None) => return Ok(None),

            (Protocol, _) => json!(if protocol.starts_with("GRPC") { "http2" } else { "http1" }),
            (Redirect, _) if has("temporal-redirect") => over(json!({ "status": 302 })),
            (Redirect, _) if has("permanent-redirect") => over(json!({ "status": 301 })),
            (Redirect, _) => return Ok(None),
            (Timeouts, _) => self.timeouts(),
            (Retries, _) => self.retries(),
            (ForwardAuth, _) => self.forward_auth(),
            (ClientCertificate, _) => over(json!({ "whole_host": true, "intermediates": 1 })),
            (ClientLimits, _)
                if has("limit-rps") || has("limit-rpm") || has("limit-connections") =>
            {
                over(json!({ "status": 503 }))
            }
            (Cors, _) if self.get("cors-allow-origin") == Some(&json!([])) => return Ok(None),
            (Cors, _) if self.get("enable-cors") == Some(&json!(true)) => over(json!({
                "origins": "*",
                "methods": CORS_METHODS,
                "headers": CORS_HEADERS,
                "credentials": true,
                "max_age": "20d",
            })),
            (ClientLimits | Cors, _) => return Ok(None),
            (BasicAuth, _) => over(json!({})),
            (_, Some((row, whole))) if row.part.is_empty() => whole.clone(),
            _ => over(json!({})),
        }))
    }

    /// nginx's limits are on each pause, whether before the head, in a body or on a stream.
    fn timeouts(&self) -> Value {
        let mut timeouts = self.over(Timeouts, json!({}));
        if let Some(read) = self.get("proxy-read-timeout") {
            let seconds = |it: &Value| it.as_str()?.trim_end_matches('s').parse::<u64>().ok();
            timeouts["stream_idle"] = read.clone();
            if seconds(read) > seconds(&timeouts["stall"]) {
                timeouts["stall"] = read.clone();
            }
        }
        timeouts
    }

    fn retries(&self) -> Value {
        let mut retries = self.over(Retries, json!({ "on": ["error", "timeout"] }));
        let mut on = retries["on"].as_array().cloned().unwrap_or_default();
        if on.iter().any(|word| word == "off") {
            return json!({ "on": [], "attempts": 1 });
        }
        retries["non_idempotent"] = json!(on.iter().any(|word| word == "non_idempotent"));
        on.retain(|word| word != "non_idempotent");
        retries["on"] = on.into();
        retries
    }

    fn forward_auth(&self) -> Value {
        let mut auth = self.over(ForwardAuth, json!({}));
        if let Some(signin) = self.text("auth-signin") {
            let name = self.text("auth-signin-redirect-param").unwrap_or("rd");
            auth["signin"] = with_way_back(signin, name).into();
        }
        auth
    }
}

fn with_way_back(signin: &str, name: &str) -> String {
    let is_it =
        |pair: &str| pair.split_once('=').is_some_and(|it| it.0 == name && !it.1.is_empty());
    let separator = match signin.split_once('?') {
        Some((_, query)) if query.split('&').any(is_it) => return signin.to_owned(),
        Some(_) => '&',
        None => '?',
    };
    format!("{signin}{separator}{name}=${{scheme}}://${{authority}}${{escaped_target}}")
}

#[cfg(test)]
mod tests {
    use super::super::table::ROWS;
    use super::*;

    fn compiled(key: Setting, written: &[(&str, &str)]) -> Result<Option<Value>, &'static str> {
        let mut parts = Parts::default();
        for row in ROWS {
            if let Some((_, text)) = written.iter().find(|(name, _)| *name == row.name) {
                parts.add(row, row.parse.unwrap()(text).unwrap());
            }
        }
        parts.compile(key)
    }

    #[test]
    fn the_way_back_is_added_once() {
        let back = "${scheme}://${authority}${escaped_target}";
        assert_eq!(with_way_back("/in", "rd"), format!("/in?rd={back}"));
        assert_eq!(with_way_back("/in?card=1", "rd"), format!("/in?card=1&rd={back}"));
        assert_eq!(with_way_back("/in?a=b&rd=/", "rd"), "/in?a=b&rd=/");
    }

    #[test]
    fn half_a_guard_is_no_guard_left_out() {
        assert_eq!(compiled(BasicAuth, &[("auth-secret", "users")]), Err("auth-type"));
        assert_eq!(compiled(ForwardAuth, &[("auth-signin", "/in")]), Err("auth-url"));
        let verify = |word| compiled(ClientCertificate, &[("auth-tls-verify-client", word)]);
        assert_eq!((verify("on"), verify("off")), (Err("auth-tls-secret"), Ok(None)));
    }

    #[test]
    fn a_forced_redirect_wins_and_an_unforced_one_says_nothing() {
        let redirect = |plain, forced| {
            compiled(HttpsRedirect, &[("ssl-redirect", plain), ("force-ssl-redirect", forced)])
        };
        assert_eq!(redirect("false", "true"), Ok(Some(json!(true))));
        assert_eq!(redirect("true", "false"), Ok(Some(json!("with_certificate"))));
    }

    #[test]
    fn the_longer_timeout_covers_pauses() {
        let written = [("proxy-read-timeout", "90"), ("proxy-send-timeout", "600")];
        let wanted = json!({ "response": "90s", "stream_idle": "90s", "stall": "600s" });
        assert_eq!(compiled(Timeouts, &written), Ok(Some(wanted)));
    }
}
