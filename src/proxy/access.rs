//! The access log: one line for each request, gathered by its worker and written by another thread.

use std::cell::RefCell;
use std::io::Write;
use std::net::IpAddr;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderValue, Method, Uri, Version};
use serde_json::Value;

use super::forwarded::{Origin, REQUEST_ID};
use super::inbound::Inbound;
use super::record::Record;
use super::trace::TraceParent;
use crate::model::SocketAddress;
use crate::telemetry::Outlet;
use crate::telemetry::log::Format;

const BATCH: usize = 32 << 10;

/// What the line needs of a request that has long been sent on.
pub(super) struct Entry {
    pub(super) why: Option<&'static str>,
    pub(super) arms: Option<String>,
    pub(super) endpoint: Option<SocketAddress>,
    pub(super) reason: Option<&'static str>,
    client: IpAddr,
    host: Option<HeaderValue>,
    request_id: Option<HeaderValue>,
    /// The ids of the trace and of the caller's span.
    trace: Option<(String, String)>,
    method: Method,
    uri: Uri,
    version: Version,
}

impl Entry {
    pub(super) fn new(head: &Parts, client: IpAddr) -> Box<Self> {
        Box::new(Self {
            client,
            host: None,
            request_id: None,
            trace: TraceParent::of(&head.headers)
                .map(|parent| (parent.trace_id.to_owned(), parent.parent_id.to_owned())),
            why: None,
            arms: None,
            endpoint: None,
            reason: None,
            method: head.method.clone(),
            uri: head.uri.clone(),
            version: head.version,
        })
    }

    pub(super) fn identify(&mut self, request: &Inbound, origin: &Origin) {
        let given = request.headers.get(REQUEST_ID).cloned();
        self.request_id =
            given.or_else(|| HeaderValue::from_bytes(origin.request_id.as_bytes()).ok());
        (self.client, self.host) = (origin.client, Some(request.host.clone()));
    }
}

pub(super) struct AccessLog {
    outlet: Outlet,
    format: Format,
    batch: RefCell<Vec<u8>>,
}

impl AccessLog {
    pub(super) fn new(outlet: Outlet, format: Format) -> Self {
        Self { outlet, format, batch: RefCell::default() }
    }

    pub(super) fn write(&self, entry: &Entry, record: &Record, took: Duration) {
        let text = |value: &Option<HeaderValue>| {
            value.as_ref().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        // The query is left out, since tokens travel in it.
        let fields = [
            ("time", format!("{:.3}", jiff::Timestamp::now()).into()),
            ("client", entry.client.to_string().into()),
            ("method", entry.method.as_str().into()),
            ("host", text(&entry.host).into()),
            ("path", entry.uri.path().into()),
            ("protocol", format!("{:?}", entry.version).into()),
            ("status", record.status.into()),
            ("duration_ms", (took.as_micros() as f64 / 1e3).into()),
            ("bytes", record.bytes.into()),
            ("route", record.plan().map(|plan| &*plan.route).into()),
            ("variant", record.series().map(|series| &*series.variant).into()),
            ("why", entry.why.into()),
            ("arms", entry.arms.as_deref().into()),
            ("endpoint", entry.endpoint.map(|endpoint| endpoint.to_string()).into()),
            ("request_id", text(&entry.request_id).into()),
            ("trace_id", entry.trace.as_ref().map(|(trace, _)| &**trace).into()),
            ("parent_id", entry.trace.as_ref().map(|(_, span)| &**span).into()),
            ("reason", entry.reason.into()),
        ];
        self.add(&fields);
    }

    /// A field that is null is left out.
    pub(super) fn add(&self, fields: &[(&str, Value)]) {
        write_line(&mut self.batch.borrow_mut(), self.format, fields);
        if self.batch.borrow().len() >= BATCH {
            self.flush();
        }
    }

    pub(super) fn flush(&self) {
        let batch = self.batch.take();
        if !batch.is_empty() {
            self.outlet.send(batch);
        }
    }
}

/// Writing to a `Vec` cannot fail.
fn write_line(out: &mut Vec<u8>, format: Format, fields: &[(&str, Value)]) {
    let is_plain = |text: &str| {
        !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic() && !b"\"\\=".contains(&b))
    };
    for (index, (name, value)) in fields.iter().filter(|(_, value)| !value.is_null()).enumerate() {
        let space = if index == 0 { "" } else { " " };
        let _ = match (format, value) {
            (Format::Json, _) => {
                write!(out, "{}\"{name}\":{value}", if index == 0 { '{' } else { ',' })
            }
            (Format::Text, Value::String(text)) if is_plain(text) => {
                write!(out, "{space}{name}={text}")
            }
            (Format::Text, Value::String(text)) => write!(out, "{space}{name}={text:?}"),
            (Format::Text, _) => write!(out, "{space}{name}={value}"),
        };
    }
    out.extend_from_slice(if format == Format::Json { b"}\n" } else { b"\n" });
}
