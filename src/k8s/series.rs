//! Metrics that are made at each scrape, since their series come and go with objects.

use std::collections::HashMap;
use std::iter::zip;

use prometheus::core::Desc;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

pub(super) fn describe(name: &str, help: &str, labels: &[&str]) -> prometheus::Result<Desc> {
    let labels = labels.iter().map(ToString::to_string).collect();
    Desc::new(name.to_owned(), help.to_owned(), labels, HashMap::new())
}

/// Its series take their labels' values in the order of its description.
pub(super) struct Family<'a> {
    labels: &'a [String],
    family: MetricFamily,
}

impl<'a> Family<'a> {
    pub(super) fn new(description: &'a Desc, kind: MetricType) -> Self {
        let mut family = MetricFamily::default();
        family.set_name(description.fq_name.clone());
        family.set_help(description.help.clone());
        family.set_field_type(kind);
        Self { labels: &description.variable_labels, family }
    }

    /// For a counter or a gauge.
    pub(super) fn add(&mut self, labels: &[&str], value: f64) {
        if self.family.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            self.add_with(labels, |metric| metric.set_counter(counter));
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            self.add_with(labels, |metric| metric.set_gauge(gauge));
        }
    }

    pub(super) fn add_with(&mut self, labels: &[&str], fill: impl FnOnce(&mut Metric)) {
        let pairs = zip(self.labels, labels).map(|(name, &value)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.clone());
            pair.set_value(value.to_owned());
            pair
        });
        let mut metric = Metric::from_label(pairs.collect());
        fill(&mut metric);
        self.family.mut_metric().push(metric);
    }

    pub(super) fn finish(self) -> MetricFamily {
        self.family
    }
}
