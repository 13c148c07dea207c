//! Puts an Ingress's paths, weights and settings together into rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reader::{CONFIGMAP, Destination, Proof, Reader};
use super::settings::{self, Settings};
use super::splits::{self, Split, Splits, have_one_service};
use super::{Canary, INVALID, MOST_VARIANTS, foreign, nginx, rollout, traefik};
use crate::k8s::objects::Path;
use crate::model::{Match, Mirror, Name, Override, Policy, Release, Rule, Variant};

const ACME: &str = "/.well-known/acme-challenge/";
/// A backend that never has an endpoint.
const CLOSED: &str = "splitway/closed";

/// Where one path's requests go.
struct Draft {
    own: Destination,
    split: Split,
    overrides: Vec<Override>,
    /// The weights are in another product's form, which draws per request.
    foreign: bool,
}

pub(super) fn build(
    reader: &mut Reader,
    weights: Option<&str>,
) -> (Vec<Rule>, Option<Box<Release>>) {
    // cert-manager may add its challenge to the user's Ingress. It is no part of the site.
    let (challenges, paths): (Vec<&Path>, Vec<_>) = reader.ingress.paths.iter().partition(|path| {
        path.matched.path.text().starts_with(ACME)
            && path.service.starts_with("cm-acme-http-solver")
    });
    let mut groups = BTreeMap::<&Match, Vec<&Path>>::new();
    paths.iter().for_each(|path| groups.entry(&path.matched).or_default().push(path));
    let mut groups: Vec<_> = groups.into_values().collect();

    nginx::report_stray_canary_settings(reader);
    let open = foreign::may_open(reader);
    let mut settings = settings::read(reader, &paths);
    let resolve = |reader: &Reader, text: &str, proof| splits::resolve(text, reader, &paths, proof);
    let from_map = match weights {
        Some(text) => reader.setting(CONFIGMAP, text, resolve),
        None if reader.remembers(CONFIGMAP) && reader.cluster.has_mistyped_key(reader.key) => {
            reader.keep(CONFIGMAP, "", resolve)
        }
        None => None,
    };
    settings.splits.extend(from_map.unwrap_or_default());
    let from_traefik = traefik::read(reader, &groups);
    let mut builder = Builder::new(reader, settings, have_one_service(&paths));

    groups.retain(|group| is_ours(reader, &group[0].matched));
    for group in &groups {
        let rule = if open {
            builder.rule(reader, group, &from_traefik)
        } else {
            plain(group[0], Name::of_object(CLOSED))
        };
        builder.add(rule);
    }
    let release = rollout::read(reader, &paths, &mut builder.rules, open);
    for path in challenges {
        if is_ours(reader, &path.matched) {
            builder.add(plain(path, reader.backend(&path.into())));
        }
    }
    if open && !builder.rules.is_empty() {
        for (Override { to, .. }, _) in builder
            .settings
            .overrides
            .iter()
            .zip(&builder.overrides_used)
            .filter(|(_, used)| !**used)
        {
            reader.fault(INVALID, format!("the override to `{to}` applies to no path: add `{to}=0` to the split of its path"));
        }
    }
    for fault in builder.faults {
        reader.fault(fault.0, fault.1);
    }
    (builder.rules, release)
}

fn is_ours(reader: &Reader, matched: &Match) -> bool {
    reader.cluster.check_path(reader.key, matched).is_ok()
}

fn plain(path: &Path, backend: Name) -> Rule {
    let variants = vec![Variant { name: Name::of_object(&path.service), backend, weight: 1.0 }];
    Rule {
        matches: vec![path.matched.clone()],
        variants,
        overrides: Vec::new(),
        mirror: None,
        policy: Arc::default(),
        main: None,
        spares: Vec::new(),
        divisions: Default::default(),
    }
}

struct Builder {
    settings: Settings,
    one_service: bool,
    /// For Splitway's own weights, and for foreign ones.
    policies: [Arc<Policy>; 2],
    overrides_used: Vec<bool>,
    faults: Vec<(&'static str, String)>,
    rules: Vec<Rule>,
}

impl Builder {
    fn new(reader: &mut Reader, mut settings: Settings, one_service: bool) -> Self {
        let mut policy = std::mem::take(&mut settings.policy);
        if let Some((sticky, cookie)) = nginx::affinity(reader).filter(|_| policy.sticky.is_none())
        {
            policy.sticky = Some(sticky);
            if policy.cookie == Default::default() {
                policy.cookie = cookie;
            }
        }
        let foreign =
            Policy { sticky: Some(policy.sticky.clone().unwrap_or_default()), ..policy.clone() };
        let has_rules = reader.ingress.paths.iter().any(|path| !path.matched.is_last_resort());
        // Many Ingresses have a default backend for their own hosts; only one can have it for all others.
        let claimed = reader
            .ingress
            .paths
            .iter()
            .filter(|path| !(has_rules && path.matched.is_last_resort()));
        let conflicts =
            claimed.filter_map(|path| reader.cluster.check_path(reader.key, &path.matched).err());
        Self {
            overrides_used: vec![false; settings.overrides.len()],
            faults: conflicts.map(|fault| ("Conflict", fault)).collect(),
            policies: [policy, foreign].map(Arc::new),
            settings,
            one_service,
            rules: Vec::new(),
        }
    }

