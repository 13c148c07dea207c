//! Reads keys and conditions from a request.

use std::borrow::Cow;
use std::net::IpAddr;

use http::header::{COOKIE, ORIGIN, UPGRADE_INSECURE_REQUESTS};
use http::{HeaderMap, Method};

use super::cookie;
use crate::model::{Audience, Cidr, Condition, Field, Ignore, spelling};

/// The parts of a request that can decide its variant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestView<'a> {
    pub(crate) headers: &'a HeaderMap,
    pub(crate) query: Option<&'a str>,
    pub(crate) client: IpAddr,
}

impl<'a> RequestView<'a> {
    pub(crate) fn meets(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Field(field, test) => self.find(field, |value| test.passes(value)).is_some(),
            Condition::Cidr(ranges) => Cidr::any_contains(ranges, self.client),
        }
    }

    pub(crate) fn is_in(&self, Audience(any): &Audience) -> bool {
        any.is_empty() || any.iter().any(|condition| self.meets(condition))
    }

    pub(crate) fn is_among(&self, ignored: &[Ignore], method: &Method, path: &str) -> bool {
        ignored.iter().any(|ignore| {
            ignore.path.as_deref().is_none_or(|prefix| spelling::is_under(path, prefix))
                && ignore.method.as_ref().is_none_or(|it| it == method)
                && ignore.when.as_ref().is_none_or(|it| self.meets(it))
        })
    }

    /// Whether a browser has left out the cookies that it has, as on the way back from a payment
    /// provider. A new id would then replace the visitor's own.
    pub(crate) fn withholds_cookies(&self, method: &Method, host: &str) -> bool {
        // Over plain HTTP a browser sends no `Sec-Fetch-Site`, and a form's `Origin` tells instead.
        let is_foreign_form = || {
            let origin = self.headers.get(ORIGIN).map(|origin| origin.as_bytes());
            self.headers.contains_key(UPGRADE_INSECURE_REQUESTS)
                && origin.is_some_and(|origin| !origin.ends_with(format!("/{host}").as_bytes()))
        };
        method != Method::GET
            && self
                .headers
                .get("sec-fetch-site")
                .map_or_else(is_foreign_form, |it| it == "cross-site")
    }

    /// The first of the field's values that is `wanted`.
    pub(crate) fn find(
        &self,
        field: &Field,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Option<Cow<'a, [u8]>> {
        match field {
            Field::Header(name) => {
                let mut values =
                    self.headers.get_all(name).iter().map(|value| value.as_bytes().trim_ascii());
                values.find(|value| wanted(value)).map(Cow::Borrowed)
            }
            Field::Cookie(name) => {
                self.cookies(name).find(|value| wanted(value)).map(Cow::Borrowed)
            }
            Field::Query(name) => form_urlencoded::parse(self.query?.as_bytes())
                .find(|(key, value)| *key == **name && wanted(value.as_bytes()))
                .map(|(_, value)| Cow::Owned(value.into_owned().into_bytes())),
        }
    }

    /// The values of one cookie.
    pub(crate) fn cookies(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.cookie_pairs().filter_map(|pair| cookie::value_in(pair, name))
    }

    /// Each `name=value`. HTTP/2 clients spread their cookies over several headers.
    pub(crate) fn cookie_pairs(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.headers.get_all(COOKIE).iter().flat_map(|header| pairs(header.as_bytes()))
    }
}

/// A browser's cookies are long, so this does not look at each byte in turn.
fn pairs(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let pair = &rest[..memchr::memchr(b';', rest).unwrap_or(rest.len())];
        let is_past_the_end = rest.is_empty();
        rest = rest.get(pair.len() + 1..).unwrap_or_default();
        (!is_past_the_end).then_some(pair)
    })
}

/// 128 random bits in hexadecimal, which name a visitor or a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RandomId([u8; 32]);

impl RandomId {
    pub(crate) fn random() -> Self {
        // Every request gets one, so eight digits are made at a time.
        const EACH: u64 = u64::MAX / 0xff;
        let (low, high): (u64, u64) = (rand::random(), rand::random());
        let mut digits = [0; 32];
        for (eight, bits) in
            digits.as_chunks_mut().0.iter_mut().zip([low, low >> 4, high, high >> 4])
        {
            let values = bits & (0x0f * EACH);
            let are_letters = ((values + 6 * EACH) >> 4) & EACH;
            let to_letters = are_letters * u64::from(b'a' - b'0' - 10);
            *eight = (values + u64::from(b'0') * EACH + to_letters).to_ne_bytes();
        }
        Self(digits)
    }

    pub(super) fn starting_with(digits: [u8; 8]) -> Self {
        let mut id = Self::random();
        id.0[..8].copy_from_slice(&digits);
        id
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}
