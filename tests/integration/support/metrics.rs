/// One scrape, in Prometheus's text format.
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series that a selector such as `name{route="shop"}` matches, if any does.
    pub fn get(&self, selector: &str) -> Option<f64> {
        let (name, labels) = parts(selector);
        let samples = self.0.lines().filter(|line| !line.starts_with('#'));
        samples
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| {
                let (its_name, its_labels) = parts(series);
                its_name == name && labels.iter().all(|label| its_labels.contains(label))
            })
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    /// As `get`, for a counter that may not exist until it has counted something.
    pub fn sum(&self, selector: &str) -> f64 {
        self.get(selector).unwrap_or(0.0)
    }
}

fn parts(series: &str) -> (&str, Vec<&str>) {
    match series.split_once('{') {
        Some((name, labels)) => (name, labels.trim_end_matches('}').split(',').collect()),
        None => (series, Vec::new()),
    }
}
