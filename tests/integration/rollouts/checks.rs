//! A business metric in Prometheus has its say.

use http::Response;

use super::rig::*;
use crate::support::*;

const EXPOSED: &str = "\
conversion{route=\"shop\",version=\"v1\"} 0.5
conversion{route=\"shop\",version=\"v2\"} 0.5
conversion{route=\"shop\",version=\"v3\"} 0.15
";
const RATIO: &str = r#"sum(conversion{route="{{rollout}}",version="{{canary}}"})
    / sum(conversion{version="{{baseline}}"})"#;

#[tokio::test]
#[ignore = "needs prometheus; tests/run installs it"]
async fn a_promql_check_passes_holds_or_rolls_back() {
    let exporter = Backend::start("exporter", async |_| {
        let head = Response::builder().header("content-type", "text/plain; version=0.0.4");
        head.body(full(EXPOSED)).unwrap()
    })
    .await;
    let prometheus = Prometheus::scraping(&[("shop", "a", exporter.address)]).await;
    let url = prometheus.url();

    let start = async |to, query: &str, bound: &str| {
        let check = format!("url = '{url}', query = {query:?}, {bound}, interval = '1s'");
        let checks = format!("checks = [{{ {check} }}]");
        Rig::start(&rollout(to, &[&checks, "advance_when_quiet = true"])).await
    };
    let passes = async { start("v2", RATIO, "min = 0.9").await.reaches("promoted").await };
    let fails = async |to, query, bound, value| {
        let status = start(to, query, bound).await.rolls_back("check").await;
        assert!(says(&status["reason"], value), "{status:#}");
    };
    let holds = async |to, query, why| {
        let rig = start(to, query, "min = 0.9").await;
        rig.waits_for(why).await;
        rig.stays(4, "progressing", 50.0).await;
    };
    tokio::join!(
        passes,
        fails("v3", RATIO, "min = 0.9", "0.3"),
        fails("v2", "conversion", "max = 0.4", "0.5"),
        holds("v4", RATIO, "no data"),
        holds("v2", "vector(0) / 0", "check"),
        holds("v2", "sum(", "check"),
    );
}
