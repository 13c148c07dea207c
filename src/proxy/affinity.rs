//! Keeps related requests on one endpoint.

use std::net::SocketAddr;

use xxhash_rust::xxh3::xxh3_64;

use super::template::Subject;
use crate::model::{Affinity, Balance, Sticky};
use crate::split::{Choice, RandomId, Why};
use crate::table::Plan;
use crate::upstream::{Preference, endpoint_tag};

const LONGEST_ID: usize = 128;

/// Where a request would like to go, and what its cookie says.
#[derive(Clone)]
pub(super) struct Attachment {
    pub(super) preference: Preference,
    /// The visitor's id, if the route keeps to an endpoint by cookie, and whether the client has it.
    visitor: Option<(String, bool)>,
    is_persistent: bool,
}

impl Attachment {
    pub(super) fn new(
        balance: &Balance,
        plan: &Plan,
        subject: &Subject,
        choice: &Choice,
    ) -> Option<Box<Self>> {
        let affinity = match balance {
            Balance::Affinity(affinity) => *affinity,
            Balance::Hash(template) => {
                // Requests that lack the key are spread, instead of all meeting on one endpoint.
                let key = Some(subject.fill(template)).filter(|key| !key.is_empty())?;
                let preference = Preference { key: xxh3_64(key.as_bytes()), endpoint: None };
                return Some(Box::new(Self { preference, visitor: None, is_persistent: false }));
            }
        };
        let view = subject.view();
        let mut cookies =
            view.cookies(cookie_name(plan)).filter_map(|value| str::from_utf8(value).ok());
        let sent = cookies.find(|it| {
            (1..=LONGEST_ID).contains(&it.len()) && it.bytes().all(|b| b.is_ascii_graphic())
        });
        let is_persistent = affinity == Affinity::Persistent;
        let (id, tag) = match (sent, choice.why) {
            (Some(sent), _) => {
                sent.split_once('.').map_or((sent.to_owned(), ""), |(id, tag)| (id.to_owned(), tag))
            }
            (None, Why::NewVisitor(id)) => (id.as_str().to_owned(), ""),
            (None, _) => (RandomId::random().as_str().to_owned(), ""),
        };
        let endpoint = u64::from_str_radix(tag, 16).ok().filter(|_| is_persistent);
        let preference = Preference { key: xxh3_64(id.as_bytes()), endpoint };
        Some(Box::new(Self { preference, visitor: Some((id, sent.is_some())), is_persistent }))
    }

    /// The cookie's new value, if the client's is missing or names another endpoint.
    pub(super) fn cookie(&self, served_by: Option<SocketAddr>) -> Option<String> {
        let (id, is_known) = self.visitor.as_ref()?;
        match served_by.filter(|_| self.is_persistent).map(endpoint_tag) {
            Some(tag) => (self.preference.endpoint != Some(tag)).then(|| format!("{id}.{tag:x}")),
            None => (!is_known).then(|| id.clone()),
        }
    }
}

pub(super) fn cookie_name(plan: &Plan) -> &str {
    plan.splitter.sticky().issued_cookie().unwrap_or(Sticky::COOKIE)
}
