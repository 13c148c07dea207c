//! Says where a request would go, by asking what the proxy asks. It sends and counts nothing.

mod experiments;
mod gateways;
mod obstacles;
mod rollouts;

use std::net::{IpAddr, Ipv4Addr};
use std::slice;

use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

use super::api::{Explanation, Match, Share, VariantShare};
use super::guards::guards;
use crate::model::KeySource;
use crate::proxy::Claim;
use crate::split::{Choice, RequestView, Why};
use crate::table::{Found, Plan, Table};

/// A request that someone has described.
#[derive(Debug)]
pub(crate) struct Question {
    url: Uri,
    headers: HeaderMap,
    client: IpAddr,
    method: Method,
    /// Only this Gateway's routes are asked.
    gateway: Option<String>,
}

impl Question {
    /// Takes the URL and the headers as curl would.
    pub(crate) fn new(url: &str, headers: &[String], ip: Option<IpAddr>) -> Result<Self, String> {
        let mut map = HeaderMap::new();
        for line in headers {
            let (name, value) = parse_header(line).ok_or_else(|| {
                format!("{line:?} is not a header: write it like \"Name: value\"")
            })?;
            map.try_append(name, value).map_err(|_| "there are too many headers")?;
        }
        let client = ip.unwrap_or(Ipv4Addr::LOCALHOST.into()).to_canonical();
        Ok(Self { url: parse_url(url)?, headers: map, client, method: Method::GET, gateway: None })
    }

    pub(crate) fn at_gateway(self, gateway: Option<&str>) -> Self {
        Self { gateway: gateway.map(|name| name.trim().to_ascii_lowercase()), ..self }
    }

    pub(crate) fn with_method(self, method: &str) -> Result<Self, String> {
        let parsed = method.to_ascii_uppercase().parse();
        Ok(Self { method: parsed.map_err(|_| format!("{method:?} is not a method"))?, ..self })
    }

    pub(super) fn from_query(query: &str) -> Result<Self, String> {
        let (mut url, mut headers, mut ip) = (None, Vec::new(), None);
        let (mut gateway, mut method) = (None, "GET".into());
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "url" => url = Some(value),
                "header" => headers.push(value.into_owned()),
                "gateway" => gateway = Some(value),
                "method" => method = value,
                "ip" => {
                    ip = Some(value.parse().map_err(|_| format!("{value:?} is not an IP address"))?)
                }
                _ => {
                    return Err(format!(
                        "{key:?} is not a parameter: use `url`, `header`, `ip`, `method` or `gateway`"
                    ));
                }
            }
        }
        let url = url.ok_or("`url` is missing: add it, like ?url=example.com/cart")?;
        Self::new(&url, &headers, ip)?.at_gateway(gateway.as_deref()).with_method(&method)
    }

    pub(super) fn to_query(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("url", &self.url.to_string()).append_pair("ip", &self.client.to_string());
        for (name, value) in &self.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            query.append_pair("header", &format!("{name}: {value}"));
        }
        query.extend_pairs(self.gateway.iter().map(|name| ("gateway", name)));
        if self.method != Method::GET {
            query.append_pair("method", self.method.as_str());
        }
        query.finish()
    }

    pub(crate) fn answer(&self, table: &Table) -> Explanation {
        let (host, path) = (self.host(), self.url.path());
        // Overrides and stickiness see `Host`, and none of the headers that the proxy drops on arrival.
        let mut headers = self.headers.clone();
        let trusted = table.settings.trust.includes(self.client);
        let is_dropped = |name: &&HeaderName| Claim::of(name.as_str(), trusted) == Some(Claim::Own);
        for name in self.headers.keys().filter(is_dropped) {
            headers.remove(name);
        }
        if let Ok(host) = HeaderValue::from_str(host) {
            let _ = headers.try_insert(HOST, host);
        }
        let request =
            RequestView { headers: &headers, query: self.url.query(), client: self.client };
        let (Found { rule, matched, respelled }, others) = match self.find(table, &request) {
            Ok(found) => found,
            Err(reason) => return Explanation { reason, ..Explanation::default() },
        };
        let plan = rule.plan.load();
        let path = respelled.as_deref().unwrap_or(path);
        let stop = self.stop(&plan.policy, &matched.path, path);
        let arms = experiments::of(table, &plan, host, &request);
        let choice = plan.choose(&request, Some(&arms.preset)).filter(|_| stop.is_none());
        let is_by_arms = choice.is_some_and(|choice| !matches!(choice.why, Why::Override(_)));
        // Redirects come first, so no guard sees a request that goes nowhere else.
        let guards = choice
            .map(|_| guards(table, &plan.policy, slice::from_ref(matched)))
            .unwrap_or_default();
        let to_https = self.is_sent_to_https(table, &plan.policy, path);
        let variant = choice
            .filter(|choice| !(is_chance(&plan, choice) || is_by_arms && arms.is_chance))
            .map(|choice| &plan.variants[choice.variant]);
        let is_refused =
            variant.and_then(|it| it.treatment.as_ref()).is_some_and(|it| it.is_refused);
        let clauses = [
            to_https.then(|| "the route redirects to HTTPS, and the rest holds there".to_owned()),
            self.of_guards(&plan.policy, &guards),
            Some(arms.clauses.join("; ")).filter(|it| is_by_arms && !it.is_empty()),
            stop.or_else(|| Some(self.reason(&plan, choice))),
            is_refused.then(|| "it has no valid backend, so the request gets 500".to_owned()),
            (!others.is_empty()).then(|| {
                format!(
                    "it also has a route at {}: name a Gateway to see that",
                    others.join(" and ")
                )
            }),
        ];
        let shares = plan.variants.iter().map(|variant| VariantShare {
            variant: variant.name().to_string(),
            backend: variant.backend.name.to_string(),
            share: Share(variant.share),
        });
        Explanation {
            route: Some(plan.route.to_string()),
            matched: Some(Match::new(matched, table)),
            variant: variant.map(|variant| variant.name().to_string()),
            backend: variant.map(|variant| variant.backend.name.to_string()),
            why: choice.map(|choice| choice.why.label().to_owned()),
            guards,
            reason: clauses.into_iter().flatten().collect::<Vec<_>>().join("; "),
            shares: shares.collect(),
        }
    }

    fn host(&self) -> &str {
        let header = self.headers.get(HOST).and_then(|host| host.to_str().ok());
        let in_url = || self.url.authority()?.as_str().rsplit('@').next();
        header.or_else(in_url).unwrap_or_default()
    }

    fn reason(&self, plan: &Plan, choice: Option<Choice>) -> String {
        let redirects = plan.policy.redirect.is_some();
        let Some(choice) = choice else {
            return if redirects { "the route redirects" } else { "no variant has weight" }
                .to_owned();
        };
        let mut clauses = match choice.why {
            Why::Override(_) => Vec::new(),
            _ if is_chance(plan, &choice) => rollouts::in_general(plan),
            _ => rollouts::of_choice(plan, &choice),
        };
        // Where a rollout alone decides, who the user is does not matter.
        if clauses.is_empty() || plan.splitter.depends_on_key(&choice) {
            clauses.insert(0, self.why(plan, choice.why));
        }
        let mut reason = clauses.join("; ");
        if let Some((down, _)) = choice.instead_of {
            let outcome = match is_fallback(plan, &choice) {
                true => "the fallback serves",
                false => "others take its share",
            };
            reason += &format!(
                "; `{}` has no usable endpoint, so {outcome}",
                plan.variants[down as usize].name()
            );
        }
        if redirects {
            reason += "; all this unless the route redirects the request";
        }
        reason
    }

    fn why(&self, plan: &Plan, why: Why) -> String {
        let sources = &plan.splitter.sticky().0;
        match why {
            Why::Override(index) => {
                format!("override {} applies: {}", index + 1, plan.splitter.overrides()[index].0)
            }
            Why::Sticky(index) => match &sources[index] {
                KeySource::Field(field) => format!("the user is known by {field}"),
                KeySource::Ip => format!("the user is known by the address {}", self.client),
                KeySource::SetCookie(name) => format!("the user is known by the cookie `{name}`"),
            },
            Why::NewVisitor(_) => {
                let cookie = plan.splitter.sticky().issued_cookie().unwrap_or_default();
                format!(
                    "a new visitor is drawn at random, then kept there by the cookie `{cookie}`"
                )
            }
            Why::Random if sources.is_empty() => {
                "the route is not sticky, so each request is drawn at random".to_owned()
            }
            Why::Random => "the request has no sticky key, so it is drawn at random".to_owned(),
            Why::Arm => "the arm decides the variant".to_owned(),
            Why::Only => "no other variant has weight".to_owned(),
        }
    }
}

