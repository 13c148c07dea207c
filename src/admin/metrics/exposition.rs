//! Writes Prometheus' text format a family at a time, so that only one is ever held as objects.

use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{Result, TextEncoder};

use crate::telemetry::RequestTotals;

#[derive(Default)]
pub(super) struct Exposition(String);

/// One series of a counter or a gauge.
pub(super) struct Sample {
    metric: Metric,
    value: f64,
}

/// A number that a sample can hold.
pub(super) trait Value {
    fn into_f64(self) -> f64;
}

impl Exposition {
    pub(super) fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = Sample>,
    ) -> Result<()> {
        let metrics = samples.into_iter().map(|Sample { mut metric, value }| {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            metric
        });
        self.family(name, help, MetricType::COUNTER, metrics.collect())
    }

    pub(super) fn gauge(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = Sample>,
    ) -> Result<()> {
        let metrics = samples.into_iter().map(|Sample { mut metric, value }| {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            metric
        });
        self.family(name, help, MetricType::GAUGE, metrics.collect())
    }

    pub(super) fn histogram(
        &mut self,
        name: &str,
        help: &str,
        histograms: impl Iterator<Item = Metric>,
    ) -> Result<()> {
        self.family(name, help, MetricType::HISTOGRAM, histograms.collect())
    }

    pub(super) fn families(&mut self, families: &[MetricFamily]) -> Result<()> {
        TextEncoder::new().encode_utf8(families, &mut self.0)
    }

    pub(super) fn finish(self) -> String {
        self.0
    }

    fn family(&mut self, name: &str, help: &str, kind: MetricType, all: Vec<Metric>) -> Result<()> {
        // The encoder refuses a family with no series.
        if all.is_empty() {
            return Ok(());
        }
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        family.set_metric(all);
        self.families(&[family])
    }
}

pub(super) fn sample<const N: usize>(labels: [(&str, &str); N], value: impl Value) -> Sample {
    Sample { metric: labelled(&labels), value: value.into_f64() }
}

/// One series of request durations, in seconds.
pub(super) fn histogram(labels: [(&str, &str); 2], totals: &RequestTotals) -> Metric {
    let mut metric = labelled(&labels);
    metric.set_histogram(totals.histogram());
    metric
}

fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pairs = labels.iter().map(|&(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value.to_owned());
        pair
    });
    Metric::from_label(pairs.collect())
}

impl Value for f64 {
    fn into_f64(self) -> f64 {
        self
    }
}

impl Value for u64 {
    fn into_f64(self) -> f64 {
        self as f64
    }
}

#[cfg(test)]
mod tests {
    use std::iter::zip;
    use std::time::Duration;

    use super::*;
    use crate::telemetry::{RequestStats, WorkerId};

    #[test]
    fn buckets_are_cumulative_across_workers() {
        let stats = RequestStats::default();
        for (worker, millis) in zip(WorkerId::all(3), [1, 20, 100_000]) {
            stats.finish(worker, 200, Duration::from_millis(millis));
        }
        let series = histogram([("a", "1"), ("b", "2")], &stats.totals());
        let mut out = Exposition::default();
        out.histogram("took", "Time.", [series].into_iter()).unwrap();
        let text = out.finish();
        for (bound, count) in [("0.001", 1), ("0.025", 2), ("60", 2), ("+Inf", 3)] {
            let line = format!("took_bucket{{a=\"1\",b=\"2\",le=\"{bound}\"}} {count}\n");
            assert!(text.contains(&line), "{text}");
        }
        assert!(text.contains("took_sum{a=\"1\",b=\"2\"} 100.021\n"), "{text}");
    }
}
