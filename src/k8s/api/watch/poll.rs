//! Single objects, read by name.

use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Api, Client};

use super::{Monitor, Object};
use crate::k8s::api::connect::within;
use crate::model::Key;

const INTERVAL: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(5);

/// `None`: there is no such object.
pub(crate) async fn get<K>(client: &Client, key: &Key) -> kube::Result<Option<K>>
where
    K: Object<Scope = NamespaceResourceScope>,
{
    if !is_plain(&key.name) {
        return Ok(None);
    }
    within(TIMEOUT, Api::namespaced(client.clone(), &key.namespace).get_opt(&key.name)).await
}

/// As [`get`], for a kind that RBAC allows only to be listed.
pub(crate) async fn list_one<K>(client: &Client, key: &Key) -> kube::Result<Option<K>>
where
    K: Object<Scope = NamespaceResourceScope>,
{
    if !is_plain(&key.name) {
        return Ok(None);
    }
    let params = ListParams::default().fields(&format!("metadata.name={}", key.name));
    let api = Api::<K>::namespaced(client.clone(), &key.namespace);
    Ok(within(TIMEOUT, api.list(&params)).await?.items.pop())
}

/// A name can be a tenant's text, and goes into a URL as it is.
fn is_plain(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Follows an object outside the watched namespaces, where RBAC need grant only `get` on its name.
/// Returns after the first try, and goes on in the background.
pub(crate) async fn poll<K>(
    client: Client,
    key: Key,
    monitor: &Monitor,
    mut deliver: impl FnMut(Key, Option<K>) + 'static,
) where
    K: Object<Scope = NamespaceResourceScope> + PartialEq,
{
    let mut health = monitor.health::<K>(format!("{}/{key}", K::kind(&()).to_lowercase()));
    let mut delivered = None;
    let mut read = async move || match get::<K>(&client, &key).await {
        Ok(object) => {
            health.succeeded();
            // Compare whole objects: after etcd is restored, a resourceVersion can be used again.
            if delivered.as_ref() != Some(&object) {
                delivered = Some(object.clone());
                deliver(key.clone(), object);
            }
        }
        Err(error) => health.failed(&error, "get"),
    };
    read().await;
    tokio::task::spawn_local(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            read().await;
        }
    });
}
