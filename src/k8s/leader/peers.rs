//! The other replicas: how the leader collects what they have counted, and how a rollback reaches them.
//!
//! Each replica keeps a Lease with its address and a public key. So whoever may write Leases in
//! Splitway's namespace is a replica, and no secret is stored anywhere.

mod address;
mod client;
mod deputy;
mod members;
mod membership;
mod rollbacks;
mod server;
mod signing;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use miette::miette;
use tokio::sync::{Notify, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use self::address::Advertised;
use self::members::{Member, MemberList};
use self::membership::Membership;
use self::signing::Signer;
use crate::control::SharedControl;
use crate::control::runner::Peer;
use crate::k8s::options::Options;

/// Marks the Lease of a replica. Its value is the installation's name.
pub(crate) const LABEL: &str = "splitway.io/replica-of";

const LONGEST_JOINING: Duration = Duration::from_secs(3);
const LONGEST_LEAVING: Duration = Duration::from_millis(1900);

#[derive(Clone)]
pub(crate) struct Peers(Rc<Inner>);

struct Inner {
    replica: Rc<Replica>,
    membership: Rc<Membership>,
    has_joined: watch::Receiver<bool>,
    renewing: Cell<Option<JoinHandle<()>>>,
}

/// What the peer server, the renewals and the lists of Leases share.
struct Replica {
    signer: Signer,
    members: RefCell<MemberList>,
    /// Notified to have the Leases listed again soon.
    list_is_wanted: Notify,
    /// Ticks after each list.
    listed: watch::Sender<()>,
    control: SharedControl,
}

impl Peers {
    /// Returns without waiting for the API server. `certificate` is this replica's for the webhook.
    pub(crate) async fn start(
        client: Client,
        options: &Options,
        namespace: String,
        certificate: Option<String>,
        control: SharedControl,
    ) -> miette::Result<Self> {
        let (listener, address) = Advertised::bind(options.peer).map_err(|error| {
            miette!(
                help = "choose another address with `--peer`",
                "cannot listen for other replicas on {}: {error}",
                options.peer
            )
        })?;
        let signer = Signer::generate().ok_or_else(|| miette!("cannot make this replica's key"))?;
        let replica = Rc::new(Replica {
            signer,
            members: RefCell::default(),
            list_is_wanted: Notify::new(),
            listed: watch::Sender::default(),
            control,
        });
        let api = Api::<Lease>::namespaced(client, &namespace);
        let membership =
            Rc::new(Membership::new(api, &options.name, address, certificate, replica.clone()));
        let (joined, has_joined) = watch::channel(false);
        spawn_local(server::serve(listener, replica.clone()));
        spawn_local(membership.clone().follow());
        spawn_local(rollbacks::pass_on(replica.clone()));
        spawn_local(deputy::run(replica.clone()));
        let renewing = Cell::new(Some(spawn_local(membership.clone().renew(joined))));
        Ok(Self(Rc::new(Inner { replica, membership, has_joined, renewing })))
    }

    /// Returns once this replica has a Lease, or has tried for a while: serving matters more.
    pub(crate) async fn joined(&self) {
        let mut has_joined = self.0.has_joined.clone();
        if timeout(LONGEST_JOINING, has_joined.wait_for(|joined| *joined)).await.is_err() {
            self.0.membership.report_delay();
        }
    }

    /// Takes the reports of every other replica whose Lease is fresh, or that answers anyway.
    pub(crate) async fn ask(&self) -> Result<Vec<Peer>, String> {
        let replica = &self.0.replica;
        replica.list_is_wanted.notify_one();
        let (fresh, all) = (replica.members.borrow().fresh()?, replica.members.borrow().everyone());
        let ask = async |member: Member| {
            let answer = client::ask(&replica.signer, &member).await;
            if let Err(error) = &answer {
                tracing::debug!(replica = member.name, %error, "cannot ask a replica");
            }
            Peer { is_cut_off: !fresh.contains(&member), name: member.name, reports: answer.ok() }
        };
        Ok(join_all(all.into_iter().map(ask)).await)
    }

    /// The webhook's certificates in the other replicas' Leases, as they are now.
    pub(crate) async fn certificates(&self) -> Result<Vec<String>, String> {
        self.0.membership.certificates().await
    }

    /// Deletes this replica's Lease, so that no rollout waits for it to expire.
    pub(crate) async fn leave(&self) {
        let Some(renewing) = self.0.renewing.take() else { return };
        renewing.abort();
        let _ = renewing.await;
        let deleted = timeout(LONGEST_LEAVING, self.0.membership.delete()).await;
        if let Err(error) = deleted.unwrap_or_else(|_| Err("no answer in time".to_owned())) {
            tracing::warn!(error, "cannot delete this replica's Lease");
        }
    }
}
