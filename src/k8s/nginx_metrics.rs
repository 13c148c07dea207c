//! Ingresses' requests under ingress-nginx's names, for Flagger's built-in checks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::k8s::objects::BackendUse;
use crate::model::{Key, Kind, ObjectRef};
use crate::table::{Live, Route};
use crate::telemetry::{Collectors, Exposition, RequestTotals};

pub(crate) fn register(registry: &Collectors, live: Arc<Live>) {
    registry.add_collector(move |out| write(out, &live));
}

fn write(out: &mut Exposition, live: &Live) {
    let (table, mut all) = (live.table.load_full(), Vec::new());
    for route in &table.routes {
        let Some(ObjectRef { key, kind: Kind::Ingress }) = &route.object else { continue };
        all.extend(by_service_and_canary(route).into_iter().map(|series| (key, series)));
    }
    let all = all.iter().map(|(Key { namespace, name }, ((service, canary), totals))| {
        let (namespace, ingress) = (("namespace", &**namespace), ("ingress", &**name));
        ([namespace, ingress, ("service", &**service), ("canary", &**canary)], totals)
    });
    let help = "Requests that have ended, by status code.";
    let mut requests = out.counter("nginx_ingress_controller_requests", help);
    for ([namespace, ingress, service, canary], totals) in all.clone() {
        for (status, count) in &totals.by_code {
            requests
                .add([namespace, ingress, service, canary, ("status", &status.to_string())], count);
        }
    }
    out.durations("nginx_ingress_controller_response_duration_seconds", all);
}

/// Counts each variant once, however many rules have it. Ports of one main Service add up.
fn by_service_and_canary(route: &Route) -> BTreeMap<(String, String), RequestTotals> {
    let plans: Vec<_> = route.rules.iter().map(|rule| rule.plan.load_full()).collect();
    let mut roles = HashMap::new();
    for plan in &plans {
        let Some(main) = &plan.main else { continue };
        for variant in &plan.variants {
            let role = roles.entry(variant.name()).or_insert((variant, main));
            // A canary in any rule counts as a canary: Flagger fails a check with no data.
            if role.1 == variant.name() {
                *role = (variant, main);
            }
        }
    }
    let mut totals = BTreeMap::<_, RequestTotals>::new();
    for (name, (variant, main)) in roles {
        let service = BackendUse::split_name(main).0;
        let canary = if name == main {
            String::new()
        } else {
            let (service, port) = BackendUse::split_name(&variant.backend.name);
            Vec::from_iter([service].into_iter().chain(port)).join("-").replace(['/', ':'], "-")
        };
        variant.series.stats.add_to(totals.entry((service.to_owned(), canary)).or_default());
    }
    totals.retain(|_, totals| totals.requests() > 0);
    totals
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::control::Control;
    use crate::model::{self, Name, Rule, Variant};
    use crate::telemetry::WorkerId;

    /// The first variant is the main one.
    fn rule(variants: &[&str]) -> Rule {
        let variant = |name: &&str| Variant {
            name: Name::of_object(name),
            backend: Name::of_object(format_args!("prod/{name}:80")),
            weight: 1.0,
        };
        Rule {
            treatments: Vec::new(),
            matches: Vec::new(),
            variants: variants.iter().map(variant).collect(),
            overrides: Vec::new(),
            mirrors: Vec::new(),
            policy: Arc::default(),
            main: Some(Name::of_object(variants[0])),
            fallback: None,
            spares: Vec::new(),
            divisions: Vec::new(),
            experiments: Vec::new(),
        }
    }

    #[test]
    fn each_variant_of_an_ingress_that_has_traffic_is_exported_once() {
        let live = Arc::<Live>::default();
        let scrape = || Exposition::text_of(|out| write(out, &live));
        assert_eq!(scrape(), "");

        let mut control = Control::new(live.clone());
        for name in ["prod/shop", "of-the-file"].map(Name::of_object) {
            let rules = [&["a"][..], &["a:81"], &["b"], &["a", "b", "idle"], &["b"]].map(rule);
            control.set_route(&model::Route {
                aliases: None,
                object: name.parse().ok(),
                name,
                tenant: None,
                rules: rules.into(),
                release: None,
            });
        }
        control.publish();
        let worker = WorkerId::all(1).next().unwrap();
        for route in &live.table.load().routes {
            for series in route.series.load().iter().filter(|series| &*series.variant != "idle") {
                series.stats.finish(worker, 200, Duration::from_millis(250));
            }
        }

        let text = scrape();
        let lines = |name| {
            let prefix =
                format!("nginx_ingress_controller_{name}{{namespace=\"prod\",ingress=\"shop\",");
            Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix(&prefix)))
        };
        assert!(!text.contains("of-the-file"));
        assert_eq!(
            lines("requests"),
            [
                r#"service="a",canary="",status="200"} 2"#,
                r#"service="a",canary="prod-b-80",status="200"} 1"#
            ]
        );
        assert_eq!(
            lines("response_duration_seconds_sum"),
            [r#"service="a",canary=""} 0.5"#, r#"service="a",canary="prod-b-80"} 0.25"#]
        );
    }
}
