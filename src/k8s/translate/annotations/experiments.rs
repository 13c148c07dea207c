//! Experiments as a weights ConfigMap declares them, and the ones that a route joins.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::reader::{Reader, Strictness, bounded, trimmed};
use crate::config::Setting;
use crate::config::annotation::{Written, yaml};
use crate::k8s::objects::{
    Fault, Outcome, Reason, annotation_of, experiment_key, experiment_of_key,
};
use crate::model::{Experiment, Join, Joins, Key, Membership, Name, Weights, WrittenExperiment};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    overrides: Vec<IgnoredAny>,
    ignore: Vec<IgnoredAny>,
}

/// Reads the entry with this key: YAML with the file's keys, or only the weights, on one line.
pub(crate) fn parse(key: &Key, text: &str) -> Result<Arc<Experiment>, String> {
    let label = experiment_of_key(&key.name).unwrap_or_default().parse()?;
    let (text, most) = (bounded(trimmed(text))?, Experiment::MOST_CONDITIONS);
    let written = match text.trim() {
        "" => return Err("it is empty: write it like `split: {control: 50, new: 50}`".to_owned()),
        line if !line.contains(':') => line.trim_matches(['"', '\'']).parse::<Weights>()?.into(),
        // Conditions are counted first, since each expression is compiled as it is read.
        _ if yaml::<Outline>(text)
            .is_ok_and(|it| it.overrides.len().max(it.ignore.len()) > most) =>
        {
            return Err(format!("there are too many conditions: the most is {most}"));
        }
        _ => yaml::<WrittenExperiment>(text)?,
    };
    let checked = written.check(Some(&key.namespace), &label);
    checked.map(Arc::new).map_err(|(key, why)| format!("`{key}`: {why}"))
}

/// The experiments that a route has joined. Only the first can have backends.
#[derive(Default)]
pub(crate) struct Joined(Vec<(Arc<Experiment>, Join)>);

/// `check` fails for an arm's Service that the route cannot use. `applies` says whether some rule
/// would follow an experiment with these Services.
pub(crate) fn read(
    reader: &mut Reader,
    check: impl Fn(&Reader, &str, Strictness) -> Result<(), String>,
    applies: impl Fn(&Reader, &Join) -> bool,
) -> Joined {
    let key_of = |reader: &Reader, join: &Join| experiment_key(&reader.key.namespace, &join.name);
    let joins = reader.setting(Setting::Experiment, |reader, text, strictness| {
        let Joins(joins) = Written::Yaml(text).parse()?;
        for join in joins.iter().filter(|join| !join.backends.is_empty()) {
            join.backends.values().try_for_each(|service| check(reader, service, strictness))?;
            let key = key_of(reader, join);
            let declared = reader.cluster.experiment(&key).and_then(|text| parse(&key, text).ok());
            // An arm that has left the experiment since is no typo.
            declared
                .filter(|_| strictness == Strictness::Strict)
                .map_or(Ok(()), |it| join.check(&it))?;
            if !applies(reader, join) {
                let why = "name in `backends` the Service that the route has for the control";
                return Err(format!("the experiment `{}` applies to no path: {why}", join.name));
            }
        }
        Ok::<_, String>(joins)
    });
    let joined = joins.into_iter().flatten().filter_map(|join| {
        let (key, cluster) = (key_of(reader, &join), reader.cluster);
        let assumed = cluster.is_partial().then(|| stand_in(&join));
        let text = cluster.experiment(&key).or(assumed.as_deref());
        let experiment = reader.parse_or_keep(&key.name, text.unwrap_or_default(), |_, own, _| {
            match text.is_none() && own.is_empty() {
                true => Err("no weights ConfigMap of this namespace has this key".to_owned()),
                false => parse(&key, own),
            }
        });
        Some((experiment?, join))
    });
    let joined = Joined(joined.collect());
    joined.report_overruled(reader);
    joined
}

/// An experiment with the arms that the route names.
fn stand_in(join: &Join) -> String {
    let mut arms = BTreeSet::from_iter(join.backends.keys().map(|arm| &**arm));
    for spare in ["control", "other"] {
        arms.extend((arms.len() < 2).then_some(spare));
    }
    String::from_iter(arms.into_iter().map(|arm| format!("{arm}=1,")))
}

impl Joined {
    /// The one whose arms decide the backend.
    pub(crate) fn deciding(&self) -> Option<&Join> {
        self.0.first().map(|(_, join)| join).filter(|join| !join.backends.is_empty())
    }

    /// A rule's memberships. If the arms decide its backend, `variant` is given each arm's Service,
    /// or `None` for the rule's own, and its share. It returns the variant that serves the arm.
    pub(crate) fn memberships(
        &self,
        mut variant: Option<impl FnMut(Option<&Name>, f64) -> Name>,
    ) -> Vec<Membership> {
        let memberships = self.0.iter().filter_map(|(experiment, join)| {
            let mut variants = Vec::new();
            if !join.backends.is_empty() {
                let (variant, arms) = (variant.as_mut()?, experiment.arms.iter());
                variants.extend(arms.map(|arm| variant(join.backends.get(&*arm.name), arm.share)));
            }
            Some(Membership { experiment: experiment.clone(), variants })
        });
        memberships.collect()
    }

    fn report_overruled(&self, reader: &mut Reader) {
        let Some((experiment, _)) = self.0.first().filter(|_| self.deciding().is_some()) else {
            return;
        };
        let own = reader.annotations.setting(Setting::Sticky).map(Written::Yaml);
        if own.is_some_and(|own| own.line().is_ok_and(|own| experiment.sticky != own)) {
            let why = format!(
                "a visitor has one key on all routes of `{}`: write `sticky` in the experiment",
                experiment.label
            );
            reader.report(Fault::of(&annotation_of(Setting::Sticky), Reason::InvalidSetting, why));
        }
    }
}

/// Reports that a rule has weights of its own, which its experiment overrules.
pub(crate) fn report_split(reader: &mut Reader, Join { name, .. }: &Join) {
    let why = format!("a path of the experiment `{name}` has a split too");
    let fault = Fault::new(Reason::InvalidSetting, why).about([annotation_of(Setting::Split)]);
    let fault = fault.with(Outcome::Ignored);
    if !reader.out.faults.contains(&fault) {
        reader.report(fault);
    }
}
