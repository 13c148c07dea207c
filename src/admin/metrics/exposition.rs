//! Writes Prometheus' text format a few series at a time, so that a scrape of any size takes little memory.

use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{Error, Result, TextEncoder};

use crate::telemetry::RequestTotals;

const BATCH: usize = 64;
const CHUNK: usize = 32 << 10;

pub(super) struct Exposition<'a> {
    text: String,
    /// Takes each chunk. False: nobody is reading any more.
    deliver: &'a mut dyn FnMut(String) -> bool,
}

/// One series of a counter or a gauge.
pub(super) struct Sample {
    metric: Metric,
    value: f64,
}

/// A number that a sample can hold.
pub(super) trait Value {
    fn into_f64(self) -> f64;
}

impl<'a> Exposition<'a> {
    pub(super) fn new(deliver: &'a mut dyn FnMut(String) -> bool) -> Self {
        Self { text: String::new(), deliver }
    }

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
        self.family(name, help, MetricType::COUNTER, metrics)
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
        self.family(name, help, MetricType::GAUGE, metrics)
    }

    pub(super) fn histogram(
        &mut self,
        name: &str,
        help: &str,
        histograms: impl Iterator<Item = Metric>,
    ) -> Result<()> {
        self.family(name, help, MetricType::HISTOGRAM, histograms)
    }

    pub(super) fn families(&mut self, families: &[MetricFamily]) -> Result<()> {
        TextEncoder::new().encode_utf8(families, &mut self.text)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let is_read = (self.deliver)(std::mem::take(&mut self.text));
        is_read.then_some(()).ok_or_else(|| Error::Msg("the scraper left".to_owned()))
    }

    fn family(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        all: impl Iterator<Item = Metric>,
    ) -> Result<()> {
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        let (mut all, mut is_first) = (all.peekable(), true);
        while all.peek().is_some() {
            family.set_metric(all.by_ref().take(BATCH).collect());
            let text = TextEncoder::new().encode_to_string(std::slice::from_ref(&family))?;
            // The encoder starts each batch with the family's HELP and TYPE lines.
            let repeated = if std::mem::take(&mut is_first) { 0 } else { 2 };
            self.text.extend(text.split_inclusive('\n').skip(repeated));
            if self.text.len() >= CHUNK {
                self.flush()?;
            }
        }
        Ok(())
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
    use std::iter::{repeat_n, zip};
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
        let mut text = String::new();
        let mut deliver = |chunk: String| {
            text += &chunk;
            true
        };
        let mut out = Exposition::new(&mut deliver);
        out.histogram("took", "Time.", repeat_n(series, BATCH + 1)).unwrap();
        out.flush().unwrap();
        assert_eq!(text.matches("# TYPE").count(), 1);
        assert_eq!(text.matches("took_count").count(), BATCH + 1);
        for (bound, count) in [("0.001", 1), ("0.025", 2), ("60", 2), ("+Inf", 3)] {
            let line = format!("took_bucket{{a=\"1\",b=\"2\",le=\"{bound}\"}} {count}\n");
            assert!(text.contains(&line), "{text}");
        }
        assert!(text.contains("took_sum{a=\"1\",b=\"2\"} 100.021\n"), "{text}");
    }
}
