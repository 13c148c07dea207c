//! Has the API server trust each replica's certificate: the webhook's `caBundle` is those in their Leases.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::k8s::api::connect::patch_params;
use crate::k8s::api::request::{send, send_racing};
use crate::k8s::leader::peers::Peers;

const RESOURCE: &str = "mutatingwebhookconfigurations";
/// Replicas that start together race for the write.
const TRIES: usize = 5;

pub(super) struct Bundle {
    api: Api<DynamicObject>,
    name: String,
}

impl Bundle {
    pub(super) fn new(client: Client, name: String) -> Self {
        let kind = ApiResource::erase::<MutatingWebhookConfiguration>(&());
        Self { api: Api::all_with(client, &kind), name }
    }

    /// Writes the bundle if it lacks this certificate, which also drops those of replicas that are gone.
    pub(super) async fn enroll(&self, own: &str, peers: &Peers) -> Result<(), String> {
        let has_own = |webhook: &Value| {
            let bundle = BASE64_STANDARD
                .decode(webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default());
            bundle.is_ok_and(|bundle| String::from_utf8_lossy(&bundle).contains(own))
        };
        for _ in 0..TRIES {
            let found = send("get", RESOURCE, self.api.get(&self.name)).await?;
            let webhooks = || found.data["webhooks"].as_array().into_iter().flatten();
            if webhooks().all(has_own) {
                return Ok(());
            }
            // Read after the bundle, so that they include every replica that has written it.
            let bundle = BASE64_STANDARD.encode(peers.certificates().await?.concat() + own);
            let trusting =
                |it: &Value| json!({ "name": it["name"], "clientConfig": { "caBundle": bundle } });
            let patch = Patch::Strategic(json!({
                "metadata": { "resourceVersion": found.metadata.resource_version },
                "webhooks": Vec::from_iter(webhooks().map(trusting)),
            }));
            if send_racing("patch", RESOURCE, self.api.patch(&self.name, &patch_params(), &patch))
                .await?
                .is_some()
            {
                return Ok(());
            }
        }
        Err(format!("the MutatingWebhookConfiguration {} keeps changing", self.name))
    }
}
