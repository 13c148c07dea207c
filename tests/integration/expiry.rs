//! Certificates that expire.

use jiff::Timestamp;
use serde_json::json;

use crate::support::*;

const DAY: i64 = 86_400;

#[tokio::test]
async fn a_files_certificate_has_a_metric_and_becomes_a_problem_as_it_expires() {
    let (backend, dir, now) = (Backend::echo("v1").await, Dir::new(), Timestamp::now().as_second());
    let config =
        Certificate::until(&["shop.test"], now + 2).write(&dir, "shop") + &backend.config();
    let proxy = Proxy::launch_in(dir).https().start(&config).await;
    let expiry =
        r#"splitway_certificate_expiry_timestamp_seconds{certificate="shop.crt",source="file"}"#;
    assert_eq!(proxy.metrics().await.get(expiry), Some((now + 2) as f64));
    proxy.metric_becomes("splitway_config_problems", 1.0).await;
    let status = proxy.status().await;
    assert!(status.contains("Problem with certificate shop.crt:\n  it expired at 2"), "{status}");
    let check = async || run(splitway(&["check"]).arg(proxy.dir.path(Proxy::FILE))).await;
    let output = check().await;
    assert!(output.code == Some(1) && output.stderr.contains("shop.crt expired at"), "{output:?}");

    for (days, is_warned_of) in [(13, true), (15, false)] {
        Certificate::until(&["shop.test"], now + days * DAY).write(&proxy.dir, "shop");
        assert_eq!(check().await.success().contains("shop.crt expires at"), is_warned_of);
        proxy.metric_becomes(expiry, (now + days * DAY) as f64).await;
        assert!(proxy.status().await.contains("No problems"));
    }
}

#[tokio::test]
async fn check_blocks_an_ingress_whose_secret_has_expired() {
    let dir = Dir::new();
    for (days, code, is_for_backend) in
        [(-1, 1, false), (30, 0, false), (-1, 1, true), (30, 0, true)]
    {
        let end = Timestamp::now().as_second() + days * DAY;
        let Certificate { pem, key_pem, .. } = Certificate::until(&["shop.test"], end);
        let service = json!({"service": {"name": "v1", "port": {"number": 80}}});
        let paths = json!([{"path": "/", "pathType": "Prefix", "backend": service}]);
        let mut ingress = json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "shop"},
            "spec": {
                "tls": [{"hosts": ["shop.test"], "secretName": "shop"}],
                "rules": [{"host": "shop.test", "http": {"paths": paths}}],
            },
        });
        if is_for_backend {
            ingress["spec"]["tls"].take();
            ingress["metadata"]["annotations"] =
                json!({"splitway.io/tls": "{secret: shop, verify: false}"});
        }
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop"},
            "type": "kubernetes.io/tls", "stringData": {"tls.crt": pem, "tls.key": key_pem},
        });
        let file = dir.write("shop.yaml", &format!("{ingress}\n---\n{secret}\n"));
        let output = run(splitway(&["check"]).arg(file)).await;
        assert_eq!(
            (output.code, output.stdout.contains("expired at")),
            (Some(code), code == 1),
            "{output:?}"
        );
    }
}
