//! Which of the Gateway API's kinds the server has. Asking needs no right to read CRDs.

use std::rc::Rc;
use std::time::Duration;

use kube::Client;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::wire;
use crate::k8s::connect::within;
use crate::k8s::gateway::objects::GROUP;
use crate::k8s::watch::{Health, Monitor, Unlisted};

/// How often a missing kind is looked for.
pub(super) const INTERVAL: Duration = Duration::from_secs(2);
/// The watches ask at about the same time, and share one answer.
const FRESH_FOR: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V1,
    V1Beta1,
}

/// Versions and plurals.
#[derive(Default)]
pub(super) struct Served(Vec<(Version, String)>);

impl Served {
    pub(super) fn has(&self, version: Version, plural: &str) -> bool {
        self.0.iter().any(|own| own.0 == version && own.1 == plural)
    }
}

type Answer = Result<Rc<Served>, Unlisted>;

pub(super) struct Discovery {
    client: Client,
    state: Mutex<State>,
}

struct State {
    last: Option<(Instant, Answer)>,
    health: Option<Health>,
}

impl Discovery {
    pub(super) fn new(client: Client, monitor: Option<&Monitor>) -> Self {
        let source = "discovery of the Gateway API".to_owned();
        let health = monitor.map(|monitor| monitor.health::<wire::Gateway>(source));
        Self { client, state: Mutex::new(State { last: None, health }) }
    }

    pub(super) async fn served(&self) -> Answer {
        let mut state = self.state.lock().await;
        if let Some((_, answer)) = state.last.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return answer.clone();
        }
        let answer = within(TIMEOUT, self.ask()).await;
        match (&mut state.health, &answer) {
            (Some(health), Ok(_)) => health.succeeded(),
            (Some(health), Err(error)) => health.failed(error, "list"),
            (None, _) => {}
        }
        let answer = answer.map(Rc::new).map_err(|error| Unlisted::new(&error, "API groups"));
        state.last = Some((Instant::now(), answer.clone()));
        answer
    }

    async fn ask(&self) -> kube::Result<Served> {
        let groups = self.client.list_api_groups().await?.groups;
        let mut served = Served::default();
        for offered in groups.iter().filter(|it| it.name == GROUP).flat_map(|it| &it.versions) {
            let version = match &*offered.version {
                "v1" => Version::V1,
                "v1beta1" => Version::V1Beta1,
                _ => continue,
            };
            match self.client.list_api_group_resources(&offered.group_version).await {
                Ok(list) => {
                    served.0.extend(list.resources.into_iter().map(|it| (version, it.name)))
                }
                // Its last CRD has just gone.
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(served)
    }
}
