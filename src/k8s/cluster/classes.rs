//! Which Ingresses are ours.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::k8s::objects::{Class, Evidence, NginxSource, nginx_config};
use crate::k8s::options::Scope;
use crate::k8s::translate::nginx;
use crate::model::Key;

pub(crate) const CONTROLLER: &str = "splitway.io/ingress-controller";

#[derive(Default)]
pub(super) struct Classes(BTreeMap<Arc<str>, Class>);

fn is_of_nginx(class: &Class) -> bool {
    *class.controller == *nginx::CONTROLLER
}

impl Classes {
    /// True if the class has changed.
    pub(super) fn set(&mut self, name: Arc<str>, class: Option<Class>) -> bool {
        let old = match class.clone() {
            Some(class) => self.0.insert(name, class),
            None => self.0.remove(&name),
        };
        old != class
    }

    /// The name of an Ingress's class, if that is ingress-nginx's and is served.
    pub(super) fn of_nginx<'a>(&'a self, class: Option<&'a str>, scope: &Scope) -> Option<&'a str> {
        let name = match class {
            Some(name) => self.0.get(name).map_or(name == "nginx", is_of_nginx).then_some(name),
            None => {
                let mut all = self.0.iter();
                all.find(|(_, class)| class.is_default && is_of_nginx(class)).map(|it| &**it.0)
            }
        };
        name.filter(|_| scope.ingress_nginx)
    }

    /// Where each of ingress-nginx's classes has its settings.
    pub(super) fn nginx_sources(&self, scope: &Scope) -> Vec<NginxSource> {
        let of_objects = self.0.iter().filter(|(_, class)| is_of_nginx(class));
        let of_objects = of_objects.map(|(name, class)| (name.clone(), class.config_map.clone()));
        let without_object = (!self.0.contains_key("nginx")).then(|| ("nginx".into(), None));
        let source = |(class, of_labels): (Arc<str>, Option<(Key, Evidence)>)| {
            let flag =
                |class| scope.nginx_config_maps.iter().find(|it| it.class.as_deref() == class);
            let (key, evidence) = match (flag(Some(&*class)).or(flag(None)), of_labels) {
                (Some(flag), _) => (flag.key.clone(), Evidence::Flag),
                (None, Some((key, evidence))) => (Some(key), evidence),
                (None, None) => (Some(nginx_config::usual()), Evidence::Convention),
            };
            NginxSource { class, key, evidence }
        };
        of_objects.chain(without_object).map(source).collect()
    }

    pub(super) fn is_ours(&self, class: Option<&str>, scope: &Scope) -> bool {
        let Some(name) = class else {
            return self
                .0
                .iter()
                .any(|(name, class)| class.is_default && self.is_ours(Some(name), scope));
        };
        match self.0.get(name).map(|class| &*class.controller) {
            Some(CONTROLLER) => scope.class.as_deref().is_none_or(|only| only == name),
            Some(controller) => scope.ingress_nginx && controller == nginx::CONTROLLER,
            // A class may have no object: the old annotation never needed one, and uninstalling
            // ingress-nginx deletes its own.
            None => {
                name == scope.class.as_deref().unwrap_or("splitway")
                    || scope.ingress_nginx && name == "nginx"
            }
        }
    }
}
