//! Finds an installation by its Lease, which also says how it is set.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use miette::{bail, miette};

use super::TIMEOUT;
use crate::k8s::api::connect;
use crate::k8s::leader::peers;
use crate::k8s::objects::key_of;
use crate::k8s::options::Options;
use crate::k8s::options::installation::{ANNOTATION, Installation};

const SELECTOR: &str = "app.kubernetes.io/managed-by=splitway";
const DEFAULT_NAME: &str = "splitway";

/// What is taken for granted where no Lease was read.
pub(super) struct Assumption {
    pub(super) text: String,
    /// The user may not read Leases, as is usual in a team's own namespace.
    pub(super) is_for_lack_of_rights: bool,
}

pub(super) async fn installation(
    client: &Client,
    namespace: Option<&str>,
    name: Option<&str>,
    note: impl Fn(Assumption),
) -> miette::Result<Options> {
    let likely_namespace = namespace.unwrap_or(client.default_namespace());
    let likely_name = name.unwrap_or(DEFAULT_NAME);
    let assume = |cause: &str, is_for_lack_of_rights| {
        let text = format!(
            "Assuming the installation {likely_namespace}/{likely_name} with default flags: {cause}"
        );
        note(Assumption { text, is_for_lack_of_rights });
        Installation::default().into_options(likely_namespace.to_owned(), likely_name.to_owned())
    };

    let likely = Api::<Lease>::namespaced(client.clone(), likely_namespace);
    let searched = if namespace.is_some() { likely.clone() } else { Api::all(client.clone()) };
    let labelled = ListParams::default().labels(&format!("{SELECTOR},!{}", peers::LABEL));
    let leases = match connect::within(TIMEOUT, searched.list(&labelled)).await {
        Ok(list) => list.items,
        Err(error @ kube::Error::Api(_)) => match likely.get(likely_name).await {
            Ok(lease) => vec![lease],
            Err(_) => return Ok(assume(&connect::describe(&error, "list", "leases"), true)),
        },
        Err(error) => bail!("{}", connect::describe(&error, "list", "leases")),
    };
    let is_wanted = |lease: &&Lease| name.is_none_or(|name| lease.name_any() == name);
    let found = || {
        let keys: Vec<_> = leases.iter().map(|lease| key_of(&lease.metadata).to_string()).collect();
        keys.join(", ")
    };
    let help = "choose one with `--namespace` and `--name`";
    match leases.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [lease] => options(lease),
        [] if leases.is_empty() => Ok(assume("no Lease of Splitway's was found", false)),
        [] => {
            Err(miette!(help = help, "no installation is named {likely_name}: found {}", found()))
        }
        _ => Err(miette!(help = help, "there are several installations: {}", found())),
    }
}

fn options(lease: &Lease) -> miette::Result<Options> {
    let key = key_of(&lease.metadata);
    let text = lease.annotations().get(ANNOTATION).map_or("", String::as_str);
    let installation: Installation = serde_json::from_str(text)
        .map_err(|error| miette!("cannot read `{ANNOTATION}` of the Lease {key}: {error}"))?;
    Ok(installation.into_options(key.namespace.to_string(), key.name.to_string()))
}
