//! The answers that the proxy gives itself.

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};

use super::body::Content;
use super::record::Record;
use crate::telemetry::Reason;
use crate::upstream::Failure;

pub(super) struct Own {
    pub(super) status: StatusCode,
    /// `None` where nothing is wrong, as in a redirect.
    pub(super) reason: Option<Reason>,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) body: Bytes,
}

impl From<Reason> for Own {
    #[cold]
    fn from(reason: Reason) -> Self {
        let own = Self {
            reason: Some(reason),
            body: reason.text().into(),
            ..Self::empty(reason.status())
        };
        let (name, value) = match reason {
            Reason::MethodNotAllowed => (ALLOW, "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"),
            // A proxy in front may disagree about where the next request begins. And a misdirected
            // request needs a new handshake.
            Reason::BadFraming | Reason::Misdirected => (CONNECTION, "close"),
            // A connection that stayed open would go on holding what is short.
            Reason::TooManyConnections | Reason::TooManyRequests | Reason::OutOfResources => {
                return own
                    .with(RETRY_AFTER, HeaderValue::from_static("1"))
                    .with(CONNECTION, HeaderValue::from_static("close"));
            }
            _ => return own,
        };
        own.with(name, HeaderValue::from_static(value))
    }
}

impl Own {
    pub(super) fn empty(status: StatusCode) -> Self {
        Self { status, reason: None, headers: Vec::new(), body: Bytes::new() }
    }

    pub(super) fn redirect(status: StatusCode, location: HeaderValue) -> Self {
        Self::empty(status).with(LOCATION, location)
    }

    pub(super) fn with(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    #[cold]
    pub(super) fn response(
        &self,
        failure: Option<&Failure>,
        record: &mut Record,
    ) -> Response<Content> {
        let mut response = Response::new(Content::Own(self.body.clone()));
        *response.status_mut() = self.status;
        if let Some(reason) = self.reason {
            record.failed(reason, failure);
            let mut content_type = "text/plain; charset=utf-8";
            let pages = record.plan().and_then(|plan| plan.policy.error_pages.as_ref());
            if let Some(page) = pages.and_then(|pages| pages.of(self.status)) {
                (*response.body_mut(), content_type) =
                    (Content::Own(page.body.clone()), page.content_type);
                response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            }
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        response.headers_mut().extend(self.headers.iter().cloned());
        response
    }
}
