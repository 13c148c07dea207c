//! What the chart renders for values that need no cluster to be understood.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const CHART: &str = "config/helm/splitway";

async fn helm(chart: &Path, flags: &[&str]) -> Output {
    run(Command::new("helm").args(["template", "edge"]).arg(chart).args(flags)).await
}

/// The object of this kind, or null.
async fn render(kind: &str, flags: &[&str]) -> Value {
    let yaml = helm(CHART.as_ref(), flags).await.success();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    objects.into_iter().find(|object| object["kind"] == kind).unwrap_or_default()
}

async fn pod(flags: &[&str]) -> Value {
    render("Deployment", flags).await["spec"]["template"].take()
}

/// `helm upgrade --reuse-values` renders the new templates with the old chart's defaults.
#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn the_last_releases_values_give_what_todays_do() {
    let dir = Dir::new();
    let old = dir.path("chart");
    run(Command::new("cp").args(["-R", CHART]).arg(&old)).await.success();
    fs::copy("tests/fixtures/96abfe1/values.yaml", old.join("values.yaml")).unwrap();
    let new = "--set=autoscaling.enabled=true,service.externalTrafficPolicy=Local,\
        service.nodePorts.http=30080,podSecurityContext.fsGroup=1,securityContext.runAsUser=1";
    for flags in [&[][..], &[new]] {
        assert_eq!(helm(&old, flags).await.success(), helm(CHART.as_ref(), flags).await.success());
    }
}

#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn the_user_is_left_to_openshift_and_the_rest_stays_restricted() {
    let restricted = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    for flag in [
        "--api-versions=security.openshift.io/v1",
        "--set=podSecurityContext.runAsUser=null,podSecurityContext.runAsGroup=",
    ] {
        assert_eq!(pod(&[flag]).await["spec"]["securityContext"], restricted, "{flag}");
    }
    let pod = pod(&["--set=securityContext.readOnlyRootFilesystem=false"]).await;
    let context = &pod["spec"]["containers"][0]["securityContext"];
    assert_eq!(context["readOnlyRootFilesystem"], false);
    assert_eq!(context["capabilities"]["drop"], json!(["ALL"]));
}

#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn a_local_traffic_policy_waits_for_the_balancer_on_top_of_the_drain() {
    for (values, times) in [
        ("service.externalTrafficPolicy=Cluster", json!([null, null, 40])),
        ("service.externalTrafficPolicy=Local", json!([30, "60", 100])),
        ("gateways.externalTrafficPolicy=Local,preStopSeconds=0", json!([30, null, 40])),
        ("preStopSeconds=90,minReadySeconds=5", json!([5, "90", 130])),
    ] {
        let spec = &render("Deployment", &["--set", values]).await["spec"];
        let pod = &spec["template"]["spec"];
        let sleep = &pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][2];
        let found = json!([spec["minReadySeconds"], sleep, pod["terminationGracePeriodSeconds"]]);
        assert_eq!(found, times, "{values}");
    }
}

#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn labels_and_spread_reach_the_pods() {
    let spread = r#"--set-json=topologySpreadConstraints=[{"topologyKey": "rack"}]"#;
    let pod = pod(&["--set=podLabels.team=7", spread]).await;
    assert_eq!(pod["metadata"]["labels"]["team"], "7");
    let selector = render("Deployment", &[]).await["spec"]["selector"].take();
    let constraints = json!([{"topologyKey": "rack", "labelSelector": selector}]);
    assert_eq!(pod["spec"]["topologySpreadConstraints"], constraints);
}

#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn a_value_that_cannot_work_is_named() {
    for (values, name) in [
        (r"podLabels.app\.kubernetes\.io/name=edge", "podLabels: app.kubernetes.io/name"),
        ("autoscaling.enabled=true,autoscaling.minReplicas=11", "autoscaling.maxReplicas"),
        ("service.loadBalancerSourceRanges={192.0.2.7}", "loadBalancerSourceRanges"),
        ("service.ipFamilies={ipv6}", "ipFamilies"),
    ] {
        let refused = helm(CHART.as_ref(), &["--set", values]).await;
        assert!(refused.code == Some(1) && refused.stderr.contains(name), "{refused:?}");
    }
}

#[tokio::test]
#[ignore = "needs helm; tests/run installs it"]
async fn a_releases_chart_and_manifest_name_its_image() {
    let (dir, version) = (Dir::new(), env!("CARGO_PKG_VERSION"));
    let package = async |version| {
        let image = "registry.example.com/splitway";
        run(Command::new(".ci/package-chart").args([version, image]).arg(dir.root())).await
    };
    let refused = package("99.0.0").await;
    assert!(refused.code == Some(1) && refused.stderr.contains("Cargo.toml"), "{refused:?}");

    package(version).await.success();
    let chart = helm(&dir.path(&format!("splitway-{version}.tgz")), &[]).await.success();
    for yaml in [chart, fs::read_to_string(dir.path("splitway.yaml")).unwrap()] {
        assert!(yaml.contains(&format!("image: registry.example.com/splitway:{version}\n")));
    }
}
