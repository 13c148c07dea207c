//! ingress-nginx's own ConfigMap: where it is, and its keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::Key;

/// The keys whose value is the `namespace/name` of another ConfigMap, which holds headers.
pub(crate) const HEADER_KEYS: [&str; 2] = ["add-headers", "proxy-set-headers"];

/// The ConfigMap's keys. The headers of [`HEADER_KEYS`] are among them, as in `add-headers.X-Frame-Options`.
pub(crate) type NginxKeys = BTreeMap<String, String>;

/// Where the settings of one of ingress-nginx's classes are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NginxSource {
    pub(crate) class: Arc<str>,
    /// `None` if the operator says that there is no ConfigMap.
    pub(crate) key: Option<Key>,
    pub(crate) evidence: Evidence,
}

/// Why a ConfigMap is looked for where it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evidence {
    /// The operator has named it.
    Flag,
    /// The IngressClass names its Helm release, and that one's namespace.
    Release,
    /// The IngressClass names only the release, as after `helm template`. The namespace is a guess.
    Labels,
    /// It is where ingress-nginx's own instructions put it.
    Convention,
}

/// Where ingress-nginx's manifests put the ConfigMap, and its chart under the usual release.
pub(crate) fn usual() -> Key {
    Key { namespace: "ingress-nginx".into(), name: "ingress-nginx-controller".into() }
}

/// The ConfigMap that ingress-nginx's chart installs beside an IngressClass.
///
/// A ConfigMap is never found by labels of its own, since any tenant could give one those.
pub(super) fn of_class(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
) -> Option<(Key, Evidence)> {
    let label = |name| labels.get(&format!("app.kubernetes.io/{name}"));
    let (chart, release) = (label("name")?, label("instance")?);
    let name = if release.contains(chart) { release.clone() } else { format!("{release}-{chart}") };
    let namespace = annotations.get("meta.helm.sh/release-namespace").map(String::as_str);
    let key = format!("{}/{name}-controller", namespace.unwrap_or(&usual().namespace));
    let evidence = if namespace.is_some() { Evidence::Release } else { Evidence::Labels };
    Some((key.parse().ok()?, evidence))
}

/// The ConfigMaps of headers that these keys name, each with the key that names it.
pub(crate) fn header_maps(keys: &NginxKeys) -> Vec<(&'static str, Key)> {
    let named = |key: &'static str| Some((key, keys.get(key)?.parse().ok()?));
    HEADER_KEYS.into_iter().filter_map(named).collect()
}

/// Puts the headers of the ConfigMap that `key` names in the place of that name.
pub(crate) fn inline(keys: &mut NginxKeys, key: &str, headers: BTreeMap<String, String>) {
    keys.remove(key);
    keys.extend(headers.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charts_labels_lead_to_its_config_map() {
        let found = |chart: &str, release: &str, namespace: Option<&str>| {
            let pair = |name: &str, text: &str| (name.to_owned(), text.to_owned());
            let labels = [
                pair("app.kubernetes.io/name", chart),
                pair("app.kubernetes.io/instance", release),
            ];
            let annotations = namespace.map(|it| pair("meta.helm.sh/release-namespace", it));
            of_class(&labels.into(), &annotations.into_iter().collect()).unwrap().0.to_string()
        };
        assert_eq!(found("ingress-nginx", "ingress-nginx", None), usual().to_string());
        assert_eq!(found("ingress-nginx", "lan", Some("net")), "net/lan-ingress-nginx-controller");
        assert_eq!(
            found("rke2-ingress-nginx", "rke2-ingress-nginx", Some("kube-system")),
            "kube-system/rke2-ingress-nginx-controller"
        );
        assert_eq!(of_class(&BTreeMap::new(), &BTreeMap::new()), None);
    }
}
