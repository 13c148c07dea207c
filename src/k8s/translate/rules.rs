//! Puts an Ingress's paths, weights and settings together into rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::nginx::Unrewritten;
use super::reader::{Destination, Proof, Reader};
use super::settings::{self, Settings};
use super::splits::{self, Split, Splits, have_one_service};
use super::{CLOSED, Canary, INVALID, MOST_VARIANTS, foreign, guards, nginx, rollout, traefik};
use crate::k8s::objects::Path;
use crate::model::{
    Guards, Match, Mirror, Name, Override, PathMatch, Policy, Release, Rule, Variant,
};

const ACME: &str = "/.well-known/acme-challenge/";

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

    foreign::report(reader);
    let mut settings = settings::read(reader, &paths, &[]);
    let unrewritten = nginx::apply(reader, &mut settings, &paths);
    let open = !reader.is_closed;
    reader.reach = settings::unless_default(&mut settings.reach).map(Box::new);
    let resolve = |reader: &Reader, text: &str, proof| splits::resolve(text, reader, &paths, proof);
    settings.splits.extend(reader.weights(weights, resolve).unwrap_or_default());
    let from_traefik = traefik::read(reader, &groups);
    let mut builder = Builder::new(reader, settings, unrewritten, have_one_service(&paths));

    groups.retain(|group| is_ours(reader, &group[0].matched));
    for group in &groups {
        let rule = if open {
            builder.rule(reader, group, &from_traefik)
        } else {
            Rule { policy: builder.policy.clone(), ..plain(group[0], Name::of_object(CLOSED)) }
        };
        builder.add(rule);
    }
    let release = rollout::read(reader, &paths, &mut builder.rules, open);
    if open && !builder.rules.is_empty() {
        let auth = builder.policy.guards.as_ref().and_then(|it| it.forward_auth.as_ref());
        let service = auth.and_then(|auth| guards::service_of(auth, reader));
        reader.out.uses.extend(service);
    }
    builder.guard_hosts(reader);
    let mut twins = Rule::www_redirects(&reader.ingress.www_hosts, &builder.policy);
    twins.retain(|rule| rule.matches.iter().all(|matched| is_ours(reader, matched)));
    builder.rules.append(&mut twins);
    // A solver speaks plain HTTP, whatever the site does.
    reader.reach = None;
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
    Rule { matches: vec![path.matched.clone()], variants, ..Rule::default() }
}

/// A closed route keeps only its guard of client certificates, which may cover the whole host.
fn closed_policy(policy: &Policy) -> Policy {
    let clients = policy.guards.as_ref().and_then(|guards| guards.client_certificate.clone());
    let guards = clients.map(|it| Guards { client_certificate: Some(it), ..Guards::default() });
    Policy { guards: guards.map(Arc::new), ..Policy::default() }
}

struct Builder {
    settings: Settings,
    policy: Arc<Policy>,
    /// Its variations, made when first needed: by whether a rule draws per request, and skips the rewrite.
    variations: [[Option<Arc<Policy>>; 2]; 2],
    unrewritten: Unrewritten,
    one_service: bool,
    overrides_used: Vec<bool>,
    faults: Vec<(&'static str, String)>,
    rules: Vec<Rule>,
}

impl Builder {
    fn new(
        reader: &Reader,
        mut settings: Settings,
        unrewritten: Unrewritten,
        one_service: bool,
    ) -> Self {
        let policy = settings.take_policy();
        let policy = if reader.is_closed { closed_policy(&policy) } else { policy };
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
            policy: Arc::new(policy),
            variations: Default::default(),
            unrewritten,
            settings,
            one_service,
            rules: Vec::new(),
        }
    }

    /// A guard of the whole host needs a rule there, even if the Ingress serves no path of it.
    fn guard_hosts(&mut self, reader: &Reader) {
        let clients = self.policy.guards.as_ref().and_then(|it| it.client_certificate.as_ref());
        if !clients.is_some_and(|clients| clients.whole_host) {
            return;
        }
        let mut hosts: BTreeSet<_> = reader.ingress.hosts().collect();
        self.rules.iter().flat_map(|rule| &rule.matches).for_each(|it| _ = hosts.remove(&it.host));
        let matches = hosts.into_iter().map(|host| Match {
            host: host.clone(),
            path: PathMatch::nothing(),
            narrowing: None,
        });
        let matches: Vec<_> = matches.filter(|matched| is_ours(reader, matched)).collect();
        if !matches.is_empty() {
            self.rules.push(Rule {
                matches,
                policy: Arc::new(closed_policy(&self.policy)),
                ..Rule::default()
            });
        }
    }

    fn policy(&mut self, path: &Path, foreign: bool) -> Arc<Policy> {
        let per_request = foreign && self.policy.sticky.is_none();
        let unrewritten = self.unrewritten.contains(path);
        if !per_request && !unrewritten {
            return self.policy.clone();
        }
        let vary = || {
            let mut policy = Policy::clone(&self.policy);
            if per_request {
                policy.sticky = Some(Default::default());
            }
            if let Some(rewrite) = policy.rewrite.as_mut().filter(|_| unrewritten) {
                rewrite.path = None;
            }
            policy.rewrite.take_if(|rewrite| **rewrite == Default::default());
            Arc::new(policy)
        };
        let known = &mut self.variations[usize::from(per_request)][usize::from(unrewritten)];
        known.get_or_insert_with(vary).clone()
    }

    /// Paths that go the same way share a rule.
    fn add(&mut self, mut rule: Rule) {
        let same = |other: &&mut Rule| {
            (&other.variants, &other.overrides, &other.mirror, &other.main, &other.fallback)
                == (&rule.variants, &rule.overrides, &rule.mirror, &rule.main, &rule.fallback)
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
        let fallback = self.settings.fallback.as_ref().and_then(|to| {
            let to = reader.fallback(to, path, Proof::Served).ok()?;
            self.faults.extend(reader.check(&to).err().map(|fault| ("InvalidBackend", fault)));
            Some(draft.variant(&to, 0.0))
        });
        let variants = draft.split.iter().map(|(to, weight)| Variant {
            name: to.variant.clone(),
            backend: reader.backend(to),
            weight: *weight,
        });
        let mut variants: Vec<_> = variants.collect();
        variants.sort_by(|a, b| a.name.cmp(&b.name));
        let policy = self.policy(path, draft.foreign);
        Rule {
            treatments: Vec::new(),
            matches: vec![path.matched.clone()],
            variants,
            overrides: own_overrides,
            mirror,
            policy,
            main: Some(draft.own.variant),
            fallback,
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