fn is_chance(plan: &Plan, choice: &Choice) -> bool {
    // With failover, the fallback serves only once every variant is down.
    let is_last = is_fallback(plan, choice) && !plan.policy.no_failover;
    matches!(choice.why, Why::Random | Why::NewVisitor(_))
        && plan.splitter.depends_on_key(choice)
        && !is_last
}

/// Nothing else takes over from another variant without having weight.
fn is_fallback(plan: &Plan, choice: &Choice) -> bool {
    choice.instead_of.is_some() && plan.variants[choice.drawn].declared == 0.0
}

fn parse_url(text: &str) -> Result<Uri, String> {
    let has_scheme = text.split_once("://").is_some_and(|(before, _)| !before.contains(['/', '?']));
    let prefix = match text {
        _ if has_scheme => "",
        _ if text.starts_with('/') => "http://localhost",
        _ => "http://",
    };
    format!("{prefix}{text}").parse().map_err(|error| format!("{text:?} is not a URL: {error}"))
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.parse().ok()?, HeaderValue::from_bytes(value.trim_ascii().as_bytes()).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_needs_no_scheme_and_no_host() {
        for (url, host, path) in [
            ("https://me@shop.test:8443/a?b", "shop.test:8443", "/a"),
            ("shop.test", "shop.test", "/"),
            ("shop.test/a?next=http://other.test/b", "shop.test", "/a"),
            ("/a#b", "localhost", "/a"),
        ] {
            let question = Question::new(url, &[], None).unwrap();
            assert_eq!((question.host(), question.url.path()), (host, path));
        }
    }

    #[test]
    fn a_question_reaches_the_server_as_it_was_asked() {
        let headers = ["Host: shop.test", "cookie: a=1+2&b", "cookie: c=é"].map(String::from);
        let asked = Question::new("10.0.0.1/a%20b?c=d&e", &headers, "::1".parse().ok()).unwrap();
        let heard = Question::from_query(&asked.to_query()).unwrap();
        assert_eq!(heard.host(), "shop.test");
        assert_eq!(
            (heard.url, heard.headers, heard.client),
            (asked.url, asked.headers, asked.client)
        );
    }

    #[test]
    fn a_bad_question_says_what_is_wrong() {
        for (query, cause) in [
            ("", "`url` is missing"),
            ("url=a+b", "not a URL"),
            ("url=/&header=x", "not a header"),
            ("url=/&ip=x", "not an IP address"),
            ("uri=/", "not a parameter"),
        ] {
            assert!(Question::from_query(query).unwrap_err().contains(cause), "{query}");
        }
    }
}
