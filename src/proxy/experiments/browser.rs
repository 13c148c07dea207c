//! What a browser says of why it makes a request.

use http::Method;
use http::header::{CONTENT_TYPE, COOKIE, HOST, UPGRADE_INSECURE_REQUESTS, USER_AGENT};

use crate::proxy::inbound::Inbound;

#[derive(Clone, Copy, Default)]
pub(super) struct Fetch {
    pub(super) is_by_browser: bool,
    /// A browser is about to show the answer as a page, and so will keep its cookie.
    pub(super) loads_page: bool,
    pub(super) is_prefetch: bool,
}

impl Fetch {
    /// One pass over the headers costs less than hashing each of these names.
    #[inline]
    pub(super) fn of(request: &Inbound) -> Self {
        let (mut fetch, mut navigates, mut is_framed) = (Self::default(), false, false);
        for (name, value) in &request.headers {
            match *name {
                HOST | COOKIE | USER_AGENT | CONTENT_TYPE => {}
                // Over plain HTTP a browser sends this for a page, and no `Sec-Fetch-*`.
                UPGRADE_INSECURE_REQUESTS => navigates = true,
                _ => match name.as_str() {
                    "sec-fetch-mode" => fetch.is_by_browser = true,
                    // In another site's frame the cookie may be blocked, and each load is then new.
                    "sec-fetch-dest" => is_framed = value.as_bytes().ends_with(b"frame"),
                    "sec-purpose" | "x-sec-purpose" | "next-router-prefetch" => {
                        fetch.is_prefetch = true
                    }
                    "purpose" | "x-purpose" | "x-moz" => {
                        fetch.is_prefetch |= value == "prefetch" || value == "preview";
                    }
                    _ => {}
                },
            }
        }
        fetch.loads_page = request.is_page
            && request.method == Method::GET
            && (navigates || fetch.is_by_browser)
            && !is_framed
            && !fetch.is_prefetch;
        fetch
    }
}
