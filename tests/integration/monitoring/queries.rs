//! Every query of the shipped files, and the answers that `expected.txt` wants of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::support::{Prometheus, until_within};

pub const DASHBOARD: &str = "config/monitoring/dashboard.json";
pub const JOB: &str = "splitway";
const EXPECTED: &str = include_str!("expected.txt");
const OTHERS: &str = "(others)";
/// Long enough for a Lease to run out.
const PATIENCE: Duration = Duration::from_secs(40);

struct Query {
    /// Of its panel, variable or alert.
    name: String,
    text: String,
    /// What a series is called: a legend, or an alert's summary.
    legend: String,
}

pub fn rules() -> Vec<Value> {
    let file: Value =
        serde_saphyr::from_str(&fs::read_to_string(Prometheus::ALERTS).unwrap()).unwrap();
    items(&file["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn queries() -> Vec<Query> {
    let query = |parts: [&Value; 3]| {
        let [name, text, legend] = parts.map(|part| part.as_str().unwrap().to_owned());
        Query { name, text, legend }
    };
    let file = fs::read_to_string(DASHBOARD).unwrap();
    let dashboard: Value = serde_json::from_str(&file).unwrap();
    let mut all = Vec::new();
    for panel in items(&dashboard["panels"]) {
        let targets = items(&panel["targets"]);
        all.extend(targets.map(|it| query([&panel["title"], &it["expr"], &it["legendFormat"]])));
    }
    assert_eq!(all.len(), file.matches("\"expr\"").count(), "a collapsed row hides some");
    let variables = items(&dashboard["templating"]["list"]).filter(|it| it["type"] == "query");
    all.extend(variables.map(|it| query([&it["name"], &it["query"], &it["name"]])));
    let rules = rules();
    all.extend(
        rules.iter().map(|it| query([&it["alert"], &it["expr"], &it["annotations"]["summary"]])),
    );
    all
}

impl Query {
    /// Each series' legend and value.
    async fn answer(
        &self,
        prometheus: &Prometheus,
        chosen: &[(&str, &[&str])],
    ) -> Vec<(String, f64)> {
        let mut text = self.text.replace("$__rate_interval", "5m").replace("$job", JOB);
        for (variable, values) in chosen {
            // As Grafana fills in a variable that takes several values.
            let values = format!("({})", values.join("|").replace('.', r"\\."));
            text = text.replace(variable, &values);
        }
        if let Some(arguments) = text.strip_prefix("label_values(") {
            let (selector, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
            let series = prometheus.ask("series?match[]", selector).await;
            let values = BTreeSet::from_iter(items(&series).filter_map(|it| it[label].as_str()));
            return vec![(Vec::from_iter(values).join(" "), 1.0)];
        }
        let label = Regex::new(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}").unwrap();
        let found = prometheus.ask("query?query", &text).await;
        // An alert has a series for each job.
        let is_ours = |it: &&Value| text.contains("job=") || it["metric"]["job"] == JOB;
        let series = items(&found["result"]).filter(is_ours).map(|series| {
            let fill = |it: &Captures| series["metric"][&it[1]].as_str().unwrap_or("").to_owned();
            let legend = label.replace_all(&self.legend, fill).trim().to_owned();
            (legend, series["value"][1].as_str().unwrap().parse().unwrap())
        });
        series.collect()
    }
}

type Wanted = BTreeMap<String, RangeInclusive<f64>>;

/// By the name of a panel, variable or alert.
fn wanted_in(scene: &str) -> BTreeMap<&str, Wanted> {
    let mut all = BTreeMap::<_, Wanted>::new();
    for line in scene.lines().filter(|line| !line.starts_with('#') && line.contains('|')) {
        let [name, legend, value] = Vec::from_iter(line.split('|').map(str::trim))[..] else {
            panic!("{line}");
        };
        let number = |text: &str| {
            text.split('/').map(|it| it.parse::<f64>().unwrap()).reduce(|a, b| a / b).unwrap()
        };
        let range = match value.split_once("..") {
            Some((least, most)) => number(least)..=number(most),
            None => number(value) * 0.92..=number(value) * 1.08,
        };
        all.entry(name).or_default().insert(legend.to_owned(), range);
    }
    all
}

fn fits(found: &[(String, f64)], wanted: &Wanted) -> bool {
    let is_right = |(legend, value): &(String, f64)| {
        wanted.get(legend).or(wanted.get(OTHERS)).is_some_and(|range| range.contains(value))
    };
    let is_there_once = |legend: &String| found.iter().filter(|it| it.0 == *legend).count() == 1;
    found.iter().all(is_right) && wanted.keys().filter(|it| *it != OTHERS).all(is_there_once)
}

/// Waits for each query of a scene to give just the series that are listed there.
pub async fn assert_scene(
    prometheus: &Prometheus,
    scene: &str,
    chosen: &[(&str, &[&str])],
    namespace: &str,
) {
    let text = EXPECTED.split("\n== ").find(|text| text.lines().next() == Some(scene)).unwrap();
    let (text, queries) = (text.replace("NAMESPACE", namespace), queries());
    let (mut waiting, started) = (wanted_in(&text), Instant::now());
    until_within(PATIENCE * 2, scene, async || {
        let mut faults = Vec::new();
        for (name, wanted) in waiting.clone() {
            let mut answers = Vec::new();
            for query in queries.iter().filter(|query| query.name == name) {
                answers.push(query.answer(prometheus, chosen).await);
            }
            match !answers.contains(&Vec::new()) && fits(&answers.concat(), &wanted) {
                true => drop(waiting.remove(name)),
                false => faults.push(format!("{name}: {answers:?}")),
            }
        }
        assert!(faults.is_empty() || started.elapsed() < PATIENCE, "{}", faults.join("\n"));
        faults.is_empty()
    })
    .await;
}

#[test]
fn every_query_has_an_expected_answer() {
    let queries = queries();
    let shipped = BTreeSet::from_iter(queries.iter().map(|query| &*query.name));
    assert_eq!(shipped, wanted_in(EXPECTED).into_keys().collect());
}
