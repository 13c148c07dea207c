//! An HTTPRoute, a GRPCRoute or a TLSRoute: the rules of its spec, with its `splitway.io/*` settings.

mod backend_tls;
mod builder;
mod passthrough;
mod targets;

use self::builder::Builder;
use self::targets::Targets;
use super::{Attachment, Condition, GatewayLookup, draft};
use crate::config::{Role, RouteSettings, Setting, Switch};
use crate::k8s::objects::gateway::Object;
use crate::k8s::objects::gateway::spec::{self, Reference};
use crate::k8s::objects::{Fault, LastGood, Outcome, Reason, ServiceBackend, annotation_of};
use crate::k8s::translate::Translation;
use crate::k8s::translate::annotations::reader::Reader;
use crate::k8s::translate::annotations::{
    self, experiments, guards, report_idle_overrides, rollout, splits,
};
use crate::model::{Kind, ObjectRef, Policy, Port, Protocol};

/// Also returns the route's `ResolvedRefs`, and why some of its rules cannot be served.
pub(crate) fn gateway_route(
    id: &ObjectRef,
    object: &Object<spec::Route>,
    attachments: &[&Attachment],
    weights: Option<&str>,
    memory: [Option<&LastGood>; 2],
    cluster: &dyn GatewayLookup,
) -> (Translation, Condition, Vec<String>) {
    let passes_through = id.kind == Kind::TlsRoute;
    let served = passes_through.then(|| passthrough::served(&object.annotations));
    let mut reader =
        Reader::new(id, served.as_ref().unwrap_or(&object.annotations), memory, cluster);
    let firsts = read_references(&mut reader, &object.spec);
    let mut settings = read_settings(&mut reader, &object.spec, &Vec::from_iter(&firsts));
    if passes_through {
        passthrough::report_unserved(&mut reader, &object.annotations);
        passthrough::limit_sticky(&mut reader, &mut settings);
    }
    let open = !reader.is_closed;
    // The API says that a backend's share gets errors when it is down, unless the route asks otherwise.
    let keeps_shares = settings.failover.is_none();
    let base = Policy { keeps_shares, ..annotations::finish(&mut reader, &mut settings) };
    let drafted =
        draft((id.kind, &id.key, object.created), &object.spec, attachments, &base, cluster);

    let targets = Targets::new(&drafted.rules, &firsts);
    let mut splits = splits::read(&mut reader, weights, |reader, text, strictness| {
        targets.splits(text, reader, strictness)
    });
    let joined = experiments::read(
        &mut reader,
        |reader, service, strictness| targets.check(service, reader, strictness),
        |reader, join| drafted.rules.iter().any(|rule| targets.follows(rule, join, reader)),
    );
    let mut builder = Builder::new(&settings, &targets, joined);
    let served = || drafted.rules.iter().enumerate().filter(|(_, rule)| !rule.matches.is_empty());
    let build = |(index, rule)| builder.rule(&mut reader, rule, splits.remove(&index));
    let mut rules: Vec<_> = served().map(build).collect();
    rules.shrink_to_fit();
    let (release, needed) = rollout::read_release(&mut reader, firsts.first(), &rules, open);
    if open && !rules.is_empty() {
        for (rule, (_, draft)) in rules.iter_mut().zip(served()) {
            builder.add_spares(&mut reader, draft, rule, &needed, release.as_deref());
        }
        let advice =
            |_: &str| "rule: add it to the `backendRefs` of its rule, with weight 0".into();
        report_idle_overrides(&mut reader, settings.overrides(), &builder.overrides_used, advice);
        guards::use_backend(&base, &mut reader);
    }
    if !passes_through {
        rules = backend_tls::apply(rules, &mut reader.out.uses, attachments, cluster);
    }
    reader.out.route = reader.route(rules, release);
    (reader.finish(), drafted.resolved_refs, drafted.unsupported)
}

/// Tells the reader of the Services in the spec. Returns each rule's first backend, whose port the
/// Services in settings take.
fn read_references(reader: &mut Reader, spec: &spec::Route) -> Vec<ServiceBackend> {
    let own = reader.key;
    let variant = |reference: &Reference| match reference.key(own) {
        service if service.namespace == own.namespace => service.name,
        service => format!("{}.{}", service.name, service.namespace).into(),
    };
    let mut firsts = Vec::new();
    for rule in &spec.rules {
        reader
            .referenced
            .extend(rule.backend_refs.iter().filter_map(|it| variant(&it.to).parse().ok()));
        let first = rule.backend_refs.first();
        firsts.extend(first.map(|it| ServiceBackend {
            service: variant(&it.to),
            port: Port::Number(it.to.port.unwrap_or_default()),
        }));
    }
    firsts
}

/// Reads all settings but the split, the experiment and the rollout, which need the rules.
fn read_settings(
    reader: &mut Reader,
    spec: &spec::Route,
    firsts: &[&ServiceBackend],
) -> RouteSettings {
    // The hosts are the Gateway's, so no route can add to them, guard them or close them.
    let is_for_ingresses =
        |it: Setting| it.role() == Role::Paths || it == Setting::ClientCertificate;
    let mut settings = annotations::read(reader, firsts, is_for_ingresses);
    reader.out.closes_hosts = false;
    for setting in Setting::annotations().filter(|it| is_for_ingresses(*it)) {
        let (name, why) = (|| annotation_of(setting), "only an Ingress has it");
        match reader.annotations.setting(setting) {
            Some(_) if setting.is_guard() => _ = reader.close(&name(), why),
            Some(_) => reader
                .report(Fault::of(&name(), Reason::InvalidSetting, why).with(Outcome::Ignored)),
            None => {}
        }
    }

    // A backend's Secret is looked for beside its Service, and no grant covers that.
    let is_foreign = |it: &Reference| it.key(reader.key).namespace != reader.key.namespace;
    let leaves_namespace = |rule: &spec::Rule| {
        let mut mirrors = rule.filters.iter().filter_map(|it| it.request_mirror.as_ref());
        rule.backend_refs.iter().any(|it| is_foreign(&it.to))
            || mirrors.any(|it| is_foreign(&it.backend_ref))
    };
    if matches!(&settings.tls, Some(Switch(Some(tls))) if tls.secret.is_some())
        && spec.rules.iter().any(leaves_namespace)
    {
        settings.tls = None;
        reader.close("splitway.io/tls", "its Secret cannot serve a Service of another namespace");
    }
    if reader.object.kind == Kind::GrpcRoute {
        settings.protocol = Some(Protocol::Http2);
    }
    settings
}
