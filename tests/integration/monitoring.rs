//! The dashboard and the alerts under `config/monitoring`.

mod live;
pub mod queries;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use self::queries::DASHBOARD;
use crate::support::*;

const OVER_TIME: &str = "tests/integration/monitoring/alerts.test.yaml";

#[tokio::test]
#[ignore = "needs promtool; tests/run installs it"]
async fn each_alert_fires_in_time_and_only_then() {
    run(Command::new("promtool").args(["check", "rules", "--lint-fatal", Prometheus::ALERTS]))
        .await
        .success();
    run(Command::new("promtool").args(["test", "rules", OVER_TIME])).await.success();
    let tested = fs::read_to_string(OVER_TIME).unwrap();
    for rule in queries::rules() {
        assert!(tested.contains(&format!("alertname={}", rule["alert"])), "{rule}");
        assert!(
            rule["for"].is_string() && rule["annotations"]["description"].is_string(),
            "{rule}"
        );
    }
}

#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn the_chart_ships_both_files_when_asked() {
    let render = async |values: &[&str]| {
        let words = ["template", "edge", "config/helm/splitway"];
        let yaml = run(Command::new("helm").args(words).args(values)).await.success();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
        ["PrometheusRule", "ConfigMap"]
            .map(|kind| objects.iter().find(|it| it["kind"] == kind).cloned())
    };
    assert_eq!(render(&[]).await, [None, None]);

    let values = ["--set=dashboard.enabled=true,prometheusRule.enabled=true"];
    let [rules, dashboard] = render(&values).await.map(Option::unwrap);
    assert_eq!(rules["spec"]["groups"][0]["rules"], json!(queries::rules()));
    assert_eq!(dashboard["data"]["splitway.json"], fs::read_to_string(DASHBOARD).unwrap());
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
}
