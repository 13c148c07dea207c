//! The control plane that `tests/cluster` starts, shared between tests by namespace.
//!
//! ```ignore
//! let cluster = Cluster::join().await;
//! let _pods = cluster.service("shop", 2).await;
//! cluster.apply(&ingress("shop", "shop.test", "shop", &[])).await;
//! let replica = cluster.install(json!({})).await.start().await;
//! replica.routes_to("shop.test", "shop").await;
//! ```

mod api;
pub mod gateway_api;
mod kubelet;
mod load;
mod namespace;
mod release;
mod replica;
mod services;

use std::env;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use self::api::Api;
pub use self::kubelet::Kubelet;
pub use self::load::{Load, Record};
pub use self::namespace::{Namespace, ingress, weights};
pub use self::release::Release;
pub use self::replica::Replica;
pub use self::services::{POD_PORT, pod};
use super::Output;

static TURN: RwLock<State> = RwLock::const_new(State::Untidy);

/// What the cluster has outside the tests' namespaces.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Whatever the last test to be alone has left behind.
    Untidy,
    Tidy,
    WithGatewayApi,
}

/// A test's place in the cluster. It stands for the test's first `Namespace`.
pub struct Cluster {
    first: Namespace,
    _turn: Turn,
}

enum Turn {
    Shared { _guard: RwLockReadGuard<'static, State> },
    Alone { _guard: RwLockWriteGuard<'static, State> },
}

impl Cluster {
    /// Runs beside other tests. The IngressClass `splitway` exists, and is not the default.
    pub async fn join() -> Self {
        Self::share(State::Tidy).await
    }

    /// Runs beside other tests that need the Gateway API's CRDs and the GatewayClass `splitway`.
    pub async fn with_gateway_api() -> Self {
        Self::share(State::WithGatewayApi).await
    }

    async fn share(wanted: State) -> Self {
        let mut guard = TURN.read().await;
        if *guard != wanted {
            drop(guard);
            let mut state = TURN.write().await;
            if *state != wanted {
                *state = State::Untidy;
                tidy().await;
                if wanted == State::WithGatewayApi {
                    gateway_api::install().await;
                }
                *state = wanted;
            }
            guard = state.downgrade();
        }
        Self { first: Namespace::create().await, _turn: Turn::Shared { _guard: guard } }
    }

    /// For a test that changes IngressClasses, looks at every namespace or kills the API server.
    /// It finds no other test's Ingresses, classes or Leases, and no other test finds its own.
    pub async fn alone() -> Self {
        let mut state = TURN.write().await;
        *state = State::Untidy;
        tidy().await;
        Self { first: Namespace::create().await, _turn: Turn::Alone { _guard: state } }
    }

    pub async fn another_namespace(&self) -> Namespace {
        Namespace::create().await
    }

    /// Installs the chart with Helm, in a new namespace. Unless `values` say otherwise, the release
    /// watches the test's first namespace and creates no IngressClass.
    pub async fn install(&self, values: Value) -> Release {
        let ours = json!({"watchNamespaces": [self.name], "ingressClass": {"create": false}});
        Release::install(Namespace::create().await, &[ours, values]).await
    }

    pub async fn kill_api_server(&self) {
        assert!(matches!(self._turn, Turn::Alone { .. }), "that needs Cluster::alone");
        program(SCRIPT, &["--kill-api"]).await.success();
    }

    /// Restarts the control plane with feature gates such as `Name=true`, for this test only.
    pub async fn set_gates(&self, gates: &str) {
        assert!(matches!(self._turn, Turn::Alone { .. }), "that needs Cluster::alone");
        program(SCRIPT, &["--gates", gates]).await.success();
    }

    pub async fn start_api_server(&self) {
        program(SCRIPT, &["--start-api"]).await.success();
    }
}

impl Deref for Cluster {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.first
    }
}

const SCRIPT: &str = "tests/cluster";

/// Undoes what tests do outside their namespaces, or what would be seen from outside them.
async fn tidy() {
    let api = Api::connect().await;
    if !api.is_up().await {
        program(SCRIPT, &["--start-api"]).await.success();
    }
    program(SCRIPT, &["--gates", ""]).await.success();
    gateway_api::remove().await;
    for kind in ["Ingress", "IngressClass", "Lease"] {
        for object in api.list("", kind).await {
            let (name, namespace) = (&object["metadata"]["name"], &object["metadata"]["namespace"]);
            if namespace != "kube-system" {
                api.delete(namespace.as_str().unwrap_or(""), kind, name.as_str().unwrap()).await;
            }
        }
    }
    let class = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "IngressClass",
        "metadata": {"name": "splitway"},
        "spec": {"controller": "splitway.io/ingress-controller"},
    });
    api.apply("", &class).await;
}

/// The directory of the control plane. Without one, no test may touch what KUBECONFIG names.
fn directory() -> String {
    env::var("SPLITWAY_CLUSTER").expect("there is no control plane: run this test with tests/run")
}

/// Runs a program such as `helm` or `kubectl` from the project's root, as the administrator.
pub async fn program(name: &str, arguments: &[&str]) -> Output {
    directory();
    let mut command = tokio::process::Command::new(name);
    command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).kill_on_drop(true);
    let output = command.output().await.unwrap_or_else(|error| panic!("{name}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A local address that EndpointSlices may hold, and that nothing else has.
pub fn pod_address() -> Ipv4Addr {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let index = NEXT.fetch_add(1, Relaxed);
    Ipv4Addr::new(10, 244, 1 + (index / 250) as u8, 1 + (index % 250) as u8)
}
