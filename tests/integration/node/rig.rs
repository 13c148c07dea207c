//! The node that `tests/cluster --node` starts, shared between tests by namespace.
//!
//! ```ignore
//! let node = Node::join().await;
//! node.deploy("v1").await;
//! node.apply(&ingress("shop", HOST, "v1", &[])).await;
//! let splitway = node.install(json!({})).await;
//! splitway.http().leads_to(HOST, "v1").await;
//! ```

mod endpoint;
mod installation;
mod traffic;

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Deref;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use self::endpoint::Endpoint;
pub use self::installation::{Installation, Pod};
pub use self::traffic::Traffic;
use crate::support::cluster::{Cluster, program};
use crate::support::{Certificate, Dir, until_within};

pub const HOST: &str = "shop.test";
pub const NODE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
/// What the chart runs by default.
pub const IMAGE: &str = "splitway:0.1.0";
/// For what waits on pods. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);
const TIMEOUT: &str = "--timeout=2m";

/// A test's place on the node. It stands for the test's `Cluster`, and so for its namespace.
///
/// When it is dropped, the test's pods are removed. A failing test first prints their state and logs.
pub struct Node {
    cluster: Cluster,
    namespaces: RefCell<Vec<String>>,
}

impl Node {
    /// Runs beside other tests. The IngressClass and the GatewayClass `splitway` exist.
    pub async fn join() -> Self {
        Self::over(Cluster::with_gateway_api()).await
    }

    /// Runs alone, with no class and no CRD, as on a new cluster.
    pub async fn alone() -> Self {
        let node = Self::over(Cluster::alone()).await;
        node.delete("IngressClass", "splitway").await;
        node
    }

    async fn over(cluster: impl Future<Output = Cluster>) -> Self {
        static BUILT: OnceCell<()> = OnceCell::const_new();
        let has_node = env::var("SPLITWAY_NODE").is_ok_and(|name| !name.is_empty());
        assert!(has_node, "there is no node: run this test with `tests/run node`");
        BUILT.get_or_init(|| build_image(IMAGE, env!("CARGO_BIN_EXE_splitway"))).await;
        let cluster = cluster.await;
        Self { namespaces: vec![cluster.name.clone()].into(), cluster }
    }

    /// Has a namespace reported and removed with the test's own.
    pub fn adopt(&self, namespace: &str) {
        self.namespaces.borrow_mut().push(namespace.to_owned());
    }

    /// Runs kubectl in the test's namespace. It must succeed.
    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        run_in(&self.name, "kubectl", arguments).await
    }

    /// A Deployment of one ready pod that signs its answers with `name`, and its Service on port 80.
    /// The pod runs tests/node/echo.go.
    pub async fn deploy(&self, name: &str) {
        let (image, text) = ("--image=hashicorp/http-echo:1.0", format!("-text={name}"));
        self.kubectl(&["create", "deployment", name, image, "--", "/http-echo", &text]).await;
        self.kubectl(&["expose", "deployment", name, "--port=80", "--target-port=5678"]).await;
        self.kubectl(&["rollout", "status", "deployment", name, TIMEOUT]).await;
    }

    /// Installs the chart as `Cluster::install` does, and waits for its pods and its address.
    /// It has a default certificate for [`HOST`].
    pub async fn install(&self, mut values: Value) -> Installation {
        let Certificate { pem, key_pem, .. } = Certificate::new(&[HOST]);
        self.apply_json(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "default-certificate"},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": pem, "tls.key": key_pem},
        }))
        .await;
        values["defaultCertificate"] = json!(format!("{}/default-certificate", self.name));
        let release = self.cluster.install(values).await;
        self.adopt(&release.home.name);
        Installation::of(release).await
    }

    /// A Gateway that sends all of one plain port to a Service. Waits for its address.
    pub async fn gateway(&self, class: &str, port: u16, service: &str) -> Endpoint {
        self.apply(&format!(
            "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: web}}
spec: {{gatewayClassName: {class}, listeners: [{{name: http, protocol: HTTP, port: {port}}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: web}}
spec: {{parentRefs: [{{name: web}}], rules: [{{backendRefs: [{{name: {service}, port: 80}}]}}]}}"
        ))
        .await;
        self.kubectl(&["wait", "--for=condition=Programmed", "gateway/web", TIMEOUT]).await;
        let address = &self.get("Gateway", "web").await["status"]["addresses"][0]["value"];
        Endpoint::plain((address.as_str().unwrap().parse::<IpAddr>().unwrap(), port))
    }
}

impl Deref for Node {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        for namespace in self.namespaces.take() {
            let kubectl = |words: &str| {
                let mut command = Command::new("kubectl");
                let output = command.args(["-n", &namespace]).args(words.split(' ')).output();
                output
                    .map(|it| String::from_utf8_lossy(&it.stdout).into_owned())
                    .unwrap_or_default()
            };
            if thread::panicking() {
                let state = kubectl("get pods,services,events");
                let logs = kubectl("logs --selector=app.kubernetes.io/name --prefix --tail=30");
                eprintln!("--- namespace {namespace}\n{state}{logs}");
            }
            match &*namespace {
                "default" => kubectl("delete deployments,services --selector=app --wait=false"),
                _ => kubectl(&format!("delete namespace {namespace} --wait=false")),
            };
        }
    }
}

/// As `support::until`, for what waits on the kubelet.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until_within(PATIENCE, what, async || {
        let is_so = holds().await;
        if !is_so {
            // Polling any faster takes the CPU from the pods.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        is_so
    })
    .await;
}

/// Gives the node the last stage of the project's Dockerfile, around this binary.
pub async fn build_image(name: &str, binary: &str) {
    let script = r#"docker/collect "$2" "$3" && tests/node/image "$1" "$3" <docker/Dockerfile"#;
    let dir = Dir::new();
    let root = dir.path("rootfs").display().to_string();
    program("sh", &["-c", script, "sh", name, binary, &root]).await.success();
}

/// Runs containerd's own client, among the kubelet's containers and images.
pub async fn ctr(arguments: &[&str]) {
    run_in("k8s.io", "ctr", arguments).await;
}

async fn run_in(namespace: &str, name: &str, arguments: &[&str]) -> String {
    program(name, &[&["--namespace", namespace], arguments].concat()).await.success()
}
