//! A route's rollout, the variants that it may need, and the order that a person has left for it.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::reader::{Reader, Strictness};
use crate::config::Setting;
use crate::config::annotation::yaml;
use crate::k8s::objects::{Fault, ORDER_ANNOTATION, Outcome, Path, Reason, ServiceBackend};
use crate::k8s::translate::MOST_VARIANTS;
use crate::model::{Name, Release, Rollout, Rule, Variant};
use crate::rollout::{Order, State};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    audience: Vec<IgnoredAny>,
    ignore: Vec<IgnoredAny>,
}

/// Reads the annotation's text. Names become those of Services, in lower case.
pub(crate) fn parse(text: &str) -> Result<Rollout, String> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err("it is empty: write it like `{to: shop-v2}`, or remove it".to_owned());
    }
    // Conditions are counted first, since each expression is compiled as it is read.
    if yaml::<Outline>(text).is_ok_and(|it| it.audience.len().max(it.ignore.len()) > MOST_VARIANTS)
    {
        return Err(format!("there are too many conditions: the most is {MOST_VARIANTS}"));
    }
    let mut rollout: Rollout = yaml(text)?;
    for name in rollout.to.iter_mut().chain(&mut rollout.from) {
        *name = name.to_ascii_lowercase().parse()?;
    }
    // A tenant that could name a file could have the proxy send out its own token.
    if rollout.credentials().any(|(.., it)| it.files().next().is_some() || it.username().is_some())
    {
        return Err(
            "an annotation's `credentials` take only `secret`: put them in a Secret".to_owned()
        );
    }
    if let Some(approval) = &mut rollout.approved {
        // The revision, after the slash, keeps its case.
        let end = approval.id.find('/').unwrap_or(approval.id.len());
        approval.id[..end].make_ascii_lowercase();
    }
    Ok(rollout)
}

/// Reads an Ingress's rollout. If the route is `open`, `rules` get the variants that it may need.
pub(crate) fn read(
    reader: &mut Reader,
    paths: &[&Path],
    rules: &mut [Rule],
    open: bool,
) -> Option<Box<Release>> {
    let (release, needed) =
        read_release(reader, paths.first().map(|path| &path.backend), rules, open);
    for rule in rules.iter_mut().filter(|_| open && !needed.is_empty()) {
        if let Some(path) = paths.iter().find(|path| rule.matches.first() == Some(&path.matched)) {
            add_spares(reader, path, rule, &needed, release.as_deref());
        }
    }
    release
}

/// Also returns the variants that the rollout or its stored state may send traffic to.
pub(crate) fn read_release(
    reader: &mut Reader,
    backend: Option<&ServiceBackend>,
    rules: &[Rule],
    open: bool,
) -> (Option<Box<Release>>, BTreeSet<Name>) {
    match order(reader.annotations.get(ORDER_ANNOTATION)) {
        Ok(order) => reader.out.order = order,
        Err(fault) => reader.out.faults.push(fault),
    }
    let (state, unreadable) = reader.cluster.rollout_state(&reader.object.name());
    if let Some(why) = unreadable {
        reader.report(Fault::new(Reason::UnreadableState, why.clone()));
    }
    let release =
        reader.setting(Setting::Rollout, |reader, text, strictness| -> Result<_, String> {
            let rollout = parse(text)?;
            let Some(backend) = backend.filter(|_| !rules.is_empty()) else { return Ok(None) };
            let release =
                release(rollout, rules, state.filter(|_| strictness == Strictness::Lenient));
            if !open {
                // No rollout starts on a closed route, but one that has begun keeps its outcome for later.
                return Ok(release.ok().filter(|_| state.is_some()));
            }
            let release = release?;
            // A Service that does not exist is no typo here: the rollout waits for it.
            reader.destination(&release.to, backend, Strictness::Lenient)?;
            Ok(Some(release))
        });
    let release = release.flatten();

    let stored_names = state.into_iter().flat_map(|state| {
        [&state.baseline, &state.canary]
            .into_iter()
            .chain(state.previous.as_ref().map(|it| &it.replaced))
    });
    let needed = release.iter().map(|it| &it.to).chain(stored_names).cloned().collect();
    (release.map(Box::new), needed)
}

/// Reads the text of the annotation that `splitway rollout` leaves.
pub(crate) fn order(text: Option<&str>) -> Result<Option<Order>, Fault> {
    text.map(serde_json::from_str).transpose().map_err(|error| {
        let cause = format!("{error}; `splitway rollout` writes it");
        Fault::of(ORDER_ANNOTATION, Reason::InvalidSetting, cause).with(Outcome::Ignored)
    })
}

/// A rollout that has `begun` keeps its `from` when the route gains a variant, since to drop it
/// would undo a promotion and forget a rollback.
fn release(mut rollout: Rollout, rules: &[Rule], begun: Option<&State>) -> Result<Release, String> {
    // A rule that has no backend to name answers by itself, and takes no part.
    let rules = rules.iter().filter(|rule| rule.live_variants().all(|name| !name.is_empty()));
    Release::on_route(rollout.clone(), rules.clone()).or_else(|(_, error)| {
        rollout.from = rollout.from.take().or_else(|| Some(begun?.from.clone()));
        Release::on_route(rollout, rules).map_err(|_| error)
    })
}

fn add_spares(
    reader: &mut Reader,
    path: &Path,
    rule: &mut Rule,
    needed: &BTreeSet<Name>,
    release: Option<&Release>,
) {
    let lists = |name: &Name| rule.variants.iter().any(|variant| variant.name == *name);
    let target = release.filter(|release| lists(&release.from)).map(|release| &release.to);
    for name in needed {
        let Ok(destination) = reader.destination(name, &path.backend, Strictness::Lenient) else {
            continue;
        };
        if target == Some(name) {
            reader.require(&destination);
        }
        if !lists(name) {
            let backend = reader.backend(&destination);
            rule.spares.push(Variant { name: name.clone(), backend, weight: 0.0 });
        }
    }
}
