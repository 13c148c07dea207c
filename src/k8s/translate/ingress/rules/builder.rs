//! Makes a rule of each path.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::draft::Draft;
use super::is_ours;
use crate::config::RouteSettings;
use crate::k8s::objects::{BackendUse, Fault, Ingress, Path, Reason};
use crate::k8s::translate::annotations::destination::Destination;
use crate::k8s::translate::annotations::experiments::{self, Joined};
use crate::k8s::translate::annotations::reader::{Reader, Strictness};
use crate::k8s::translate::annotations::splits::Splits;
use crate::k8s::translate::nginx::{self, Exemptions, Extras};
use crate::k8s::translate::{MOST_VARIANTS, annotations};
use crate::model::{
    Guards, Join, Match, Mirror, Name, Override, PathMatch, Policy, Rule, Treatment, Variant,
};

pub(super) struct Builder {
    pub(super) settings: RouteSettings,
    splits: Splits,
    joined: Joined,
    pub(super) policy: Arc<Policy>,
    /// Copies of the policy, made when first needed, by whether a rule is not sticky and by what its
    /// path is exempt from.
    variations: BTreeMap<(bool, Exemptions), Arc<Policy>>,
    extras: Extras,
    one_service: bool,
    pub(super) overrides_used: Vec<bool>,

    pub(super) rules: Vec<Rule>,
}

impl Builder {
    pub(super) fn new(
        reader: &mut Reader,
        ingress: &Ingress,
        mut settings: RouteSettings,
        (splits, joined): (Splits, Joined),
        extras: Extras,
        one_service: bool,
    ) -> Self {
        let policy = extras.complete(annotations::finish(reader, &mut settings));
        let policy = if reader.is_closed { closed_policy(&policy) } else { policy };
        let has_rules = ingress.paths.iter().any(|path| !path.matched.is_last_resort());
        // Many Ingresses have a default backend for their own hosts; only one can have it for all others.
        let claimed =
            ingress.paths.iter().filter(|path| !(has_rules && path.matched.is_last_resort()));
        for Path { matched, .. } in claimed {
            let Err(why) = reader.cluster.check_path(reader.key, matched) else { continue };
            let is_root = ingress.derived.as_ref().is_some_and(|it| it.roots.contains(matched));
            reader.report(match is_root {
                true => Fault::of(&nginx::in_full("app-root"), Reason::IgnoredAnnotation, why),
                false => Fault::new(Reason::Conflict, why),
            });
        }
        Self {
            overrides_used: vec![false; settings.overrides().len()],

            policy: Arc::new(policy),
            variations: Default::default(),
            extras,
            settings,
            splits,
            joined,
            one_service,
            rules: Vec::new(),
        }
    }

    /// In nginx a rule without paths still makes a `server`, which has the host's snippet.
    pub(super) fn name_bare_hosts(&mut self, reader: &mut Reader, ingress: &Ingress) {
        let matches =
            ingress.bare_hosts().iter().map(|it| Match::new(it.clone(), PathMatch::nothing()));
        let matches: Vec<_> = matches.filter(|matched| is_ours(reader, matched)).collect();
        let Some(Match { host, .. }) = matches.first() else { return };
        if self.policy.redirect.is_some() {
            let why =
                format!("the redirect holds for no path of {host}: give its rule the path `/`");
            reader.report(Fault::new(Reason::InvalidPath, why));
        }
        let policy = Policy { nginx: self.policy.nginx.clone(), ..closed_policy(&self.policy) };
        self.rules.push(Rule { matches, policy: Arc::new(policy), ..Rule::default() });
    }

    /// A guard of the whole host needs a rule there, even if the Ingress serves no path of it.
    pub(super) fn guard_hosts(&mut self, reader: &Reader, ingress: &Ingress) {
        let clients = self.policy.guards.as_ref().and_then(|it| it.client_certificate.as_ref());
        if !clients.is_some_and(|clients| clients.whole_host) {
            return;
        }
        let mut hosts: BTreeSet<_> = ingress.hosts().collect();
        self.rules.iter().flat_map(|rule| &rule.matches).for_each(|it| _ = hosts.remove(&it.host));
        let matches = hosts.into_iter().map(|host| Match::new(host.clone(), PathMatch::nothing()));
        let matches: Vec<_> = matches.filter(|matched| is_ours(reader, matched)).collect();
        if !matches.is_empty() {
            let policy = Arc::new(closed_policy(&self.policy));
            self.rules.push(Rule { matches, policy, ..Rule::default() });
        }
    }

    fn policy(&mut self, path: &Path, foreign: bool) -> Arc<Policy> {
        let per_request = foreign && self.policy.sticky.is_none();
        let exemptions = self.extras.exemptions(path);
        if !per_request && exemptions == Exemptions::default() {
            return self.policy.clone();
        }
        let vary = || {
            let mut policy = Policy::clone(&self.policy);
            if per_request {
                policy.sticky = Some(Default::default());
            }
            exemptions.apply(&mut policy);
            Arc::new(policy)
        };
        self.variations.entry((per_request, exemptions)).or_insert_with(vary).clone()
    }

