//! The flags that point a command at a cluster.

use super::output::note;
use crate::inspect::remote::Remote;

#[derive(Debug, clap::Args)]
pub(super) struct Cluster {
    /// Use the cluster of the current kubeconfig context
    #[arg(long, conflicts_with_all = ["admin", "config"])]
    pub(super) kubernetes: bool,
    /// Splitway's own namespace [default: found through its Lease]
    #[arg(long, value_name = "NS", requires = "kubernetes", conflicts_with_all = ["admin", "config"])]
    namespace: Option<String>,
    /// The installation's name [default: found through its Lease]
    #[arg(long, requires = "kubernetes", conflicts_with_all = ["admin", "config"])]
    name: Option<String>,
}

impl Cluster {
    /// Reads no route, and so needs few rights.
    pub(super) async fn find(&self) -> miette::Result<Remote> {
        Remote::find(self.namespace.as_deref(), self.name.as_deref(), note).await
    }

    /// `route` is what the command is about, if it is about one.
    pub(super) async fn read(&self, route: Option<&str>) -> miette::Result<Remote> {
        Remote::read(self.namespace.as_deref(), self.name.as_deref(), route, note).await
    }

    /// As [`Self::read`], for a command that is, or may be, about an experiment.
    pub(super) async fn read_experiments(&self, about: Option<&str>) -> miette::Result<Remote> {
        Remote::read_experiments((self.namespace.as_deref(), self.name.as_deref()), about, note)
            .await
    }
}
