//! Ports that come and go while the process runs, each with routes of its own.

use std::cmp::{Ordering, Reverse};
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use std::net::SocketAddr;

use http::Method;

use super::{ClientCertificate, Condition, Field, Host};

/// Never used for another Gateway port, so that an open connection cannot stray into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GatewayPortId(pub(crate) std::num::NonZeroU64);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GatewayPort {
    pub(crate) id: GatewayPortId,
    /// What users call it.
    pub(crate) name: String,
    pub(crate) address: SocketAddr,
    /// The port that clients dial.
    pub(crate) public_port: u16,
    pub(crate) is_tls: bool,
    /// The certificate that its clients are asked for.
    pub(crate) clients: Option<ClientCertificate>,
    /// A request belongs to the most specific of these, and only that one's routes can take it.
    pub(crate) listeners: Vec<Host>,
    /// Listeners that take whole TLS connections, by server name. They rank among the others.
    pub(crate) passthrough: Vec<Host>,
}

/// What a match at a Gateway port asks beyond host and path. There, a `*` stands for any number of labels.
#[derive(Debug)]
pub(crate) struct Narrowing {
    pub(crate) gateway_port: GatewayPortId,
    pub(crate) listener: Host,
    pub(crate) method: Option<Method>,
    /// All must hold.
    pub(crate) conditions: Box<[Condition]>,
    /// When its route was created.
    pub(crate) created: i64,
}

impl Narrowing {
    /// Between matches of one host and path, the least wins.
    pub(crate) fn precedence(&self) -> impl Ord + use<> {
        let is_header = |it: &&Condition| matches!(it, Condition::Field(Field::Header(_), _));
        let headers = self.conditions.iter().filter(is_header).count();
        (Reverse((self.method.is_some(), headers, self.conditions.len())), self.created)
    }

    /// Empty if it asks nothing of a request.
    pub(crate) fn describe(&self) -> String {
        let mut text =
            self.method.as_ref().map(|it| format!("the method is {it}")).unwrap_or_default();
        for condition in &self.conditions {
            let _ = write!(text, "{}{condition}", if text.is_empty() { "" } else { " and " });
        }
        text
    }

    fn key(&self) -> (GatewayPortId, &Host, i64, String) {
        (self.gateway_port, &self.listener, self.created, self.describe())
    }
}

impl PartialEq for Narrowing {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Narrowing {}

impl Ord for Narrowing {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Narrowing {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Narrowing {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