    /// Paths that go the same way share a rule.
    fn add(&mut self, mut rule: Rule) {
        let same = |other: &&mut Rule| {
            (&other.variants, &other.overrides, &other.mirror, &other.main)
                == (&rule.variants, &rule.overrides, &rule.mirror, &rule.main)
                && Arc::ptr_eq(&other.policy, &rule.policy)
        };
        match self.rules.iter_mut().find(same) {
            Some(other) => other.matches.append(&mut rule.matches),
            None => self.rules.push(rule),
        }
    }

    fn rule(&mut self, reader: &mut Reader, group: &[&Path], from_traefik: &Splits) -> Rule {
        let (path, own) = (group[0], Destination::from(group[0]));
        let ours = self.settings.splits.get(&path.matched);
        let declared = ours.or_else(|| from_traefik.get(&path.matched)).cloned();
        if declared.is_none() && group.iter().any(|other| *other != path) {
            self.faults.push((
                "Conflict",
                format!("{} is listed twice: the first entry is served", path.matched),
            ));
        }
        let has_weights = declared.is_some();
        let mut draft = Draft {
            split: declared.unwrap_or_else(|| vec![(own.clone(), 100.0)]),
            overrides: Vec::new(),
            foreign: has_weights && ours.is_none(),
            own,
        };
        for (destination, _) in draft.split.iter().filter(|(_, weight)| *weight > 0.0) {
            self.faults
                .extend(reader.check(destination).err().map(|fault| ("InvalidBackend", fault)));
        }

        let canaries = reader.cluster.canaries(&reader.key.namespace, &path.matched);
        let canaries = canaries
            .into_iter()
            .take(MOST_VARIANTS)
            .filter_map(|canary| Some((canary, canary.destination(&path.matched)?)));
        // Flagger and Argo Rollouts copy the paths that take no part in the release too.
        let canaries: Vec<_> =
            canaries.filter(|(_, destination)| !reader.is_same(destination, &draft.own)).collect();
        draft.join(&canaries, !has_weights);

        let mut own_overrides = Vec::new();
        for (Override { when, to }, used) in
            self.settings.overrides.iter().zip(&mut self.overrides_used)
        {
            let Ok(to) = reader.destination(to, path, Proof::Served) else { continue };
            if self.one_service
                || draft.split.iter().any(|(variant, _)| reader.is_same(variant, &to))
            {
                own_overrides.push(Override { when: when.clone(), to: draft.variant(&to, 0.0) });
                *used = true;
            }
        }
        own_overrides.append(&mut draft.overrides);

        let mirror = self.settings.mirror.as_ref().and_then(|mirror| {
            let to = reader.destination(&mirror.to, path, Proof::Served).ok()?;
            Some(Mirror { to: reader.backend(&to), share: mirror.share })
        });
        let variants = draft.split.iter().map(|(to, weight)| Variant {
            name: to.variant.clone(),
            backend: reader.backend(to),
            weight: *weight,
        });
        let mut variants: Vec<_> = variants.collect();
        variants.sort_by(|a, b| a.name.cmp(&b.name));
        let policy = self.policies[usize::from(draft.foreign)].clone();
        Rule {
            matches: vec![path.matched.clone()],
            variants,
            overrides: own_overrides,
            mirror,
            policy,
            main: Some(draft.own.variant),
            spares: Vec::new(),
            divisions: Default::default(),
        }
    }
}

impl Draft {
    /// Adds weight to the destination's variant, which is made if need be, and returns its name.
    fn variant(&mut self, destination: &Destination, weight: f64) -> Name {
        let same =
            |it: &Destination| (&it.service, &it.port) == (&destination.service, &destination.port);
        if let Some((existing, own_weight)) = self.split.iter_mut().find(|(it, _)| same(it)) {
            *own_weight += weight;
            return existing.variant.clone();
        }
        let mut destination = destination.clone();
        if self.split.iter().any(|(it, _)| it.variant == destination.variant) {
            destination.variant =
                Name::of_object(format_args!("{}:{}", destination.service, destination.port));
        }
        self.split.push((destination.clone(), weight));
        destination.variant
    }

    /// Adds the canaries. If they are `weighed`, each takes its percentage out of what the older ones leave.
    fn join(&mut self, canaries: &[(&Canary, Destination)], weighed: bool) {
        for (canary, destination) in canaries {
            let percent = if weighed { canary.percent.min(self.split[0].1) } else { 0.0 };
            self.split[0].1 -= percent;
            self.variant(destination, percent);
            self.foreign |= weighed;
        }
        let by_header = canaries
            .iter()
            .flat_map(|(canary, to)| canary.by_header.iter().map(move |pin| (pin, to)));
        let by_cookie = canaries
            .iter()
            .flat_map(|(canary, to)| canary.by_cookie.iter().map(move |pin| (pin, to)));
        let own = self.own.clone();
        for (pin, canary) in by_header.chain(by_cookie) {
            let to = self.variant(if pin.to_canary { canary } else { &own }, 0.0);
            self.overrides.push(Override { when: pin.when.clone(), to });
        }
    }
}
