//! ingress-nginx's canaries and cookie affinity. `docs/ingress-nginx.md` says where Splitway differs.

use serde_json::json;

use super::INVALID;
use super::reader::{Destination, Reader};
use crate::k8s::objects::{Ingress, Path};
use crate::model::{Condition, CookieSettings, Field, Match, Sticky, Test, did_you_mean};

const PREFIX: &str = "nginx.ingress.kubernetes.io/";
const CANARY_SETTINGS: [&str; 7] = [
    "canary",
    "canary-weight",
    "canary-weight-total",
    "canary-by-header",
    "canary-by-header-value",
    "canary-by-header-pattern",
    "canary-by-cookie",
];

fn own(ingress: &Ingress) -> impl Iterator<Item = (&str, &str)> {
    ingress
        .annotations
        .iter()
        .filter_map(|(name, text)| Some((name.strip_prefix(PREFIX)?, text.trim())))
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match &*text.trim().to_ascii_lowercase() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(format!("{text:?} is not `true` or `false`")),
    }
}

/// Where `canary` is mistyped, its other settings tell, so that a canary does not turn into a rival.
pub(crate) fn is_canary(ingress: &Ingress) -> bool {
    let has_settings = || own(ingress).any(|(name, _)| name.starts_with("canary-"));
    own(ingress)
        .any(|(name, text)| name == "canary" && boolean(text).unwrap_or_else(|_| has_settings()))
}

/// Flagger and Argo Rollouts blank an annotation to take it away.
fn read<T>(
    reader: &mut Reader,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Option<T> {
    let (full_name, parse) =
        (format!("{PREFIX}{name}"), |_: &Reader, text: &str, _| parse(text.trim()));
    match own(reader.ingress).find(|(own, _)| *own == name) {
        Some((_, "")) => None,
        Some(_) => reader.annotation(&full_name, parse),
        // The unknown one may be this one, mistyped.
        None => {
            unknown_canary_setting(reader.ingress).and_then(|_| reader.keep(&full_name, "", parse))
        }
    }
}

fn unknown_canary_setting(ingress: &Ingress) -> Option<&str> {
    own(ingress)
        .map(|(name, _)| name)
        .find(|name| name.starts_with("canary") && !CANARY_SETTINGS.contains(name))
}

/// What a canary Ingress adds to the paths that it joins.
#[derive(Debug)]
pub(crate) struct Canary {
    paths: Box<[Path]>,
    /// From 0 to 100.
    pub(super) percent: f64,
    pub(super) by_header: Vec<Pin>,
    pub(super) by_cookie: Vec<Pin>,
}

#[derive(Debug)]
pub(super) struct Pin {
    pub(super) when: Condition,
    /// Or else to the main Service.
    pub(super) to_canary: bool,
}

impl Canary {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let number = |text: &str| {
            let number = text
                .trim_end_matches('%')
                .trim()
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite() && *number >= 0.0);
            number.ok_or_else(|| format!("{text:?} is not a weight: write it like 10 or 0.5"))
        };
        if let Some(name) = unknown_canary_setting(reader.ingress) {
            let advice = did_you_mean(name, CANARY_SETTINGS);
            reader.fault(INVALID, format!("unknown annotation `{PREFIX}{name}`: {advice}"));
        }
        read(reader, "canary", boolean);
        let weight = read(reader, "canary-weight", number).unwrap_or(0.0);
        let total = read(reader, "canary-weight-total", number).unwrap_or(0.0).max(100.0);
        let header = read(reader, "canary-by-header", Field::header);
        let value = read(reader, "canary-by-header-value", |text| Ok(Test::Equals(text.into())));
        let pattern =
            read(reader, "canary-by-header-pattern", |text| text.parse().map(Test::Matches));
        let cookie = read(reader, "canary-by-cookie", Field::cookie);

        let always_or_never = |field: Field| {
            let pin = |(word, to_canary): (&str, _)| Pin {
                when: Condition::Field(field.clone(), Test::Equals(word.into())),
                to_canary,
            };
            Vec::from([("always", true), ("never", false)].map(pin))
        };
        // A pattern that has never been valid must not turn `always` back on.
        let has_pattern = own(reader.ingress)
            .any(|(name, text)| name == "canary-by-header-pattern" && !text.is_empty());
        let by_header = match (header, value.or(pattern)) {
            (Some(header), Some(test)) => {
                vec![Pin { when: Condition::Field(header, test), to_canary: true }]
            }
            (Some(header), None) if !has_pattern => always_or_never(header),
            _ => Vec::new(),
        };

        for path in &reader.ingress.paths {
            let has_main = reader
                .cluster
                .server_of(&path.matched)
                .is_some_and(|main| main.namespace == reader.key.namespace);
            if let Err(fault) = reader.check(&path.into()) {
                reader.fault("InvalidBackend", fault);
            } else if !has_main && !path.matched.is_last_resort() {
                reader.fault(
                    "NoMainIngress",
                    format!(
                        "no Ingress of this namespace serves {}, so its canary gets nothing",
                        path.matched
                    ),
                );
            }
        }
        let (paths, percent) = (reader.ingress.paths.clone(), (weight * 100.0 / total).min(100.0));
        Self {
            paths,
            percent,
            by_header,
            by_cookie: cookie.map(always_or_never).unwrap_or_default(),
        }
    }

    pub(super) fn destination(&self, matched: &Match) -> Option<Destination> {
        self.paths.iter().find(|path| path.matched == *matched).map(Into::into)
    }
}

/// Cookie affinity keeps a user on a variant.
pub(super) fn affinity(reader: &mut Reader) -> Option<(Sticky, CookieSettings)> {
    let is_cookie = |text: &str| {
        if text.eq_ignore_ascii_case("cookie") {
            Ok(())
        } else {
            Err("the only kind is `cookie`".to_owned())
        }
    };
    read(reader, "affinity", is_cookie)?;
    let named = |name: &str| {
        serde_json::from_value(json!([format!("set-cookie:{name}")]))
            .map_err(|error| error.to_string())
    };
    let sticky =
        read(reader, "session-cookie-name", named).or_else(|| named("INGRESSCOOKIE").ok())?;

    let mut cookie = json!({ "max_age": "session" });
    for (name, key) in [
        ("expires", "max_age"),
        ("max-age", "max_age"),
        ("path", "path"),
        ("domain", "domain"),
        ("samesite", "same_site"),
        ("secure", "secure"),
    ] {
        let value = read(reader, &format!("session-cookie-{name}"), |text| {
            let value = match key {
                "max_age" => json!(format!(
                    "{}s",
                    text.parse::<u64>()
                        .map_err(|_| format!("{text:?} is not a number of seconds"))?
                        .min(400 * 86_400)
                )),
                "secure" => json!(boolean(text)?),
                "same_site" => json!(text.to_ascii_lowercase()),
                _ => json!(text),
            };
            serde_json::from_value::<CookieSettings>(json!({ key: value }))
                .map(|_| value)
                .map_err(|error| error.to_string())
        });
        if let Some(value) = value {
            cookie[key] = value;
        }
    }
    Some((sticky, serde_json::from_value(cookie).ok()?))
}

pub(super) fn report_stray_canary_settings(reader: &mut Reader) {
    if own(reader.ingress).any(|(name, _)| name.starts_with("canary-"))
        && own(reader.ingress).all(|(name, _)| name != "canary")
    {
        reader.fault(
            INVALID,
            format!("its canary settings have no effect without `{PREFIX}canary: \"true\"`"),
        );
    }
}
