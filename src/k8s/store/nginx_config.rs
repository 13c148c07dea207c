//! The copies of ingress-nginx's ConfigMaps, so that its guards outlast its uninstallation.
//!
//! Each class has one, `NAME-nginx-CLASS` in Splitway's own namespace. Its keys are an [`NginxKeys`],
//! and its annotations hold the class, the original's name and the format's version, which is 1. The copy is served while
//! the original is gone, and the operator then edits it in that one's place.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;

use crate::k8s::objects::NginxKeys;
use crate::model::Key;

/// The label of the copies. Its value is the installation's name.
pub(crate) const LABEL: &str = "splitway.io/ingress-nginx";
pub(crate) const CLASS_ANNOTATION: &str = "splitway.io/class";
const SOURCE_ANNOTATION: &str = "splitway.io/copy-of";
const VERSION_ANNOTATION: &str = "splitway.io/version";
const VERSION: &str = "1";

pub(crate) fn object_name(installation: &str, class: &str) -> String {
    format!("{installation}-nginx-{class}")
}

pub(crate) fn encode(installation: &str, class: &str, source: &Key, keys: &NginxKeys) -> ConfigMap {
    let pair = |name: &str, text: &str| (name.to_owned(), text.to_owned());
    let metadata = ObjectMeta {
        name: Some(object_name(installation, class)),
        labels: Some([pair(LABEL, installation)].into()),
        annotations: Some(
            [
                pair(CLASS_ANNOTATION, class),
                pair(SOURCE_ANNOTATION, &source.to_string()),
                pair(VERSION_ANNOTATION, VERSION),
            ]
            .into(),
        ),
        ..ObjectMeta::default()
    };
    ConfigMap { metadata, data: Some(keys.clone()), ..ConfigMap::default() }
}

/// The ConfigMap that this is a copy of.
pub(crate) fn source(map: &ConfigMap) -> Option<Key> {
    map.metadata.annotations.as_ref()?.get(SOURCE_ANNOTATION)?.parse().ok()
}

/// A copy that the operator has written anew may lack the version.
pub(crate) fn decode(map: &ConfigMap) -> Result<NginxKeys, String> {
    match map.metadata.annotations.as_ref().and_then(|all| all.get(VERSION_ANNOTATION)) {
        Some(version) if version != VERSION => {
            let name = map.metadata.name.as_deref().unwrap_or_default();
            Err(format!("its copy {name} has the format {version:?}, which needs a newer Splitway"))
        }
        _ => Ok(map.data.clone().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' clusters hold this text. Never edit it: add a version.
    const VERSION_1: &str = r#"{"apiVersion":"v1","kind":"ConfigMap","data":{"add-headers.X-A":"1","hsts":"false"},
        "metadata":{"name":"edge-nginx-lan","labels":{"splitway.io/ingress-nginx":"edge"},
        "annotations":{"splitway.io/class":"lan","splitway.io/copy-of":"net/lan","splitway.io/version":"1"}}}"#;

    #[test]
    fn version_1_opens_and_a_later_one_is_refused() {
        let stored: ConfigMap = serde_json::from_str(VERSION_1).unwrap();
        let keys = decode(&stored).unwrap();
        assert_eq!(Vec::from_iter(keys.keys()), ["add-headers.X-A", "hsts"]);
        assert_eq!(encode("edge", "lan", &source(&stored).unwrap(), &keys), stored);
        let later = VERSION_1.replace(r#"version":"1""#, r#"version":"2""#);
        assert!(decode(&serde_json::from_str(&later).unwrap()).is_err());
    }
}
