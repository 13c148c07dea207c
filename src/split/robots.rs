//! Requests that no person makes.

use std::cell::RefCell;
use std::sync::LazyLock;

use http::Method;
use http::header::USER_AGENT;
use regex::bytes::Regex;
use xxhash_rust::xxh3::xxh3_64;

use super::RequestView;

/// Probes succeed while users fail, and on a quiet route they outnumber the users.
pub(crate) fn is_health_check(method: &Method, path: &str, request: &RequestView) -> bool {
    is_probe(method, path) || agent(request).is_some_and(is_checker)
}

/// A health check, or a request of a bot.
#[inline]
pub(crate) fn is_robot(method: &Method, path: &str, request: &RequestView) -> bool {
    is_probe(method, path) || agent(request).is_some_and(is_bot)
}

fn agent<'a>(request: &RequestView<'a>) -> Option<&'a [u8]> {
    request.headers.get(USER_AGENT).map(|agent| agent.as_bytes())
}

fn is_probe(method: &Method, path: &str) -> bool {
    let is_probed = matches!(
        path.strip_suffix('/').unwrap_or(path),
        "/healthz"
            | "/livez"
            | "/readyz"
            | "/health"
            | "/healthcheck"
            | "/health/live"
            | "/health/ready"
            | "/actuator/health"
            | "/actuator/health/liveness"
            | "/actuator/health/readiness"
            | "/_health"
            | "/-/healthy"
            | "/-/ready"
            | "/ping"
            | "/up"
            | "/metrics"
    );
    is_probed && matches!(*method, Method::GET | Method::HEAD)
        || path.starts_with("/grpc.health.v1.Health/")
}

/// How the `User-Agent` of probes, balancers' health checks and uptime monitors starts.
const CHECKERS: [&str; 16] = [
    "kube-probe/",
    "ELB-HealthChecker/",
    "Amazon-Route53-Health-Check-Service",
    "GoogleHC/",
    "GoogleStackdriverMonitoring-UptimeChecks",
    "Edge Health Probe",
    "Azure Traffic Manager Endpoint Monitor",
    "Consul Health Check",
    "Envoy/HC",
    "Prometheus/",
    "Blackbox Exporter/",
    "Blackbox-Exporter/",
    "Pingdom.com_bot",
    "Uptime-Kuma/",
    "Mozilla/5.0+(compatible; UptimeRobot/",
    "Mozilla/5.0 (compatible; Cloudflare-Traffic-Manager/",
];

fn is_checker(agent: &[u8]) -> bool {
    CHECKERS.iter().any(|start| agent.starts_with(start.as_bytes()))
}

/// What crawlers, link previews and synthetic monitors say of themselves in `User-Agent`.
const BOTS: &str = "(?i-u)bot(?:[/;)-]|$)|\\bbot\\b|crawl|spider|slurp|scrap|\\+https?:|lighthouse|synthetics\
    |facebookexternalhit|whatsapp/|mediapartners-google|google-inspectiontool|googleother|bingpreview\
    |chatgpt-user|claude-user|perplexity-user|checkly|statuscake|site24x7";

fn is_bot(agent: &[u8]) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(BOTS).ok());
    thread_local! {
        /// The hashes of agents that are known to be no bots. Few browsers make most requests.
        static PEOPLE: RefCell<[u64; 256]> = const { RefCell::new([0; 256]) };
    }
    let hash = xxh3_64(agent);
    PEOPLE.with_borrow_mut(|people| {
        let known = &mut people[usize::from(hash as u8)];
        let is_bot = *known != hash
            && (is_checker(agent) || PATTERN.as_ref().is_some_and(|it| it.is_match(agent)));
        if !is_bot {
            *known = hash;
        }
        is_bot
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bots_are_told_from_people() {
        let is_bot = |agent: &str| is_bot(agent.as_bytes());
        for agent in [
            "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
            "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2)",
            "Slackbot-LinkExpanding 1.0",
            "Mozilla/5.0 (compatible; Bytespider; spider-feedback@bytedance.com)",
            "facebookexternalhit/1.1",
            "Googlebot",
        ] {
            assert!(is_bot(agent) && is_bot(agent), "{agent}");
        }
        for agent in [
            "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
            "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 Chrome/120.0 Mobile",
            "okhttp/4.12.0",
        ] {
            assert!(!is_bot(agent) && !is_bot(agent), "{agent}");
        }
    }
}
