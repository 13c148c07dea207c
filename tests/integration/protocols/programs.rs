//! Clients that people really use.

use std::process::Command;

use super::server::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs curl; tests/run installs it"]
async fn curl_uploads_in_every_version_to_either_kind_of_backend() {
    let data = "0123456789".repeat(120_000);
    for back in Protocol::ALL {
        let (_backend, proxy) = proxied(back, report).await;
        proxy.dir.write("upload", &data);
        for flags in [
            &["--http1.0"][..],
            &["--http1.1", "-H", "Expect: 100-continue"],
            &["--http1.1", "-H", "Transfer-Encoding: chunked", "-X", "GET"],
            // This offers h2c, and must be served without it.
            &["--http2"],
            &["--http2-prior-knowledge"],
        ] {
            let mut curl = Command::new("curl");
            curl.current_dir(proxy.dir.root()).args(flags);
            curl.args(["-fsS", "--noproxy", "*", "--data-binary", "@upload"]);
            let output = run(curl.arg(format!("http://{}/", proxy.address("http")))).await;
            assert!(output.success() == data, "{flags:?} to {back:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs curl; tests/run installs it"]
async fn curl_reads_the_refusal_of_an_upload_that_it_has_not_finished() {
    let backend = Backend::echo("v1").await;
    let proxy = Proxy::start(&(backend.config() + "max_body_size = \"1KiB\"")).await;
    proxy.dir.write("upload", &"0123456789".repeat(200_000));
    for flag in ["--http1.1", "--http2-prior-knowledge"].repeat(3) {
        let mut curl = Command::new("curl");
        curl.current_dir(proxy.dir.root()).args([flag, "-sS", "--noproxy", "*", "-T", "upload"]);
        let output = run(curl.arg(format!("http://{}/", proxy.address("http")))).await;
        assert_eq!(output.success(), "The request's body is too large.", "{flag}");
    }
}

#[tokio::test]
#[ignore = "needs h2load; tests/run installs it"]
async fn h2load_gets_every_answer() {
    for (front, back) in PAIRINGS {
        let (_backend, proxy) = proxied(back, report).await;
        let mut h2load = Command::new("h2load");
        h2load.args(["-n400", "-c4", "-m10", "-d"]).arg(proxy.dir.write("upload", "hello"));
        h2load.args((front == Protocol::Http1).then_some("--h1"));
        let report = run(h2load.arg(format!("http://{}/", proxy.address("http")))).await.success();
        for expected in ["400 succeeded", "400 2xx", "(2000) data"] {
            assert!(report.contains(expected), "{front:?} to {back:?}: {report}");
        }
    }
}