    /// Adds a rule, or only its paths if an earlier rule is otherwise equal.
    pub(super) fn add(&mut self, mut rule: Rule) {
        let same = |other: &&mut Rule| {
            (&other.variants, &other.overrides, &other.mirrors, &other.main, &other.fallback)
                == (&rule.variants, &rule.overrides, &rule.mirrors, &rule.main, &rule.fallback)
                && (&other.experiments, &other.treatments) == (&rule.experiments, &rule.treatments)
                && Arc::ptr_eq(&other.policy, &rule.policy)
        };
        match self.rules.iter_mut().find(same) {
            Some(other) => other.matches.append(&mut rule.matches),
            None => self.rules.push(rule),
        }
    }

    pub(super) fn rule(
        &mut self,
        reader: &mut Reader,
        group: &[&Path],
        from_traefik: &Splits,
    ) -> Rule {
        let (path, own) = (group[0], Destination::from(group[0]));
        let ours = self.splits.get(&path.matched);
        let mut declared = ours.or_else(|| from_traefik.get(&path.matched)).cloned();
        let deciding =
            self.joined.deciding().filter(|it| self.one_service || names_service(it, path));
        if let Some(join) = deciding
            && declared.replace(Vec::new()).is_some()
        {
            experiments::report_split(reader, join);
        }
        if declared.is_none() && group.iter().any(|other| *other != path) {
            let why = format!("{} is listed twice: the first entry is served", path.matched);
            reader.report(Fault::new(Reason::Conflict, why));
        }
        let has_weights = declared.is_some();
        let mut draft = Draft {
            split: declared.unwrap_or_else(|| vec![(own.clone(), 100.0)]),
            overrides: Vec::new(),
            foreign: has_weights && ours.is_none() && deciding.is_none(),
            own,
        };
        let of_arm = |service: Option<&Name>, share| {
            let locate =
                |it: &Name| reader.destination(it, &path.backend, Strictness::Lenient).ok();
            draft.variant(&service.and_then(locate).unwrap_or_else(|| path.into()), share)
        };
        let experiments = self.joined.memberships(deciding.map(|_| of_arm));
        for (to, _) in draft.split.iter().filter(|(_, weight)| *weight > 0.0) {
            reader.require(to);
        }

        let canaries = reader.cluster.canaries(&reader.key.namespace, &path.matched).into_iter();
        let canaries = canaries
            .take(MOST_VARIANTS)
            .filter_map(|it| Some((it, it.destination(&path.matched)?)));
        // Flagger and Argo Rollouts also copy to the canary the paths that take no part in the release.
        let canaries: Vec<_> =
            canaries.filter(|(_, destination)| !reader.is_same(destination, &draft.own)).collect();
        draft.join(&canaries, !has_weights);
        let judged = Treatment { is_judged_outside: true, ..Treatment::default() };
        let treatments =
            canaries.iter().map(|(_, to)| (draft.variant(to, 0.0), Arc::new(judged.clone())));
        let treatments = treatments.collect();

        let mut own_overrides = Vec::new();
        for (Override { when, to }, used) in
            self.settings.overrides().iter().zip(&mut self.overrides_used)
        {
            let Ok(to) = reader.destination(to, &path.backend, Strictness::Lenient) else {
                continue;
            };
            if self.one_service
                || draft.split.iter().any(|(variant, _)| reader.is_same(variant, &to))
            {
                own_overrides.push(Override { when: when.clone(), to: draft.variant(&to, 0.0) });
                *used = true;
            }
        }
        own_overrides.append(&mut draft.overrides);

        let mirror = self.settings.mirror.as_ref().and_then(|mirror| {
            let to = reader.destination(&mirror.to, &path.backend, Strictness::Lenient).ok()?;
            Some(Mirror { to: reader.backend(&to), share: mirror.share })
        });
        let fallback = self.settings.fallback.as_ref().and_then(|to| {
            let to = reader.fallback(to, &path.backend, Strictness::Lenient).ok()?;
            reader.require(&to);
            Some(draft.variant(&to, 0.0))
        });
        let variants = draft.split.iter().map(|(to, weight)| Variant {
            name: to.variant.clone(),
            backend: reader.backend(to),
            weight: *weight,
        });
        let mut variants: Vec<_> = variants.collect();
        variants.extend(self.extras.error_variant(reader).filter(|_| fallback.is_none()));
        variants.sort_by(|a, b| a.name.cmp(&b.name));
        let policy = self.policy(path, draft.foreign);
        Rule {
            matches: vec![path.matched.clone()],
            variants,
            overrides: own_overrides,
            mirrors: mirror.into_iter().chain(self.extras.mirror(reader)).collect(),
            policy,
            main: Some(draft.own.variant),
            fallback,
            treatments,
            experiments,
            ..Rule::default()
        }
    }
}

/// Whether an arm is served by the path's own Service.
pub(super) fn names_service(join: &Join, path: &Path) -> bool {
    let is_own =
        |it: &Name| BackendUse::split_name(it).0.eq_ignore_ascii_case(&path.backend.service);
    join.backends.values().any(is_own)
}

/// A closed route keeps only its guard of client certificates, which may cover the whole host.
fn closed_policy(policy: &Policy) -> Policy {
    let clients = policy.guards.as_ref().and_then(|guards| guards.client_certificate.clone());
    let guards = clients.map(|it| Guards { client_certificate: Some(it), ..Guards::default() });
    Policy { guards: guards.map(Arc::new), ..Policy::default() }
}
