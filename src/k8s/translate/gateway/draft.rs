//! A route's rules, as far as its spec alone says.

use super::{Attachment, Condition, ConditionType, GatewayLookup, filters, is_granted, matches};
use crate::k8s::objects::gateway::spec::{self, Backend, Reference, Route};
use crate::k8s::objects::{Fault, Reason};
use crate::model::{Key, Kind, Match, Name, Policy, Port, Treatment};

#[derive(Debug)]
pub(crate) struct Drafted {
    pub(crate) rules: Vec<Draft>,
    pub(crate) resolved_refs: Condition,
    /// Why some rules are left out or answer 500. It is the message of `PartiallyInvalid`, or of
    /// `Accepted` if no rule is left.
    pub(crate) unsupported: Vec<String>,
}

/// A rule, before the annotations are added.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub(crate) matches: Vec<Match>,
    pub(crate) policy: Policy,
    /// Their names differ, and at least one has weight unless the rule redirects.
    pub(crate) targets: Vec<Target>,
    pub(crate) mirrors: Vec<(Key, Port, f64)>,
}

/// One of a rule's variants.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) name: Name,
    /// `None` if the reference is invalid. Its share of requests then gets an error.
    pub(crate) service: Option<(Key, Port)>,
    pub(crate) weight: f64,
    pub(crate) treatment: Treatment,
}

struct Drafter<'a> {
    kind: Kind,
    key: &'a Key,
    lookup: &'a dyn GatewayLookup,
    unresolved: Option<Fault>,
}

/// `base` is what the route's annotations set. Filters come on top of it.
pub(crate) fn draft(
    (kind, key, created): (Kind, &Key, i64),
    route: &Route,
    attachments: &[&Attachment],
    base: &Policy,
    lookup: &dyn GatewayLookup,
) -> Drafted {
    let mut drafter = Drafter { kind, key, lookup, unresolved: None };
    let (mut rules, mut unsupported) = (Vec::new(), Vec::new());
    for (index, written) in route.rules.iter().enumerate() {
        let mut report = |why| unsupported.push(format!("rule {}: {why}", index + 1));
        let Ok(matches) =
            matches::translate(&written.matches, attachments, created).map_err(&mut report)
        else {
            continue;
        };
        // An unsupported filter may be a guard, so its requests are refused: they must neither skip
        // it nor fall to another rule.
        let refusing = || Draft { targets: vec![Target::invalid()], ..Draft::default() };
        let rule =
            drafter.rule(written, base.clone()).map_err(report).unwrap_or_else(|()| refusing());
        rules.push(Draft { matches, ..rule });
    }
    let resolved_refs = Condition::unless(ConditionType::ResolvedRefs, drafter.unresolved);
    Drafted { rules, resolved_refs, unsupported }
}

impl Target {
    fn invalid() -> Self {
        let treatment = Treatment { is_refused: true, ..Treatment::default() };
        Self { name: Name::none(), service: None, weight: 1.0, treatment }
    }
}

impl Drafter<'_> {
    fn rule(&mut self, written: &spec::Rule, mut policy: Policy) -> Result<Draft, String> {
        if written.filters.iter().any(|filter| &*filter.kind == "ExtensionRef") {
            self.unresolved
                .get_or_insert(Fault::new(Reason::InvalidKind, "no ExtensionRef filter is served"));
        }
        let mirrors = filters::apply(&written.filters, &mut policy)?;
        let mirrors = mirrors.into_iter().filter_map(|it| {
            self.resolve(&it.backend_ref).map(|(key, port)| (key, port, it.share()))
        });
        let mirrors = mirrors.collect();
        written.timeouts.iter().try_for_each(|it| filters::apply_timeouts(it, &mut policy))?;
        let mut targets = Vec::new();
        for backend in &written.backend_refs {
            targets.push(self.target(backend, &targets)?);
        }
        if policy.redirect.is_none() && targets.iter().all(|target| target.weight == 0.0) {
            targets.push(Target::invalid());
        }
        Ok(Draft { matches: Vec::new(), policy, targets, mirrors })
    }

    fn target(
        &mut self,
        Backend { to, weight, filters }: &Backend,
        others: &[Target],
    ) -> Result<Target, String> {
        let mut own = Policy::default();
        if !filters::apply(filters, &mut own)?.is_empty()
            || own.rewrite.is_some()
            || own.redirect.is_some()
            || own.guards.is_some()
        {
            return Err("a backend's own filters can only change headers".to_owned());
        }
        let (service, key) = (self.resolve(to), to.key(self.key));
        let name = if key.namespace == self.key.namespace {
            key.name.to_string()
        } else {
            format!("{}.{}", key.name, key.namespace)
        };
        // A variant's name decides which users it gets, so the port is added only where two names
        // would be equal.
        let with_port = format!("{name}:{}", to.port.unwrap_or_default());
        let numbered = format!("{with_port}:{}", others.len() + 1);
        let is_free = |name: &String| others.iter().all(|other| *other.name != **name);
        let name = [name, with_port].into_iter().find(is_free).unwrap_or(numbered);
        Ok(Target {
            name: name.parse().unwrap_or_else(|_| Name::of_object(others.len() + 1)),
            weight: weight.unwrap_or(1).into(),
            treatment: Treatment {
                request_headers: own.request_headers,
                response_headers: own.response_headers,
                is_refused: service.is_none(),
                is_judged_outside: false,
            },
            service,
        })
    }

    fn resolve(&mut self, reference: &Reference) -> Option<(Key, Port)> {
        let (service, port) =
            (reference.key(self.key), Port::Number(reference.port.unwrap_or_default()));
        let fault = if !reference.is("", "Service") {
            Fault::new(Reason::InvalidKind, format!("{service} is not a Service"))
        } else if !is_granted(self.lookup, (self.kind.name(), self.key), ("Service", &service)) {
            let why = format!("no ReferenceGrant allows the Service {service}");
            Fault::new(Reason::RefNotPermitted, why)
        } else if let Err(why) = self.lookup.check_backend(&service, &port) {
            Fault::new(Reason::BackendNotFound, why)
        } else {
            return Some((service, port));
        };
        self.unresolved.get_or_insert(fault);
        None
    }
}
