//! The chart, installed by Helm.

use std::fs;

use serde_json::{Value, json};

use super::{Namespace, Replica, directory, program};
use crate::support::Dir;

pub struct Release {
    /// Of the ServiceAccount, the Deployment, the Service and the Lease.
    pub name: String,
    /// Splitway's own namespace.
    pub home: Namespace,
    /// The Deployment's pod template.
    pub(super) template: Value,
    /// Holds the ServiceAccount's token.
    pub(super) kubeconfig: String,
}

impl Release {
    /// Later values win over earlier ones.
    pub(super) async fn install(home: Namespace, values: &[Value]) -> Self {
        // The chart names cluster-wide objects after the release.
        let name = format!("splitway-{}", home.name);
        let dir = Dir::new();
        let files: Vec<_> = (values.iter().enumerate())
            .map(|(index, values)| dir.write(&format!("{index}.json"), &values.to_string()))
            .map(|path| format!("--values={}", path.display()))
            .collect();
        let mut words = vec!["install", &name, "config/helm/splitway", "--namespace", &home.name];
        // Helm would fetch the whole schema of the API, which costs more than the rest.
        words.push("--disable-openapi-validation");
        words.extend(files.iter().map(String::as_str));
        program("helm", &words).await.success();

        let template = home.get("Deployment", &name).await["spec"]["template"].take();
        let kubeconfig = kubeconfig(&home, &template).await;
        Self { name, home, template, kubeconfig }
    }

    /// Changes some values, for the replicas that are started afterwards.
    pub async fn upgrade(&mut self, values: Value) {
        let (Self { name, home, .. }, dir) = (&*self, Dir::new());
        let file = format!("--values={}", dir.write("values.json", &values.to_string()).display());
        let words = ["upgrade", name, "config/helm/splitway", "--namespace", &home.name, &file];
        let options = ["--reuse-values", "--disable-openapi-validation"];
        program("helm", &[&words[..], &options].concat()).await.success();
        self.template = home.get("Deployment", name).await["spec"]["template"].take();
    }

    /// Starts a replica as the Deployment would, and waits until it is ready.
    pub async fn start(&self) -> Replica {
        self.start_with(&[]).await
    }

    /// Each of `flags`, written `--name` or `--name=value`, replaces the chart's of that name.
    pub async fn start_with(&self, flags: &[&str]) -> Replica {
        let replica = self.spawn(flags).await;
        replica.logged("ready").await;
        replica
    }

    /// As `start_with`, but waits only until it listens.
    pub async fn spawn(&self, flags: &[&str]) -> Replica {
        Replica::spawn(self, flags).await
    }
}

async fn kubeconfig(home: &Namespace, template: &Value) -> String {
    let account = format!("{}/token", template["spec"]["serviceAccountName"].as_str().unwrap());
    let answer = home.api.post(&home.name, "ServiceAccount", &account, &json!({"spec": {}})).await;
    let text = fs::read_to_string(format!("{}/kubeconfig", directory())).unwrap();
    let mut file: Value = serde_saphyr::from_str(&text).unwrap();
    file["users"][0]["user"] = json!({"token": answer["status"]["token"]});
    file["contexts"][0]["context"]["namespace"] = json!(home.name);
    file.to_string()
}
